"""The record of each import, by which one that has stopped is finished, and any is undone."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from sqlalchemy import Connection, bindparam, delete, insert, select, update

from lacuna.store import changes, events, item_edits, items, schema, sweeps
from lacuna.store.bulk import AnyRow, Incoming
from lacuna.store.database import Database
from lacuna.store.events import Event
from lacuna.store.schema import erasures, imports, replaced_events
from lacuna_client.errors import Conflict, NoSuch
from lacuna_client.types.events import Entity, ImportState

KEPT_SECONDS = 7 * 24 * 3600  # the record of an import that there is no undoing

_UNDOABLE = (imports.c.entity == "feedback") & (imports.c.state != "waiting")
_REPLACED = "replaced_events WHERE successor IN (SELECT successor FROM {incoming})"


def announce(db: Database, entity: Entity, name: str) -> int:
    """From now on, what others write and erase outranks this import's rows."""
    with db.write() as connection:
        arrival = changes.read_head(connection).arrival
        row = insert(imports).values(entity=entity, name=name, state="waiting", started_at=time.time())
        return int(connection.execute(row.values(arrival=arrival).returning(imports.c.id)).scalar_one())


def withdraw(db: Database, import_id: int) -> None:
    """Forget an import that has stored nothing."""
    with db.write() as connection:
        _withdraw(connection, import_id)


def _withdraw(connection: Connection, import_id: int) -> None:
    if connection.execute(delete(imports).filter_by(id=import_id, state="waiting")).rowcount:
        _drop_notes(connection, import_id)


def _drop_notes(connection: Connection, import_id: int) -> None:
    """Of what others wrote and erased while it was under way."""
    connection.execute(delete(erasures).filter_by(import_id=import_id))
    item_edits.prune(connection)


def start(db: Database, import_id: int, job_id: int | None, fingerprint: str | None, rows: int) -> AnyRow:
    """The record to store under: an earlier attempt's, the same rows' unfinished import's, or its own."""
    with db.write() as connection:

        def find(**which: object) -> AnyRow | None:
            given = None not in which.values()
            return connection.execute(select(imports).filter_by(**which)).first() if given else None

        record = (
            find(job_id=job_id) or find(fingerprint=fingerprint, state="unfinished") or find(id=import_id)
        )
        if not record:
            raise Conflict("This import has waited for over a week. Send the file again.")
        if record.id != import_id:
            _withdraw(connection, import_id)
        state = "unfinished" if record.state == "waiting" else record.state
        batches = record.batches if record.fingerprint == fingerprint else 0
        values = {
            "state": state,
            "job_id": job_id,
            "fingerprint": fingerprint,
            "rows": rows,
            "batches": batches,
        }
        return connection.execute(
            update(imports).filter_by(id=record.id).values(values).returning(imports)
        ).one()


@contextmanager
def storing(db: Database, import_id: int, batch: int) -> Iterator[changes.Revision]:
    """The transaction of one batch. It notes the batch as stored, so that no later attempt repeats it."""
    with changes.revise(db) as revision:
        yield revision
        note = update(imports).where(
            imports.c.id == import_id, imports.c.state.in_(("unfinished", "finished"))
        )
        counts = {"batches": batch + 1, "changed": imports.c.changed + revision.rows_changed}
        if not revision.connection.execute(note.values(counts)).rowcount:
            raise Conflict(f"Import {import_id} was undone before it had finished.")


def finish(db: Database, import_id: int) -> None:
    with db.write() as connection:
        connection.execute(
            update(imports).filter_by(id=import_id, state="unfinished").values(state="finished")
        )
        _drop_notes(connection, import_id)


def listed(connection: Connection, limit: int) -> list[AnyRow]:
    """Those of events, newest first."""
    return list(
        connection.execute(select(imports).where(_UNDOABLE).order_by(imports.c.id.desc()).limit(limit))
    )


def begin_undo(db: Database, import_id: int) -> AnyRow:
    """An import that is still running stores no more after this."""
    with db.write() as connection:
        record = _mark(connection, import_id, "undoing")
        _drop_notes(connection, import_id)
    return record


def undo(db: Database, import_id: int, progress: Callable[[int], object] = lambda removed: None) -> AnyRow:
    """Remove an import's events, and put back those that it overwrote. If this stops, call it again."""
    begin_undo(db, import_id)
    with db.write() as connection:
        _skip_over(connection, import_id)
    named, count = set[str](), 0
    for part in sweeps.ranges(db, schema.events.c.import_id == import_id):
        progress(count)
        with changes.revise(db) as revision:
            removed = events.remove(revision, *part)
            if revision.connection.scalar(select(replaced_events.c.successor).limit(1)):
                _put_back(revision, [arrival for _, arrival in removed])
        named.update(item_id for item_id, _ in removed)
        count += len(removed)
    items.drop_unnamed(db, named)
    with db.write() as connection:
        _skip_over(connection, import_id)  # of the imports that have run meanwhile
        return _mark(connection, import_id, "undone")


def _mark(connection: Connection, import_id: int, state: ImportState) -> AnyRow:
    mark = update(imports).where(imports.c.id == import_id, _UNDOABLE).values(state=state)
    if not (record := connection.execute(mark.returning(imports)).first()):
        raise NoSuch("import of events", import_id)
    return record


def _skip_over(connection: Connection, import_id: int) -> None:
    """Where a later import overwrote this one's event, its undo is to put back what this one overwrote."""
    own = delete(replaced_events).filter_by(import_id=import_id)
    links = connection.execute(own.returning(*replaced_events.c["arrival", "successor"])).all()
    relink = update(replaced_events).where(replaced_events.c.successor == bindparam("old"))
    if links:
        connection.execute(relink, [{"old": old, "successor": new} for old, new in links])


def _put_back(revision: changes.Revision, arrivals: list[int]) -> None:
    successors = Incoming.of_ids(replaced_events, arrivals)
    rows = successors.select(revision.connection, f"SELECT {', '.join(Event._fields)} FROM {_REPLACED}")
    successors.execute(revision.connection, f"DELETE FROM {_REPLACED}")
    events.restore(revision, list(map(Event._make, rows)))


def prune(connection: Connection) -> None:
    old = delete(imports).where(~_UNDOABLE, imports.c.started_at < time.time() - KEPT_SECONDS)
    for import_id in connection.scalars(old.returning(imports.c.id)).all():
        _drop_notes(connection, import_id)
