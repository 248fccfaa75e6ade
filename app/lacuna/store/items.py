"""Reading, naming, patching and deleting items."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import orjson
from sqlalchemy import Connection, Result, bindparam, delete, insert, select, update

from lacuna.store import changes, erasures, events, item_edits, measuring, schema
from lacuna.store.bulk import AnyRow, Incoming
from lacuna.store.database import Database
from lacuna.store.schema import deleted_items, items, replaced_events
from lacuna_client.errors import Invalid, NoSuch
from lacuna_client.types.items import ItemPatch, check_attributes

_USERS_AT_ONCE = 10_000
_ONE = select(items).where(items.c.item_id == bindparam("id"))
_PATCH = update(items).where(items.c.item_id == bindparam("id")).returning(items)
_ABSENT = """
    SELECT item_id, (SELECT 1 FROM deleted_items WHERE deleted_items.item_id = incoming.item_id)
    FROM {incoming} WHERE (SELECT 1 FROM items WHERE items.item_id = incoming.item_id) IS NULL
"""
_ATTRIBUTES = (
    "SELECT item_id, (SELECT attributes FROM items WHERE item_id = incoming.item_id) FROM {incoming}"
)


class Holders(NamedTuple):
    """The users who had events on an item at some point of the log."""

    user_ids: set[str]
    position: changes.Position


def get_items(connection: Connection, item_ids: Sequence[str]) -> Sequence[AnyRow]:
    return connection.execute(select(items).where(items.c.item_id.in_(item_ids))).all()


def listed(connection: Connection, after: str, limit: int) -> Result[*tuple[Any, ...]]:
    page = select(items).where(items.c.item_id > after).order_by("item_id").limit(limit)
    return connection.execute(page.execution_options(yield_per=100))


def deleted_after(connection: Connection, rows_changed: int) -> list[str]:
    """The ids that were deleted once the head had counted so many changes, even if they are back."""
    later = deleted_items.c.rows_changed >= rows_changed
    return list(connection.scalars(select(deleted_items.c.item_id).where(later)))


def absent(connection: Connection, item_ids: Iterable[str]) -> dict[str, bool]:
    """Those of these items that have no row, and whether each was deleted."""
    found = Incoming.of_ids(items, item_ids).select(connection, _ABSENT)
    return {item_id: bool(deleted) for item_id, deleted in found}


def add_named(revision: changes.Revision, item_ids: Iterable[str]) -> set[str]:
    """Give a row to each item that events are about to name. Returns the deleted ones, which get none."""
    missing = absent(revision.connection, item_ids)
    new = sorted(item_id for item_id, deleted in missing.items() if not deleted)
    Incoming.of_ids(items, new, first_seen=revision.position.at).insert(revision.connection)
    revision.item_count += len(new)
    return missing.keys() - new


def patch(db: Database, item_id: str, request: ItemPatch) -> AnyRow:
    """Unlike an upsert, this cannot bring back an item that has just been deleted."""
    values = {
        field: as_json(value) if field in ("tags", "attributes") else value
        for field, value in request
        if value is not None
    }
    with changes.revise(db) as revision:
        if not (row := revision.connection.execute(_ONE, {"id": item_id}).first()):
            raise NoSuch("item", item_id)
        item_edits.note(revision.connection, [values | {"item_id": item_id}], merged=bool(request.attributes))
        if request.attributes:
            values["attributes"] = _merged(item_id, row.attributes, request.attributes)
        if any(value != getattr(row, field) for field, value in values.items()):
            row = revision.connection.execute(_PATCH, {"id": item_id, **values}).one()
            revision.touch_items([item_id])
            revision.rows_changed += 1
    return row


def as_json(value: object) -> str | None:
    return None if value is None else orjson.dumps(value).decode()


def with_stored_attributes(connection: Connection, given: dict[str, str]) -> dict[str, str]:
    """Items' attributes as JSON, merged as a patch would merge them."""
    return given | {
        item_id: _merged(item_id, old, orjson.loads(given[item_id]))
        for item_id, old in Incoming.of_ids(items, given).select(connection, _ATTRIBUTES)
    }


def _merged(item_id: str, text: str | None, given: dict[str, Any]) -> str:
    stored = orjson.loads(text or "{}")
    merged = {key: value for key, value in (stored | given).items() if value is not None or key not in given}
    try:
        return orjson.dumps(check_attributes(merged)).decode()
    except ValueError as error:
        raise Invalid(f"attributes: with those that item {item_id!r} has, the object {error}.") from None


def remove(db: Database, item_id: str, holders: Holders | None = None) -> None:
    """Delete an item and its events. The table has no index by item, so `holders` spare reading all of it."""
    holders = holders or _read_holders(db, item_id)
    with changes.revise(db) as revision:
        connection = revision.connection
        erasures.note(connection, item_id=item_id)
        if connection.execute(delete(items).filter_by(item_id=item_id)).rowcount:
            connection.execute(delete(deleted_items).filter_by(item_id=item_id))
            when = {"revision": revision.position.revision, "rows_changed": revision.before.rows_changed}
            connection.execute(insert(deleted_items).values(item_id=item_id, **when))
            connection.execute(delete(replaced_events).filter_by(item_id=item_id))
            measuring.forget_item(connection, item_id)
            _count_out(revision, [item_id])
            _remove_events(revision, item_id, holders)
    if not revision.rows_changed:
        raise NoSuch("item", item_id)


def _read_holders(db: Database, item_id: str) -> Holders:
    """This reads every event, so no writer is to wait for it."""
    users = select(schema.events.c.user_id).filter_by(item_id=item_id)
    with db.read() as connection:
        user_ids = set(connection.scalars(users) if get_items(connection, [item_id]) else ())
        return Holders(user_ids, changes.read_head(connection).position)


def _remove_events(revision: changes.Revision, item_id: str, holders: Holders) -> None:
    of_item = schema.events.c.item_id == item_id
    if (later := changes.users_since(revision.connection, holders.position, item_id)) is None:
        events.remove(revision, of_item)
        return
    user_ids = sorted({events.GUEST, *holders.user_ids, *later})
    for first in range(0, len(user_ids), _USERS_AT_ONCE):
        events.remove(
            revision, schema.events.c.user_id.in_(user_ids[first : first + _USERS_AT_ONCE]), of_item
        )


def drop_unnamed(db: Database, item_ids: set[str]) -> None:
    """Of these items, drop those that nothing but events had named, if none of those is left."""
    bare = select(items.c.item_id).where(*(column.is_(None) for column in list(items.c)[1:-1]))
    # An id that was once deleted has its row because it was posted again.
    unnamed = bare.except_(select(deleted_items.c.item_id), select(schema.events.c.item_id))
    with db.read() as connection:  # this may read every event, so no writer is to wait for it
        if found := item_ids.intersection(connection.scalars(bare)):
            found.intersection_update(connection.scalars(unnamed))
        position = changes.read_head(connection).position
    if not found:
        return
    with changes.revise(db) as revision:
        if (touched := changes.items_since(revision.connection, position)) is None:
            touched = found.difference(revision.connection.scalars(unnamed))
        dropped = sorted(found - touched)
        drop = "DELETE FROM items WHERE item_id IN (SELECT item_id FROM {incoming})"
        Incoming.of_ids(items, dropped).execute(revision.connection, drop)
        _count_out(revision, dropped)


def _count_out(revision: changes.Revision, item_ids: Sequence[str]) -> None:
    revision.touch_items(item_ids, len(item_ids))
    revision.rows_changed += len(item_ids)
    revision.item_count -= len(item_ids)
