"""From a file into the store and back, for the command line and the import job alike."""

import math
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from hashlib import blake2b
from pathlib import Path
from typing import NamedTuple

import polars as pl
from sqlalchemy import select

from lacuna.engine import accounts
from lacuna.engine.progress import Progress, unwatched
from lacuna.files.rows import Records, read_records
from lacuna.files.spool import Spool
from lacuna.files.writing import write
from lacuna.store import imports, schema, upserts
from lacuna.store.database import PAUSE_SECONDS, Database
from lacuna_client.errors import Invalid
from lacuna_client.types.events import Entity
from lacuna_client.types.files import ImportOptions, ImportReport

_REPEATS = {
    "items": "repeat an item_id and were merged: of two values, the later wins.",
    "feedback": "repeat an event and were merged: the later wins, and nothing is added up. "
    "To keep repeats apart, give each its timestamp, order_id or event_id.",
}
_BATCH_ROWS, _BATCH_BYTES = 50_000, 2**23  # of one transaction, which other writers wait for
_EXPORT_ROWS = {"items": 2_000, "feedback": 50_000}
_READING = 0.4  # its share of an import's time


class ImportJob(NamedTuple):
    id: int
    import_id: int | None  # announced when the job was queued


def import_file(
    db: Database,
    entity: Entity,
    path: Path,
    options: ImportOptions | None = None,
    progress: Progress = unwatched,
    *,
    rejects: Path | None = None,
    job: ImportJob | None = None,
) -> ImportReport:
    """Check the whole file, then store it in short transactions. Rows that are skipped go to `rejects`."""
    options, import_id = options or ImportOptions(), job.import_id if job else None
    if not (import_id or options.dry_run):
        import_id = imports.announce(db, entity, path.name.encode(errors="replace").decode())
    try:
        records = read_records(
            path,
            entity,
            options,
            skip_bad=options.skip_bad,
            progress=lambda done: progress("reading", _READING * done),
        )
        if entity == "feedback":
            records.report.notes += accounts.notes(db, records)
    except BaseException as error:
        if import_id and (isinstance(error, Invalid) or not job):  # a job may have another attempt
            imports.withdraw(db, import_id)
        raise
    report = records.report
    if rejects and report.rejected and not options.dry_run:
        write(rejects, records.rejects)
        report.rejects_file = str(rejects)
    batches = _counted(entity, records, "storing" if import_id else "checking", progress)
    if not import_id:
        for _ in batches:
            pass
        return report

    fingerprint = _fingerprint(records.batches) if entity == "feedback" else None
    record = imports.start(db, import_id, job and job.id, fingerprint, records.batches.rows)
    origin, report.changed = upserts.Origin(record.id, record.arrival, bool(options.attributes)), 0
    put = upserts.put_events if entity == "feedback" else upserts.put_items
    for number, batch in enumerate(batches):
        if number >= record.batches:
            with imports.storing(db, record.id, number) as revision:
                put(revision, batch, origin)
            report.changed += revision.rows_changed
            time.sleep(PAUSE_SECONDS)
    imports.finish(db, record.id)
    if record.batches:
        report.notes.append(
            f"Went on with import {record.id}, which had added or changed {record.changed:,} rows."
        )
    report.import_id = record.id if entity == "feedback" else None
    return report


def export_file(db: Database, entity: Entity, path: Path) -> int:
    """Write every row as of one instant: items by id, events by user and arrival. Returns their number."""
    return write(path, _stored_frames(db, entity), embedded_json=["attributes"])


def _fingerprint(spool: Spool) -> str:
    """Equal only if the batches will be too, since an import goes on from the number of a batch."""
    digest = blake2b(digest_size=16)
    for frame in spool:
        digest.update(repr((frame.shape, frame.estimated_size())).encode())
        digest.update(frame.hash_rows().to_numpy().data)
    return digest.hexdigest()


def _counted(entity: Entity, records: Records, stage: str, progress: Progress) -> Iterator[pl.DataFrame]:
    done, rows = 0, records.batches.rows
    for batch in _ahead((_event_batches if entity == "feedback" else _item_batches)(records.batches)):
        progress(stage, _READING + (1 - _READING) * done / rows)
        yield batch
        done += len(batch)
    if done < rows:
        records.report.notes.append(f"{rows - done:,} row(s) {_REPEATS[entity]}")


def _ahead(batches: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Sort the next batch while the database stores this one."""
    with ThreadPoolExecutor(1) as pool:
        following = pool.submit(next, batches, None)
        while (batch := following.result()) is not None:
            following = pool.submit(next, batches, None)
            yield batch


def _item_batches(spool: Spool) -> Iterator[pl.DataFrame]:
    for part in spool.ranges(["item_id"]):
        yield from _slices(upserts.item_rows(part))


def _event_batches(spool: Spool) -> Iterator[pl.DataFrame]:
    """By user, so that a transaction writes few pages. No identity comes twice: a rerun changes nothing."""
    key = ["user_id"]
    if "event_id" in spool[0]:
        spool = _without_replaced(spool)
    if any(frame["user_id"].has_nulls() for frame in spool):
        # Guests go by order, or one range would hold them all.
        guest = pl.when(pl.col("user_id").is_null()).then("order_id").otherwise(pl.lit(""))
        spool = Spool(frame.with_columns(pl.col("user_id").fill_null(""), guest=guest) for frame in spool)
        key.append("guest")
    for part in spool.ranges(key):
        yield from map(upserts.in_key_order, _slices(upserts.event_rows(part.drop("guest", strict=False))))


def _without_replaced(spool: Spool) -> Spool:
    """Of the rows with one event_id, which may be different users', only the last."""

    def numbered() -> Iterator[pl.DataFrame]:
        first = 0
        for frame in spool:
            yield frame.with_row_index("place", first)
            first += len(frame)

    ids = Spool(frame.select("event_id", "place").drop_nulls() for frame in numbered())
    parts = ids.ranges(["event_id"]) if ids.rows else ()
    replaced = [part.filter(~pl.col("event_id").is_last_distinct()).select("place") for part in parts]
    if not sum(map(len, replaced)):
        return spool
    places = pl.concat(replaced)
    return Spool(
        frame.join(places, "place", "anti", maintain_order="left").drop("place") for frame in numbered()
    )


def _slices(rows: pl.DataFrame) -> Iterator[pl.DataFrame]:
    count = math.ceil(max(len(rows) / _BATCH_ROWS, rows.estimated_size() / _BATCH_BYTES))
    return rows.iter_slices(math.ceil(len(rows) / count))


def _stored_frames(db: Database, entity: Entity) -> Iterator[pl.DataFrame]:
    if entity == "items":
        table, order, columns = schema.items, ["item_id"], upserts.STORED_ITEM_SCHEMA
        typed = [pl.col("tags").str.json_decode(upserts.ITEM_SCHEMA["tags"])]
    else:
        table, order, columns = schema.events, ["user_id", "arrival"], upserts.EVENT_SCHEMA
        given = {name: pl.col(name).replace(absent, None) for name, absent in upserts.ABSENT.items()}
        typed = list((given | {"timestamp": given["timestamp"].cast(pl.Datetime("us", "UTC"))}).values())

    yield pl.DataFrame(schema=columns).with_columns(typed)
    with db.read() as connection:
        query = select(*table.c[tuple(columns)]).order_by(*table.c[tuple(order)])
        for rows in connection.execute(query.execution_options(yield_per=_EXPORT_ROWS[entity])).partitions():
            yield pl.DataFrame(list(map(tuple, rows)), columns, orient="row").with_columns(typed)
