"""Importing an upload as a job, listing imports, and taking one back."""

from collections.abc import Callable
from pathlib import Path

from lacuna.engine import Engine
from lacuna.jobs import dispatch
from lacuna.store import changes, imports
from lacuna.store.bulk import AnyRow
from lacuna_client.limits import LIST_LENGTH
from lacuna_client.types.admin import Job
from lacuna_client.types.events import Import, ImportQuery, Imports

UNDONE_AT_ONCE = 30_000  # events in the store

_NEEDS = {
    "unfinished": "Unless it is still running, import the same file again to finish it, or undo it.",
    "undoing": "Unless the undo is still running, undo it again.",
}


def submit_import(engine: Engine, upload: Path, request: ImportQuery) -> Job:
    params = {
        "entity": request.entity,
        "options": request.model_dump(exclude={"entity", "name"}),
        "name": request.name,
        "import_id": None if request.dry_run else imports.announce(engine.db, request.entity, request.name),
    }
    return dispatch.submit(engine.db, "import", params, upload)


def list_imports(engine: Engine) -> Imports:
    with engine.db.read() as connection:
        return Imports(imports=list(map(_shown, imports.listed(connection, LIST_LENGTH))))


def undo_import(engine: Engine, import_id: int) -> Import:
    """An undo reads every event, so in a large store a job does it."""
    with engine.db.read() as connection:
        stored = changes.read_head(connection).events
    if stored <= UNDONE_AT_ONCE:
        return undo_now(engine, import_id)
    record = imports.begin_undo(engine.db, import_id)
    params = {"import_id": import_id, "name": record.name, "changed": record.changed}
    return _shown(record, dispatch.submit(engine.db, "undo", params).id)


def undo_now(
    engine: Engine, import_id: int, progress: Callable[[int], object] = lambda removed: None
) -> Import:
    with engine.writing() as db:
        return _shown(imports.undo(db, import_id, progress))


def _shown(record: AnyRow, undo_job_id: int | None = None) -> Import:
    return Import(**record._mapping, undo_job_id=undo_job_id, needs=_NEEDS.get(record.state))
