"""The change log, which API processes follow.

An entry names what changed, and the tables say what it is now:

    user_id  item_id
    -        set       an item
    set      set       the user's events on the item at the entry's timestamp
    set      -         a user, erased
    -        -         too much to list: start again from the tables
"""

import math
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

from sqlalchemy import Connection, and_, bindparam, delete, func, select, update

from lacuna.store.bulk import Incoming
from lacuna.store.database import Database
from lacuna.store.schema import UNDATED, changes, deleted_items, events, head, items
from lacuna_client import limits

KEPT_SECONDS = 3600
MOST_LISTED = limits.ROWS

Slot = tuple[str, str, int]  # user_id, item_id, timestamp
Entry = tuple[str | None, str | None, int | None]
_EVERYTHING: Entry = (None, None, None)


class Position(NamedTuple):
    """A point in the log. The time tells apart equal revisions of two databases, as after a restore."""

    revision: int
    at: float


class Head(NamedTuple):
    position: Position
    rows_changed: int
    recommender: int | None
    imputer: int | None
    arrival: int
    events: int
    users: int
    oldest: int
    item_count: int


_TOTALS = Head._fields[Head._fields.index("arrival") :]  # which a revision keeps
_PAIR = itemgetter(0, 1)
_HEAD = select(head)
_ADVANCE = update(head)
_LATER = changes.c.revision > bindparam("since")
_ANCHOR = select(changes.c.at).where(changes.c.revision == bindparam("since")).limit(1)
_ENTRIES = select(*changes.c["user_id", "item_id", "timestamp"]).where(_LATER).distinct().subquery()
_HELD = events.c["kind", "order_id", "rating", "weight", "quantity", "arrival"]
_SLOTS = select(_ENTRIES, *_HELD).outerjoin(events, and_(*(c == events.c[c.name] for c in _ENTRIES.c)))
_DELETED = and_(deleted_items.c.item_id == items.c.item_id, deleted_items.c.revision > bindparam("since"))
_ITEMS = (
    select(items, deleted_items.c.revision)
    .outerjoin(deleted_items, _DELETED)
    .where(items.c.item_id.in_(select(changes.c.item_id).where(_LATER)))
)
_HEAD_AND_ANCHOR = select(head, _ANCHOR.scalar_subquery())


def read_head(connection: Connection) -> Head:
    revision, at, *rest = connection.execute(_HEAD).one()
    return Head(Position(revision, at), *rest)


def look_back(connection: Connection, position: Position) -> tuple[Head, bool]:
    """The head, and whether the log still leads to it from `position`."""
    revision, at, *rest, anchor = connection.execute(_HEAD_AND_ANCHOR, {"since": position.revision}).one()
    return Head(Position(revision, at), *rest), anchor == position.at


@dataclass
class Revision:
    """One write to items or events. Name what you touch, and keep the counts, which become the head's."""

    connection: Connection
    position: Position
    before: Head
    arrival: int
    events: int
    users: int
    oldest: int
    item_count: int
    rows_changed: int = 0  # by this write
    entries: set[Entry] = field(default_factory=set)

    def arrivals(self, count: int) -> range:
        """Numbers for new events."""
        self.arrival += count
        return range(self.arrival - count + 1, self.arrival + 1)

    def touch_items(self, item_ids: Iterable[str], count: int = 1) -> None:
        self._touch(((None, item_id, None) for item_id in item_ids), count)

    def touch_slots(self, slots: Iterable[Slot], count: int) -> None:
        self._touch(slots, count)

    def touch_user(self, user_id: str) -> None:
        """Note that no event is left."""
        self.entries.add((user_id, None, None))

    def forget_users(self, user_ids: Collection[str]) -> None:
        """Their entries become those of the items that they named. This reads the whole log."""
        own = and_(changes.c.user_id.in_(user_ids), changes.c.item_id.is_not(None))
        self.connection.execute(update(changes).where(own).values(user_id=None, timestamp=None))
        for user_id in user_ids:
            self.touch_user(user_id)

    def holds(self, timestamps: Iterable[int]) -> None:
        self.oldest = min([self.oldest, *(timestamp for timestamp in timestamps if timestamp != UNDATED)])

    def _touch(self, entries: Iterable[Entry], count: int) -> None:
        """Past MOST_LISTED, listing them would cost more than it saves."""
        self.entries.update(entries if count <= MOST_LISTED else [_EVERYTHING])


@contextmanager
def revise(db: Database) -> Iterator[Revision]:
    """A write transaction that enters the log, unless it changes no row."""
    with db.write() as connection:
        before = read_head(connection)
        position = Position(before.position.revision + 1, time.time())
        totals = {name: getattr(before, name) for name in _TOTALS}
        yield (revision := Revision(connection, position, before, **totals))
        if revision.rows_changed:
            entries: Collection[Entry] = revision.entries or [_EVERYTHING]
            Incoming.of(changes, _ENTRIES.c.keys(), entries, **position._asdict()).insert(connection)
            totals = {name: getattr(revision, name) for name in _TOTALS}
            totals["rows_changed"] = before.rows_changed + revision.rows_changed
            connection.execute(_ADVANCE, position._asdict() | totals)


class Held(NamedTuple):
    """An event in a slot that was touched. With no kind, the slot is empty."""

    user_id: str
    item_id: str
    timestamp: int
    kind: str | None
    order_id: str
    rating: float | None
    weight: float | None
    quantity: float | None
    arrival: int


@dataclass(frozen=True)
class Delta:
    """What has become of everything that was touched after some position."""

    items: dict[str, Sequence[Any] | None]  # rows of the table; None if deleted
    reposted_items: list[str]  # which were deleted first
    erased_users: list[str]
    slots: list[Held]
    complete: bool  # or there is more, which only the tables know


def reaches(connection: Connection, position: Position) -> bool:
    """Whether the log still leads from `position` to the present."""
    return look_back(connection, position)[1]


def lists_all(connection: Connection, revision: int, within: float = math.inf) -> bool:
    """Whether the entries after `revision` name every change, and are no more than `within`."""
    tally = select(func.count(), func.count(func.coalesce(changes.c.user_id, changes.c.item_id))).where(
        _LATER
    )
    entries, named = connection.execute(tally, {"since": revision}).one()
    return bool(entries == named <= within)


def since(connection: Connection, revision: int) -> Delta:
    after = {"since": revision}
    entries = list(map(Held._make, connection.execute(_SLOTS, after).all()))
    # An event that is gone again leaves the item that it named.
    touched = {entry.item_id for entry in entries if entry.item_id and not entry.kind}
    rows = [row for row in connection.execute(_ITEMS, after) if row.item_id in touched] if touched else []
    return Delta(
        items=dict.fromkeys(touched) | {row.item_id: row[:-1] for row in rows},
        reposted_items=[row.item_id for row in rows if row.revision],
        erased_users=[entry.user_id for entry in entries if entry.user_id and not entry.item_id],
        slots=[entry for entry in entries if entry.timestamp is not None],
        complete=all(entry.user_id or entry.item_id for entry in entries),
    )


def in_batches(slots: list[Held], size: int) -> Iterator[list[Held]]:
    """About so many at a time, with each pair's together."""
    batch: list[Held] = []
    for _, of_pair in groupby(sorted(slots, key=_PAIR), _PAIR):
        batch += of_pair
        if len(batch) >= size:
            yield batch
            batch = []
    if batch:
        yield batch


def users_since(connection: Connection, position: Position, item_id: str) -> set[str] | None:
    """Whose events on the item have changed after `position`; None if the log cannot say."""
    users = select(changes.c.user_id, changes.c.item_id).distinct()
    wanted = (changes.c.item_id == item_id) | func.coalesce(changes.c.user_id, changes.c.item_id).is_(None)
    found = connection.execute(users.where(_LATER, wanted), {"since": position.revision}).all()
    if not reaches(connection, position) or not all(entry.item_id for entry in found):
        return None
    return {entry.user_id for entry in found if entry.user_id is not None}


def items_since(connection: Connection, position: Position) -> set[str] | None:
    """The items that have changed after `position`, or whose events have; None if the log cannot say."""
    if not (reaches(connection, position) and lists_all(connection, position.revision)):
        return None
    return set(connection.scalars(select(changes.c.item_id).where(_LATER), {"since": position.revision}))


def prune(connection: Connection) -> None:
    """Drop old entries but the newest of them, which followers need to know that they missed nothing."""
    # Both of these walk the index from the entries that go, and never through those that stay.
    young = select(changes.c.revision).where(changes.c.at >= time.time() - KEPT_SECONDS)
    first_young = connection.scalar(young.order_by(changes.c.revision).limit(1))
    old = select(func.max(changes.c.revision))
    newest_old = connection.scalar(
        old if first_young is None else old.where(changes.c.revision < first_young)
    )
    if newest_old is not None:
        connection.execute(delete(changes).where(changes.c.revision < newest_old))
