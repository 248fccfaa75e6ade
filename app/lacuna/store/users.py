"""Reading, merging and erasing users. A user is whoever has events."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, Result, UnaryExpression, delete, desc, func, insert, select, tuple_, update

from lacuna.store import changes, erasures, events, measuring, schema
from lacuna.store.bulk import AnyRow
from lacuna.store.database import Database
from lacuna.store.events import Event
from lacuna.store.schema import items, merged_users, replaced_events
from lacuna_client.errors import Invalid, NoSuch, NotFound

_EVENTS = schema.events.c


def listed(connection: Connection, after: str, limit: int) -> Sequence[AnyRow]:
    """Each one's id, and how many events they have."""
    users = select(_EVENTS.user_id, func.count()).where(_EVENTS.user_id > after)
    return connection.execute(users.group_by("user_id").order_by("user_id").limit(limit)).all()


def events_of(
    connection: Connection, user_id: str, before: Sequence[int], limit: int
) -> Result[*tuple[Any, ...]]:
    """Newest first, each followed by its item's title. `before` is empty, or a timestamp and an arrival."""
    earlier = [tuple_(_EVENTS.timestamp, _EVENTS.arrival) < tuple(before)] if before else []
    newest_first: list[UnaryExpression[int]] = [desc("timestamp"), desc("arrival")]
    own = select(schema.events).where(_EVENTS.user_id == user_id, *earlier)
    page = own.order_by(*newest_first).limit(limit).subquery()  # so that only the page's titles are read
    title = select(items.c.title).where(items.c.item_id == page.c.item_id).scalar_subquery()
    titled = select(page, title).order_by(*newest_first)
    return connection.execute(titled.execution_options(yield_per=1_000))


def unknown(connection: Connection, user_id: str) -> NotFound:
    if events.owners(connection, [user_id]).merged:
        return NotFound(f"User {user_id!r} was merged into another.")
    return NoSuch("user", user_id)


def merge(db: Database, user_id: str, visitor_id: str) -> tuple[str, int]:
    """Move a visitor's events, and have the late ones follow. Returns whose they are, and how many moved."""
    if user_id == visitor_id:
        raise Invalid("from: give the id that the user had before, not their own.")
    with changes.revise(db) as revision:
        connection = revision.connection
        owner = events.owners(connection, [user_id]).of(user_id)
        if owner == visitor_id:
            return owner, 0
        connection.execute(delete(merged_users).filter_by(visitor_id=visitor_id))
        connection.execute(insert(merged_users).values(visitor_id=visitor_id, user_id=owner))
        for table in (merged_users, replaced_events):
            connection.execute(update(table).filter_by(user_id=visitor_id).values(user_id=owner))
        rows = connection.execute(select(schema.events).filter_by(user_id=visitor_id))
        moved = [Event(owner, *row[1:]) for row in rows]
        _clear(revision, visitor_id)
        events.restore(revision, moved)
    return owner, len(moved)


def erase(db: Database, user_id: str) -> None:
    """Their events go, and so does the record of the visitors who were merged into them."""
    with changes.revise(db) as revision:
        connection = revision.connection
        unmerge = delete(merged_users).filter_by(user_id=user_id).returning(merged_users.c.visitor_id)
        user_ids = [user_id, *connection.scalars(unmerge)]
        erasures.note(connection, user_ids)
        measuring.forget_users(connection, user_ids)
        connection.execute(delete(replaced_events).filter_by(user_id=user_id))
        _clear(revision, user_id)
        if revision.rows_changed:
            revision.forget_users(user_ids)
        refusal = None if revision.rows_changed or user_ids[1:] else unknown(connection, user_id)
    if refusal:
        raise refusal


def erase_pair(db: Database, user_id: str, item_id: str, kind: str | None) -> None:
    """All of a user's events on an item, or those of one kind."""
    which = {"user_id": user_id, "item_id": item_id} | ({"kind": kind} if kind else {})
    with changes.revise(db) as revision:
        erasures.note(revision.connection, [user_id], item_id, kind)
        revision.connection.execute(delete(replaced_events).filter_by(**which))
        events.remove(revision, *(_EVENTS[name] == value for name, value in which.items()))
    if not revision.rows_changed:
        raise NotFound(f"User {user_id!r} has no such feedback on item {item_id!r}.")


def _clear(revision: changes.Revision, user_id: str) -> None:
    """One entry of the log says this, however many events there were."""
    if count := revision.connection.execute(delete(schema.events).filter_by(user_id=user_id)).rowcount:
        revision.touch_user(user_id)
        revision.rows_changed += count
        revision.events -= count
        revision.users -= 1
