"""Which list each event is credited to. Nothing of this is stored: it is read from the events themselves.

So an event counts once however often it was sent, in whatever order, and not at all once it is erased.
"""

from collections.abc import Collection, Iterator
from datetime import date
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, FromClause, case, func, select, tuple_, union_all

from lacuna.models.kinds import REVERSALS, Kind, kind_of
from lacuna.store.measuring import ARM_LENGTH, DAY_LENGTH, START_LENGTH, of_days
from lacuna.store.schema import UNDATED, events

WINDOW = 7 * 86_400 * 10**6  # microseconds, from an event that names a list to a purchase that does not
NO_CLICKS = {Kind.PURCHASE, Kind.IMPRESSION, Kind.DISLIKE, *REVERSALS}


class Credit(NamedTuple):
    clicks: int = 0
    conversions: int = 0
    value: float = 0.0


def by_day_and_arm(connection: Connection, since: date, until: date) -> dict[str, Credit]:
    """By the start of the lists' ids."""
    credited = _credited(connection, since, until, arms=None)
    sums = select(credited.c.start, *_sums(credited)).group_by(credited.c.start)
    return {start: Credit(*figures) for start, *figures in connection.execute(sums)}


def by_user(
    connection: Connection, since: date, until: date, arms: Collection[str]
) -> Iterator[tuple[str, Credit]]:
    """An arm and a user's sums, for each user with an event that is credited to it."""
    credited = _credited(connection, since, until, arms)
    sums = select(credited.c.arm, *_sums(credited)).where(credited.c.user_id != "", credited.c.arm.in_(arms))
    for arm, *figures in connection.execute(sums.group_by(credited.c.arm, credited.c.user_id)):
        yield arm, Credit(*figures)


def _credited(connection: Connection, since: date, until: date, arms: Collection[str] | None) -> FromClause:
    """Every event that is credited to these lists, and perhaps some that are credited to others."""

    def names_one(table: FromClause) -> ColumnElement[bool]:
        days = of_days(table.c.recommendation_id, since, until)
        return days if arms is None else days & _arm(table.c.recommendation_id).in_(arms)

    naming, earlier = events.alias("naming"), events.alias("earlier")
    pairs = select(naming.c.user_id, naming.c.item_id).where(names_one(naming), naming.c.user_id != "")
    unnamed = (
        tuple_(events.c.user_id, events.c.item_id).in_(pairs)
        & events.c.recommendation_id.is_(None)
        & (events.c.timestamp != UNDATED)
    )
    spellings = select(events.c.kind).where(names_one(events)).union(select(events.c.kind).where(unnamed))
    kinds = {spelling: kind_of(spelling) for spelling in connection.scalars(spellings)}
    kept = func.coalesce(events.c.quantity, 0) >= 0
    bought = events.c.kind.in_([name for name, kind in kinds.items() if kind == Kind.PURCHASE]) & kept
    clicked = events.c.kind.not_in([name for name, kind in kinds.items() if kind in NO_CLICKS]) & kept

    last_list = (
        select(earlier.c.recommendation_id)
        .where(earlier.c.user_id == events.c.user_id, earlier.c.item_id == events.c.item_id)
        .where(earlier.c.timestamp.between(events.c.timestamp - WINDOW, events.c.timestamp))
        .where(earlier.c.recommendation_id.is_not(None))
        .order_by(earlier.c.timestamp.desc(), earlier.c.arrival.desc())
        .limit(1)
        .scalar_subquery()
    )
    figures = (
        events.c.user_id,
        case((clicked, 1), else_=0).label("clicks"),
        case((bought, 1), else_=0).label("conversions"),
        case((bought, func.coalesce(events.c.value, 0.0)), else_=0.0).label("value"),
    )
    both = union_all(
        select(events.c.recommendation_id, *figures).where(names_one(events), clicked | bought),
        select(last_list, *figures).where(unnamed, bought),
    ).subquery()
    start = func.substr(both.c.recommendation_id, 1, START_LENGTH).label("start")
    return select(both, start, _arm(both.c.recommendation_id).label("arm")).subquery()


def _arm(recommendation_id: ColumnElement[Any]) -> ColumnElement[str]:
    return func.substr(recommendation_id, DAY_LENGTH + 2, ARM_LENGTH)


def _sums(credited: FromClause) -> list[ColumnElement[Any]]:
    return [func.sum(credited.c[name]) for name in Credit._fields]
