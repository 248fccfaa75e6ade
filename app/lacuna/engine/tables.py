"""Filling an uploaded table's blanks, as a job."""

from pathlib import Path
from typing import NamedTuple

from lacuna.engine import Engine
from lacuna.jobs import dispatch
from lacuna.store import blobs, jobs
from lacuna_client.errors import Invalid, NotFound
from lacuna_client.types.admin import Job
from lacuna_client.types.tables import TableOptions


class FilledTable(NamedTuple):
    content: bytes
    media_type: str
    name: str


def impute_table(engine: Engine, upload: Path, options: TableOptions, name: str | None = None) -> Job:
    params = {"options": options.model_dump(include=set(TableOptions.model_fields)), "name": name}
    return dispatch.submit(engine.db, "table", params, upload)


def table_report(engine: Engine, job_id: int) -> Job:
    """The job. Once it has succeeded, its result is a `TableReport`."""
    with engine.db.read() as connection:
        job = jobs.get(connection, job_id)
    if job.kind != "table":
        raise NotFound(f"Job {job_id} is not a table.")
    return job


def imputed_table(engine: Engine, job_id: int) -> FilledTable | Job:
    """The filled table, or the job while it runs."""
    job = table_report(engine, job_id)
    if job.state in jobs.UNFINISHED:
        return job
    if job.state != "succeeded":
        raise Invalid(job.error or "The job was cancelled.")
    result, content = job.result or {}, blobs.read(engine.db, jobs.output(engine.db, job_id))
    return FilledTable(
        content, result.get("media_type", "text/csv"), f"filled-{job_id}{result.get('suffix', '.csv')}"
    )
