"""Counts of what was served. Every process adds to them, apart from the writers' lock and the change log.

Rows are always written in order of key, so that two processes cannot deadlock on PostgreSQL.
"""

import time
from collections.abc import Collection, Iterable, Mapping
from datetime import UTC, date, datetime, timedelta
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, delete, func, select

from lacuna.settings import Settings
from lacuna.store import definitions
from lacuna.store.bulk import Incoming
from lacuna.store.schema import exposures, list_counts, trials

DAY_LENGTH, ARM_LENGTH = 8, 12  # a recommendation_id is DAY-ARM-RANDOM
START_LENGTH = DAY_LENGTH + 1 + ARM_LENGTH

KEPT_DAYS = 400
TRIAL_SECONDS = 30 * 86_400
LATEST_SECONDS = 600  # after which a process gives up on writing a count
ERASED_SECONDS = 3 * LATEST_SECONDS
EXPERIMENT = "experiment"  # a kind of definition


class ListCount(NamedTuple):
    start: str
    scenario: str | None
    experiment: str | None
    seed: int | None
    variant: str | None
    lists: int

    @property
    def day(self) -> date:
        return date.fromisoformat(self.start[:DAY_LENGTH])

    @property
    def arm(self) -> str:
        return self.start[-ARM_LENGTH:]


def start_of_ids(day: date, arm: str = "") -> str:
    return f"{day.isoformat().replace('-', '')}-{arm}"


def of_days(ids: ColumnElement[str], since: date, until: date) -> ColumnElement[bool]:
    return (ids >= start_of_ids(since)) & (ids < start_of_ids(until, "~"))


def add_lists(connection: Connection, count: ListCount) -> None:
    more = "(start) DO UPDATE SET lists = list_counts.lists + excluded.lists"
    Incoming.of(list_counts, ListCount._fields, [count]).insert(connection, more)


def add_users(
    connection: Connection, seed: int | None, arm: str | None, users: Iterable[str], at: float
) -> None:
    """`at` is no later than their lists. With no arm, erase them."""
    replace = "(seed, user_id) DO UPDATE SET arm = excluded.arm, at = excluded.at"
    come_back = " WHERE exposures.arm IS NULL AND exposures.at < excluded.at" if arm else ""
    rows = Incoming(exposures, ["user_id"], sorted(users), {"seed": seed, "arm": arm, "at": at})
    rows.insert(connection, replace + come_back)


def add_trials(connection: Connection, shown: Mapping[str, tuple[int, float]]) -> None:
    """For each item, its showings and its likes before the first of them."""
    rows = [(item_id, *shown[item_id]) for item_id in sorted(shown)]
    more = "(item_id) DO UPDATE SET shown = trials.shown + excluded.shown"
    Incoming.of(trials, ["item_id", "shown", "likes_before"], rows, at=time.time()).insert(connection, more)


def read_lists(connection: Connection, since: date, until: date, **equal: object) -> list[ListCount]:
    days = of_days(list_counts.c.start, since, until)
    rows = select(list_counts).where(days).filter_by(**equal).order_by(list_counts.c.start)
    return list(map(ListCount._make, connection.execute(rows)))


def count_users(connection: Connection, seed: int) -> dict[str, int]:
    """By arm."""
    counts = select(exposures.c.arm, func.count()).filter_by(seed=seed).group_by(exposures.c.arm)
    return {arm: users for arm, users in connection.execute(counts) if arm}


def read_trials(connection: Connection) -> dict[str, tuple[int, float]]:
    rows = connection.execute(select(trials.c.item_id, trials.c.shown, trials.c.likes_before))
    return {item_id: (shown, likes) for item_id, shown, likes in rows}


def forget_users(connection: Connection, user_ids: Collection[str]) -> None:
    """Their clicks and conversions go with their events. Counts of lists name nobody, and stay."""
    for seed in _seeds(connection):
        add_users(connection, seed, None, set(user_ids), time.time())


def forget_item(connection: Connection, item_id: str) -> None:
    connection.execute(delete(trials).filter_by(item_id=item_id))


def forget_run(connection: Connection, seed: int) -> None:
    connection.execute(delete(exposures).filter_by(seed=seed))


def first_day_kept(settings: Settings) -> date:
    """Counts of lists go no later than the events that they are set against."""
    return (datetime.now(UTC) - timedelta(min(settings.keep_events_days or KEPT_DAYS, KEPT_DAYS))).date()


def prune(connection: Connection, settings: Settings) -> None:
    now, counted = time.time(), select(list_counts.c.seed).where(list_counts.c.seed.is_not(None)).distinct()
    before = set(connection.scalars(counted))
    old = list_counts.c.start < start_of_ids(first_day_kept(settings))
    connection.execute(delete(list_counts).where(old))
    for seed in before - (set(connection.scalars(counted)) & set(_seeds(connection))):
        forget_run(connection, seed)  # it was deleted or replaced, or its last lists have expired
    connection.execute(
        delete(exposures).where(exposures.c.arm.is_(None), exposures.c.at < now - ERASED_SECONDS)
    )
    connection.execute(delete(trials).where(trials.c.at < now - TRIAL_SECONDS))


def _seeds(connection: Connection) -> list[int]:
    return [body["seed"] for body in definitions.read(connection, EXPERIMENT).values()]
