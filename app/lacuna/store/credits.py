"""Which list each event is credited to. Nothing of this is stored: it is read from the events themselves.

So an event counts once however often it was sent, in whatever order, and not at all once it is erased.
"""

from collections.abc import Collection
from datetime import date
from operator import add
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, FromClause, false, func, select, true, tuple_, union_all

from lacuna.models.kinds import REVERSALS, Kind, kind_of
from lacuna.store.measuring import ARM_LENGTH, DAY_LENGTH, START_LENGTH, of_days
from lacuna.store.schema import UNDATED, events

WINDOW = 7 * 86_400 * 10**6  # microseconds, from an event that names a list to a purchase that does not
UNCOUNTED = {Kind.IMPRESSION, Kind.DISLIKE, *REVERSALS}  # any other kind is a purchase or a click


class Credit(NamedTuple):
    clicks: int = 0
    conversions: int = 0
    value: float = 0.0


class Lists(NamedTuple):
    """Those that were served on some days, in some arms."""

    since: date
    until: date
    arms: Collection[str]

    def named_in(self, table: FromClause) -> ColumnElement[bool]:
        ids = table.c.recommendation_id
        return of_days(ids, self.since, self.until) & _arm(ids).in_(self.arms)


def by_day_and_arm(connection: Connection, lists: Lists) -> dict[str, Credit]:
    """By the start of the lists' ids."""
    credited = _credited(connection, lists)
    sums = _sums(connection, credited, func.substr(credited.c.recommendation_id, 1, START_LENGTH))
    return {start: credit for (start,), credit in sums.items()}


def by_user(connection: Connection, lists: Lists) -> list[tuple[str, Credit]]:
    """An arm and a user's sums, for each user with an event that is credited to it."""
    credited = _credited(connection, lists)
    sums = _sums(connection, credited, _arm(credited.c.recommendation_id), credited.c.user_id)
    return [(arm, credit) for (arm, user_id), credit in sums.items() if user_id and arm in lists.arms]


def _credited(connection: Connection, lists: Lists) -> FromClause:
    """The clicks and purchases that name these lists, and the events that follow one, each with its list."""
    # Most are impressions, and SQLite's index of recommendation_id tells those without the table.
    spellings = connection.scalars(select(events.c.kind).where(lists.named_in(events)).distinct())
    counted = [spelling for spelling in spellings if kind_of(spelling) not in UNCOUNTED]
    named = lists.named_in(events) & events.c.kind.in_(counted)

    naming, earlier = events.alias("naming"), events.alias("earlier")
    pairs = select(naming.c.user_id, naming.c.item_id).where(lists.named_in(naming), naming.c.user_id != "")
    unnamed = (
        tuple_(events.c.user_id, events.c.item_id).in_(pairs)
        & events.c.recommendation_id.is_(None)
        & (events.c.timestamp != UNDATED)
    )
    last_list = (
        select(earlier.c.recommendation_id)
        .where(earlier.c.user_id == events.c.user_id, earlier.c.item_id == events.c.item_id)
        .where(earlier.c.timestamp.between(events.c.timestamp - WINDOW, events.c.timestamp))
        .where(earlier.c.recommendation_id.is_not(None))
        .order_by(earlier.c.timestamp.desc(), earlier.c.arrival.desc())
        .limit(1)
        .scalar_subquery()
    )
    columns, kept = events.c["user_id", "kind", "value"], func.coalesce(events.c.quantity, 0) >= 0
    return union_all(
        select(events.c.recommendation_id, *columns, true().label("named")).where(named, kept),
        select(last_list, *columns, false()).where(unnamed, kept),
    ).subquery()


def _sums(
    connection: Connection, credited: FromClause, *keys: ColumnElement[str]
) -> dict[tuple[str, ...], Credit]:
    """SQL groups by the kind as it is spelt, since only `kind_of` knows which spellings are purchases."""
    groups = [*(key.label(None) for key in keys), credited.c.kind, credited.c.named]
    totals = select(*groups, func.count(), func.sum(credited.c.value)).group_by(*groups)
    sums: dict[tuple[str, ...], Credit] = {}
    for *key, spelling, named, count, value in connection.execute(totals):
        if (bought := kind_of(spelling) == Kind.PURCHASE) or named:
            credit = Credit(0, count, value or 0.0) if bought else Credit(count)
            sums[tuple(key)] = Credit._make(map(add, sums.get(tuple(key), Credit()), credit))
    return sums


def _arm(recommendation_id: ColumnElement[Any]) -> ColumnElement[str]:
    return func.substr(recommendation_id, DAY_LENGTH + 2, ARM_LENGTH)
