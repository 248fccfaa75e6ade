"""From a file into the store and back, for the command line and the import job alike."""

import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Literal

import polars as pl
from sqlalchemy import Table, select

from lacuna.files.options import ImportOptions
from lacuna.files.report import Report
from lacuna.files.rows import read_records
from lacuna.files.spool import Spool
from lacuna.files.writing import write
from lacuna.store import schema, upserts
from lacuna.store.database import Database

Entity = Literal["items", "feedback"]
Progress = Callable[[str, float], object]

_STORED = {
    "items": (schema.items, upserts.ITEM_SCHEMA, upserts.upsert_items),
    "feedback": (schema.feedback, upserts.FEEDBACK_SCHEMA, upserts.upsert_feedback),
}
_REPEATS = {
    "items": "repeat an item_id and were merged: of two values, the later wins.",
    "feedback": "repeat a user, item and kind and were merged: the later wins, and nothing is added up. "
    "To count repeats, give one row with a weight.",
}
_BATCH_ROWS, _BATCH_BYTES = 50_000, 2**23  # of one transaction, which other writers wait for
_EXPORT_ROWS = {"items": 2_000, "feedback": 50_000}
_READING = 0.4  # its share of an import's time


def import_file(
    db: Database,
    entity: Entity,
    path: Path,
    options: ImportOptions | None = None,
    progress: Progress = lambda stage, fraction: None,
    *,
    rejects: Path | None = None,
) -> Report:
    """Check the whole file, then store it in short transactions. Rows that are skipped go to `rejects`."""
    options = options or ImportOptions()
    records = read_records(
        path,
        entity,
        options,
        skip_bad=options.skip_bad,
        progress=lambda done: progress("reading", _READING * done),
    )
    report = records.report
    if rejects and report.rejected and not options.dry_run:
        write(rejects, records.rejects)
        report.rejects_file = str(rejects)
    if entity == "feedback":
        report.notes += _unmatched(db, records.batches)
    table, _, upsert = _STORED[entity]
    stage, changed, done = "checking" if options.dry_run else "storing", 0, 0
    for batch in _batches(records.batches, table):
        progress(stage, _READING + (1 - _READING) * done / records.batches.rows)
        changed += 0 if options.dry_run else upsert(db, batch)
        done += len(batch)
    report.changed = None if options.dry_run else changed
    if repeats := records.batches.rows - done:
        report.notes.append(f"{repeats:,} row(s) {_REPEATS[entity]}")
    return report


def export_file(db: Database, entity: Entity, path: Path) -> int:
    """Write every row, as of one instant, in key order. Returns their number."""
    return write(path, _stored_frames(db, entity), embedded_json=["attributes"])


def _unmatched(db: Database, feedback: Spool) -> list[str]:
    """A note, if the feedback seems to name items otherwise than the catalogue does, as by SKU and by id."""
    ids = next(frame for frame in feedback if len(frame))["item_id"].unique(maintain_order=True).head(500)
    titled = select(schema.items.c.item_id).where(schema.items.c.title.is_not(None)).limit(1)
    with db.read() as connection:
        if connection.scalar(titled.where(schema.items.c.item_id.in_(ids.to_list()))):
            return []
        other = connection.scalar(titled)
    doubt = f"The first item ids, such as {ids[0]!r}, match no titled item, such as {other!r}."
    return [f"{doubt} If the two files use different ids, choose with --columns."] if other else []


def _batches(spool: Spool, table: Table) -> Iterator[pl.DataFrame]:
    """In key order, so that a transaction writes few pages. No key comes twice: a rerun changes nothing."""
    for part in spool.ranges([column.name for column in table.primary_key]):
        part = upserts.one_row_per_key(part, table)
        count = math.ceil(max(len(part) / _BATCH_ROWS, part.estimated_size() / _BATCH_BYTES))
        yield from part.iter_slices(math.ceil(len(part) / count))


def _stored_frames(db: Database, entity: Entity) -> Iterator[pl.DataFrame]:
    table, columns, _ = _STORED[entity]
    stored = {name: pl.String() if name == "tags" else dtype for name, dtype in columns.items()}

    def typed(frame: pl.DataFrame) -> pl.DataFrame:
        if entity == "items":
            return frame.with_columns(pl.col("tags").str.json_decode(columns["tags"]))
        return frame.with_columns(pl.col("timestamp").cast(pl.Datetime("us", "UTC")))

    yield typed(pl.DataFrame(schema=stored))
    with db.read() as connection:
        query = select(table).order_by(*table.primary_key).execution_options(yield_per=_EXPORT_ROWS[entity])
        for rows in connection.execute(query).partitions():
            yield typed(pl.DataFrame(list(map(tuple, rows)), stored, orient="row"))
