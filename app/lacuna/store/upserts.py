"""The one upsert of items and of feedback, for HTTP and files alike. A null keeps the stored value."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import orjson
import polars as pl
from sqlalchemy import Connection, Table

from lacuna.store import changes
from lacuna.store.database import Database
from lacuna.store.schema import feedback, items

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

_STATEMENT_ROWS = 128  # running a statement costs more than the row that it inserts

Write = Callable[[Connection], int]


def upsert_items(db: Database, frame: pl.DataFrame) -> int:
    """Store rows of ITEM_SCHEMA in one transaction. Returns how many items were added or altered."""
    frame = one_row_per_key(frame, items)
    tags = [None if tags is None else orjson.dumps(tags).decode() for tags in frame["tags"].to_list()]
    write = _prepare(db, items, frame.with_columns(tags=pl.Series(tags, dtype=pl.String)))
    with changes.revise(db) as revision:
        if len(frame) > changes.MOST_LISTED:
            revision.touch_everything()
        else:
            revision.touch_items(frame["item_id"].to_list())
        revision.rows_changed += write(revision.connection)
    return revision.rows_changed


def upsert_feedback(db: Database, frame: pl.DataFrame) -> int:
    """Store rows of FEEDBACK_SCHEMA likewise. The later row wins, by timestamp and then by arrival."""
    frame = one_row_per_key(frame, feedback)
    named = frame["item_id"].unique().sort().to_frame()
    name_items = _prepare(db, items, named)  # every named item has a row
    write = _prepare(db, feedback, frame)
    with changes.revise(db) as revision:
        if len(frame) > changes.MOST_LISTED:
            revision.touch_everything()
        else:
            revision.touch_feedback(frame.select(_key(feedback)).rows())
        name_items(revision.connection)
        revision.rows_changed += write(revision.connection)
    return revision.rows_changed


def one_row_per_key(frame: pl.DataFrame, table: Table) -> pl.DataFrame:
    """In key order, each key's rows merged as if stored one after another in an empty table.

    The merged row then meets the stored one as a whole, so that storing a frame twice changes nothing.
    """
    if len(frame) < 2:
        return frame
    key = _key(table)
    previous = {name: pl.col(name).shift() for name in key}
    rises = pl.lit(False)
    for name in reversed(key):
        rises = (pl.col(name) > previous[name]) | ((pl.col(name) == previous[name]) & rises)
    if frame.select(rises.all()).item():
        return frame
    # Ids repeat, so sorting their ranks takes half the time of sorting their text.
    ranks = [pl.col(name).cast(pl.Enum(frame[name].unique().sort())).to_physical() for name in key]
    frame = frame.sort(ranks, maintain_order=True)
    if frame.select(rises.all()).item():
        return frame
    if table is feedback:
        frame = frame.filter((pl.col("timestamp") == pl.col("timestamp").cum_max().over(key)).fill_null(True))
    return frame.group_by(key, maintain_order=True).agg(pl.all().drop_nulls().last()).select(frame.columns)


def _key(table: Table) -> list[str]:
    return [column.name for column in table.primary_key]


def _prepare(db: Database, table: Table, frame: pl.DataFrame) -> Write:
    """Convert the rows before the transaction begins, which leaves other writers a turn between batches."""
    if frame.is_empty():
        return lambda connection: 0
    frame = pl.DataFrame([column for column in frame if column.null_count() < len(frame)])
    postgresql = db.engine.dialect.name == "postgresql"
    if postgresql and len(frame) > _STATEMENT_ROWS:
        return partial(_copy, table, frame, frame.write_csv(include_header=False, quote_style="non_numeric"))

    marks = dict.fromkeys(frame.columns, "%s" if postgresql else "?")
    if len(frame) > _STATEMENT_ROWS and "kind" in frame and (frame["kind"] == "like").all():
        marks["kind"] = "'like'"  # binding it to every row would take a fifth of the time
        frame = frame.drop("kind")
    values: list[Any] = [None] * (frame.width * len(frame))
    for at, column in enumerate(frame):
        values[at :: frame.width] = column.to_list()
    step = frame.width * _STATEMENT_ROWS
    groups = [tuple(values[at : at + step]) for at in range(0, len(values), step)]

    def insert(connection: Connection, groups: list[tuple[Any, ...]]) -> int:
        rows = ", ".join([f"({', '.join(marks.values())})"] * (len(groups[0]) // frame.width))
        return connection.exec_driver_sql(_upsert(table, list(marks), f"VALUES {rows}"), groups).rowcount

    return lambda connection: sum(insert(connection, alike) for alike in (groups[:-1], groups[-1:]) if alike)


def _upsert(table: Table, columns: Sequence[str], rows: str) -> str:
    """SQL that both databases take. It counts, and writes, only the rows that change."""
    name, key = table.name, _key(table)
    insert = f"INSERT INTO {name} ({', '.join(columns)}) {rows} ON CONFLICT ({', '.join(key)}) DO"
    given = [column for column in columns if column not in key]
    if not given:
        return f"{insert} NOTHING"
    merged = ", ".join(f"{c} = coalesce(excluded.{c}, {name}.{c})" for c in given)
    differs = " OR ".join(f"coalesce(excluded.{c} <> {name}.{c}, excluded.{c} IS NOT NULL)" for c in given)
    later = f"coalesce(excluded.timestamp >= {name}.timestamp, true)" if "timestamp" in given else "true"
    return f"{insert} UPDATE SET {merged} WHERE ({differs}) AND {later}"


def _copy(table: Table, frame: pl.DataFrame, csv: str, connection: Connection) -> int:
    """PostgreSQL's bulk path, for rows in key order."""
    key, columns = _key(table), ", ".join(frame.columns)

    def copy_into(name: str) -> None:
        cursor = connection.connection.cursor()
        with cursor.copy(f"COPY {name} ({columns}) FROM STDIN (FORMAT csv)") as copy:
            copy.write(csv)

    # Writers take turns, so if nothing is stored between the first key and the last, nothing can conflict.
    names, marks = ", ".join(key), ", ".join(["%s"] * len(key))
    following = (
        f"SELECT ({names}) <= ({marks}) FROM {table.name} WHERE ({names}) >= ({marks}) ORDER BY {names}"
    )
    keys = frame.select(key)
    if not connection.exec_driver_sql(f"{following} LIMIT 1", keys.row(-1) + keys.row(0)).scalar():
        copy_into(table.name)
        return len(frame)
    incoming = f"incoming_{table.name}"
    connection.exec_driver_sql(f"CREATE TEMPORARY TABLE {incoming} (LIKE {table.name}) ON COMMIT DROP")
    copy_into(incoming)
    upsert = _upsert(table, frame.columns, f"SELECT {columns} FROM {incoming}")
    return connection.exec_driver_sql(upsert).rowcount
