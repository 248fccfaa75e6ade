"""What is written to an item while an import is under way stays, whenever the import comes to that item.

The outcome is as if the import had run at once when it was asked for, and the later writes after it.
"""

from collections.abc import Iterable
from typing import Any

import orjson
import polars as pl
from sqlalchemy import Connection, bindparam, delete, func, select

from lacuna.store.bulk import Incoming
from lacuna.store.schema import UNDER_WAY, imports, item_edits

_ATTRIBUTE = "attributes."
_LATEST = select(func.max(imports.c.id)).where(
    imports.c.entity == "items",
    imports.c.state.in_(UNDER_WAY),
    imports.c.id < bindparam("before", 2**31 - 1),
)
_NOTED = """
    SELECT item_edits.*, (SELECT attributes FROM items WHERE item_id = incoming.item_id)
    FROM {incoming} CROSS JOIN item_edits WHERE item_edits.item_id = incoming.item_id
"""


def note(
    connection: Connection, rows: Iterable[dict[str, Any]], merged: bool, import_id: int | None = None
) -> None:
    """Rows as they were given. Their attributes, as JSON, are `merged` with the stored ones or replace them.

    An import's own rows outrank only the imports that were asked for before it.
    """
    if not (latest := connection.scalar(_LATEST, {"before": import_id} if import_id else {})):
        return
    edits = {row["item_id"]: dict.fromkeys(_written(row, merged), latest) for row in rows}
    for item_id, fields, _ in Incoming.of_ids(item_edits, edits).select(connection, _NOTED):
        for field, outranked in orjson.loads(fields).items():
            edits[item_id][field] = max(outranked, edits[item_id].get(field, 0))
    noted = [(item_id, orjson.dumps(fields).decode()) for item_id, fields in edits.items()]
    incoming = Incoming.of(item_edits, item_edits.c.keys(), noted)
    incoming.insert(connection, "(item_id) DO UPDATE SET fields = excluded.fields")


def without_edited(connection: Connection, import_id: int, rows: pl.DataFrame) -> pl.DataFrame:
    """A batch of an import, changed so that storing it leaves the later writes as they are."""
    if not connection.scalar(select(item_edits.c.item_id).limit(1)):
        return rows
    found = Incoming.of_ids(item_edits, rows["item_id"]).select(connection, _NOTED)
    noted = {item_id: (fields, stored) for item_id, fields, stored in found}
    edited = rows["item_id"].is_in(list(noted))
    spared = [_spared(row, import_id, *noted[row["item_id"]]) for row in rows.filter(edited).to_dicts()]
    return pl.concat([rows.filter(~edited), pl.DataFrame(spared, rows.schema)])


def prune(connection: Connection) -> None:
    if not connection.scalar(_LATEST):
        connection.execute(delete(item_edits))


def _written(row: dict[str, Any], merged: bool) -> list[str]:
    fields = [field for field, value in row.items() if value is not None and field != "item_id"]
    if merged and "attributes" in fields:
        fields.remove("attributes")
        fields += [_ATTRIBUTE + name for name in orjson.loads(row["attributes"])]
    return fields


def _spared(row: dict[str, Any], import_id: int, fields: str, stored: str | None) -> dict[str, Any]:
    later = {field for field, outranked in orjson.loads(fields).items() if outranked >= import_id}
    row = {field: None if field in later else value for field, value in row.items()}
    if row["attributes"]:
        given, held = orjson.loads(row["attributes"]), orjson.loads(stored or "{}")
        attributes = {name: value for name, value in given.items() if _ATTRIBUTE + name not in later}
        attributes |= {name: value for name, value in held.items() if _ATTRIBUTE + name in later}
        row["attributes"] = orjson.dumps(attributes).decode()
    return row
