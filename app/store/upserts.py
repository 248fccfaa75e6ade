"""The one upsert of items and of feedback, for HTTP and files alike. A null keeps the stored value."""

import orjson
import polars as pl
from sqlalchemy import ColumnElement, Connection, Table, func, or_, true
from sqlalchemy.dialects import postgresql, sqlite

from app.store import changes
from app.store.database import Database
from app.store.tables import feedback, items

ITEM_SCHEMA = pl.Schema(
    {
        "item_id": pl.String(),
        "title": pl.String(),
        "description": pl.String(),
        "tags": pl.List(pl.String),
        "hidden": pl.Boolean(),
        "attributes": pl.String(),
    }
)
FEEDBACK_SCHEMA = pl.Schema(
    {
        "user_id": pl.String(),
        "item_id": pl.String(),
        "kind": pl.String(),
        "rating": pl.Float64(),
        "weight": pl.Float64(),
        "timestamp": pl.Int64(),
    }
)


def upsert_items(db: Database, frame: pl.DataFrame) -> int:
    """Store rows of ITEM_SCHEMA, in order, in one transaction. Returns how many changed anything."""
    tags = [None if tags is None else orjson.dumps(tags).decode() for tags in frame["tags"].to_list()]
    frame = frame.with_columns(tags=pl.Series(tags, dtype=pl.String))
    with changes.revise(db) as revision:
        if len(frame) > changes.MOST_LISTED:
            revision.touch_everything()
        else:
            revision.touch_items(frame["item_id"].to_list())
        revision.rows_changed += _upsert(revision.connection, items, frame)
    return revision.rows_changed


def upsert_feedback(db: Database, frame: pl.DataFrame) -> int:
    """Store rows of FEEDBACK_SCHEMA likewise. The later row wins, by timestamp and then by arrival."""
    with changes.revise(db) as revision:
        if len(frame) > changes.MOST_LISTED:
            revision.touch_everything()
        else:
            revision.touch_feedback(frame.select("user_id", "item_id", "kind").rows())
        _upsert(revision.connection, items, frame.select("item_id").unique())  # every named item has a row
        revision.rows_changed += _upsert(revision.connection, feedback, frame)
    return revision.rows_changed


def _upsert(connection: Connection, table: Table, frame: pl.DataFrame) -> int:
    if frame.is_empty():
        return 0
    insert = (sqlite if connection.dialect.name == "sqlite" else postgresql).insert(table)
    new = insert.excluded
    merged = {c.name: func.coalesce(new[c.name], c) for c in table.c if not c.primary_key}
    differs = or_(*(value.is_distinct_from(table.c[name]) for name, value in merged.items()))
    later: ColumnElement[bool] = true()
    if table is feedback:
        later = func.coalesce(new.timestamp >= feedback.c.timestamp, true())
    statement = insert.on_conflict_do_update(
        index_elements=table.primary_key, set_=merged, where=differs & later
    )
    options = {"preserve_rowcount": True}
    return int(connection.execute(statement, frame.to_dicts(), execution_options=options).rowcount)
