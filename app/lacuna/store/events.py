"""Adding and removing events. Every way in or out of the table ends here, so the head's counts stay true."""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, bindparam, delete, select, tuple_

from lacuna.store.bulk import Incoming
from lacuna.store.changes import Revision
from lacuna.store.schema import events, replaced_events

GUEST = ""
KEY = tuple(events.primary_key.columns.keys())


class Event(NamedTuple):
    """A row of the table."""

    user_id: str
    item_id: str
    timestamp: int
    kind: str
    order_id: str = ""
    event_id: str = ""
    rating: float | None = None
    weight: float | None = None
    quantity: float | None = None
    value: float | None = None
    recommendation_id: str | None = None
    arrival: int = 0
    import_id: int | None = None

    @property
    def identity(self) -> object:
        return self.event_id or self[: len(KEY)]

    @property
    def content(self) -> tuple[object, ...]:
        """All that the sender said."""
        return self[:-2]

    def after(self, earlier: "Event") -> "Event":
        """What two rows of one identity make. Without an event_id, a null keeps the earlier value."""
        if self.event_id:
            return self
        kept = (old if new is None else new for new, old in zip(self.content, earlier.content, strict=True))
        return Event._make((*kept, self.arrival, self.import_id))


class Owners(NamedTuple):
    """Whose the events of some ids are."""

    merged: dict[str, str]  # the ids that stand for another
    known: set[str]  # the owners who have events

    def of(self, user_id: str) -> str:
        return self.merged.get(user_id, user_id)


def default_kind(order_id: str | None, quantity: float | None) -> str:
    if quantity is not None and quantity < 0:
        return "return"
    return "purchase" if order_id or quantity is not None else "like"


# Without the order, PostgreSQL may read the table in the hope of an early match.
_HAS_EVENTS = "(SELECT 1 FROM events WHERE events.user_id = {} ORDER BY events.item_id LIMIT 1) IS NOT NULL"
_OWNERS = f"""
    SELECT incoming.user_id, merged_users.user_id, {_HAS_EVENTS.format("merged_users.user_id")}
    FROM {{incoming}} LEFT JOIN merged_users ON merged_users.visitor_id = incoming.user_id
    WHERE merged_users.user_id IS NOT NULL OR {_HAS_EVENTS.format("incoming.user_id")}
"""
_KNOWN = f"SELECT incoming.user_id FROM {{incoming}} WHERE {_HAS_EVENTS.format('incoming.user_id')}"
_SAME_KEY = " AND ".join(f"events.{name} = incoming.{name}" for name in KEY)
SAME_ID = "events.event_id = incoming.event_id AND events.event_id <> ''"
_DIFFERS = " OR ".join(
    f"coalesce(events.{name} <> incoming.{name}, (events.{name} IS NULL) <> (incoming.{name} IS NULL))"
    for name in Event._fields[:-2]
)
_BOTH = ", ".join(f"{table}.{name}" for table in ("incoming", "events") for name in Event._fields)
# CROSS JOIN makes SQLite look each incoming row up, rather than read the table.
_RIVALS = [
    f"SELECT {_BOTH} FROM {{incoming}} CROSS JOIN events WHERE {match} AND ({_DIFFERS})"
    for match in (f"incoming.event_id = '' AND {_SAME_KEY}", SAME_ID)
]
_DISCARD = delete(events).where(*(column == bindparam(column.name) for column in events.primary_key))


def owners(connection: Connection, user_ids: Iterable[str]) -> Owners:
    found = Incoming.of_ids(events, user_ids).select(connection, _OWNERS)
    merged = {user_id: owner for user_id, owner, _ in found if owner}
    return Owners(merged, {owner or user_id for user_id, owner, known in found if known or not owner})


def known(connection: Connection, user_ids: Iterable[str]) -> set[str]:
    """Those of these users who have events."""
    return {user_id for (user_id,) in Incoming.of_ids(events, user_ids).select(connection, _KNOWN)}


def put(revision: Revision, rows: Sequence[Event], strangers: set[str]) -> None:
    """Store numbered events of distinct identities. `strangers` are those of their users who have none."""
    revision.touch_slots((event[:3] for event in rows), len(rows))
    revision.holds(event.timestamp for event in rows)
    put_incoming(revision, Incoming.of(events, Event._fields, rows), len(rows), strangers)


def put_incoming(
    revision: Revision, rows: Incoming, count: int, strangers: set[str], asked_at: int | None = None
) -> None:
    """Of two rows with one identity, the later wins. An import's rows date from the arrival `asked_at`."""
    added = rows.insert(revision.connection)
    count_in(revision, added, strangers if added == count else known(revision.connection, strangers))
    if added == count:
        return
    winners, losers, overwritten = [], [], []
    for row in (row for query in _RIVALS for row in rows.select(revision.connection, query)):
        new, old = Event._make(row[: len(Event._fields)]), Event._make(row[len(Event._fields) :])
        earlier, later = (old, new) if _precedes(old, new, asked_at) else (new, old)
        if (winner := later.after(earlier)).content != old.content:
            winners.append(winner)
            losers.append(old)
        if later.import_id and winner.content != earlier.content:
            overwritten.append((*earlier, later.arrival))
    Incoming.of(replaced_events, replaced_events.c.keys(), overwritten).insert(revision.connection)
    if winners:
        discard(revision, losers)
        revision.rows_changed -= len(losers)  # a replacement is one change
        restore(revision, winners)


def _precedes(old: Event, new: Event, asked_at: int | None) -> bool:
    """Imports take effect in the order in which they were asked for, whenever they run."""
    if asked_at is None:
        return old.arrival < new.arrival
    return old.arrival <= asked_at or 0 < (old.import_id or 0) <= (new.import_id or 0)


def restore(revision: Revision, rows: Sequence[Event]) -> None:
    """Store events that already have their arrival."""
    users = {event.user_id for event in rows}
    put(revision, rows, users - known(revision.connection, users))


def count_in(revision: Revision, added: int, new_users: set[str]) -> None:
    revision.rows_changed += added
    revision.events += added
    revision.users += len(new_users - {GUEST})


def discard(revision: Revision, rows: Collection[Event]) -> None:
    """Remove events that this transaction has read."""
    revision.connection.execute(_DISCARD, [dict(zip(KEY, event, strict=False)) for event in rows])
    _count_out(revision, [event[:3] for event in rows])


def remove(revision: Revision, *conditions: ColumnElement[bool]) -> list[tuple[str, int]]:
    """Returns the item_id and arrival of each event that met the conditions."""
    columns = events.c["user_id", "item_id", "timestamp", "arrival"]
    rows = revision.connection.execute(delete(events).where(*conditions).returning(*columns)).all()
    _count_out(revision, [row[:3] for row in rows])
    return [(item_id, arrival) for _, item_id, _, arrival in rows]


def _count_out(revision: Revision, slots: list[tuple[str, str, int]]) -> None:
    users = {user_id for user_id, _, _ in slots} - {GUEST}
    revision.touch_slots(slots, len(slots))
    revision.rows_changed += len(slots)
    revision.events -= len(slots)
    revision.users -= len(users - known(revision.connection, users))


def listed(connection: Connection, after: Sequence[object], limit: int) -> list[Event]:
    """In order of key."""
    page = select(events).order_by(*events.primary_key).limit(limit)
    rows = connection.execute(page.where(tuple_(*events.primary_key) > tuple(after)) if after else page)
    return list(map(Event._make, rows))
