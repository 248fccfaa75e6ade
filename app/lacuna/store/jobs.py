"""Jobs as rows. A queue only delivers ids: whoever claims the row runs the job.

A claim is a lease that its holder renews. Each claim counts one more attempt, and only the holder
of the latest may write, so a repeated delivery or a worker that was presumed dead can do no harm.
"""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, get_args

from sqlalchemy import ColumnElement, Connection, and_, delete, exists, func, insert, or_, select, update

from lacuna.store import blobs
from lacuna.store.database import Database
from lacuna.store.schema import job_files, jobs
from lacuna_client.errors import Conflict, NoSuch, NotFound
from lacuna_client.types.admin import Job, JobKind, JobState, Model

UNFINISHED = ("queued", "running")
MOST_FAILURES = 3
KEPT_SECONDS = 7 * 24 * 3600
INPUT, OUTPUT = "input", "output"  # only the output outlives its job


class Superseded(Exception):
    """The job was cancelled, or its lease ran out and another worker took it."""


def submit(
    connection: Connection, kind: JobKind, params: dict[str, Any], parent_id: int | None = None
) -> Job:
    """Queue a job. A training that is already waiting is joined instead."""
    if kind in get_args(Model):
        for job in _where(connection, jobs.c.kind == kind, jobs.c.state == "queued"):
            if job.params == params:
                return job
    row = insert(jobs).values(
        kind=kind, params=params, parent_id=parent_id, state="queued", created_at=time.time()
    )
    return Job(**connection.execute(row.returning(jobs)).mappings().one())


def get(connection: Connection, job_id: int) -> Job:
    for job in _where(connection, jobs.c.id == job_id):
        return job
    raise NoSuch("job", job_id)


def recent(connection: Connection, limit: int, kinds: Sequence[JobKind] = ()) -> list[Job]:
    """Newest first, without their folds."""
    of_kind = [jobs.c.kind.in_(kinds)] if kinds else []
    return _where(connection, jobs.c.parent_id.is_(None), *of_kind, limit=limit)


def folds(connection: Connection, job_id: int) -> list[Job]:
    return _where(connection, jobs.c.parent_id == job_id)[::-1]


def counts(connection: Connection) -> dict[str, int]:
    found = dict(connection.execute(select(jobs.c.state, func.count()).group_by(jobs.c.state)).all())
    return {state: found.get(state, 0) for state in get_args(JobState)}


def ready(connection: Connection, *, lapsed: bool = True) -> list[int]:
    """The jobs that a worker could claim now, oldest first, with or without those whose lease has lapsed."""
    other = jobs.alias()
    twin_runs = exists().where(other.c.kind == jobs.c.kind, other.c.state == "running")
    twin_ahead = exists().where(
        other.c.kind == jobs.c.kind, other.c.id < jobs.c.id, other.c.state.in_(UNFINISHED)
    )
    folds_remain = exists().where(other.c.parent_id == jobs.c.id, other.c.state.in_(UNFINISHED))
    may_start = and_(
        jobs.c.state == "queued",
        or_(jobs.c.kind.not_in(get_args(Model)), ~twin_runs),
        or_(jobs.c.kind != "import", ~twin_ahead),  # or an older upload could overwrite a newer one
    )
    unheld = jobs.c.lease_until.is_(None) | (jobs.c.lease_until < (time.time() if lapsed else 0))
    may_go_on = and_(jobs.c.state == "running", unheld, ~folds_remain)
    return list(connection.scalars(select(jobs.c.id).where(may_start | may_go_on).order_by(jobs.c.id)))


def trainings(connection: Connection) -> set[int]:
    """The unfinished jobs that train a model, or a part of one."""
    trains = jobs.c.kind.in_(get_args(Model)) | jobs.c.parent_id.is_not(None)
    return set(connection.scalars(select(jobs.c.id).where(trains, jobs.c.state.in_(UNFINISHED))))


def latest_attempts(connection: Connection) -> list[tuple[int, int]]:
    """Each running job's id, and the number of the one attempt that may write."""
    query = select(jobs.c.id, jobs.c.attempts).filter_by(state="running")
    return [(job_id, attempts) for job_id, attempts in connection.execute(query)]


def claim(db: Database, job_id: int) -> Job | None:
    """Take the lease on a job, if it is ready."""
    with db.write() as connection:
        if job_id not in ready(connection):
            return None
        row = connection.execute(select(jobs).filter_by(id=job_id)).one()
        failures = row.failures + (row.lease_until is not None)
        if failures >= MOST_FAILURES:
            cause = "It was killed, perhaps for lack of memory, or could not write to the database."
            finish(connection, job_id, "failed", error=f"Its worker was lost {failures} times. {cause}")
            return None
        _set(connection, job_id, state="running", started_at=row.started_at or time.time())
        _set(connection, job_id, attempts=row.attempts + 1, failures=failures)
        renew(connection, job_id, db.settings.lease_seconds)
        return get(connection, job_id)


@contextmanager
def holding(db: Database, job: Job) -> Iterator[Connection]:
    """A write transaction that opens only while this attempt is still the job's own."""
    with db.write() as connection:
        if (job.id, job.attempts) not in latest_attempts(connection):
            raise Superseded
        yield connection


def renew(connection: Connection, job_id: int, seconds: float) -> None:
    _set(connection, job_id, lease_until=time.time() + seconds)


def release(connection: Connection, job_id: int) -> None:
    """Give up the lease without fault. The job is ready again once it has no unfinished fold."""
    _set(connection, job_id, lease_until=None)


def note_progress(connection: Connection, job: Job) -> None:
    _set(connection, job.id, stage=job.stage, progress=job.progress, curves=job.curves)
    if job.parent_id:
        parts = folds(connection, job.parent_id)
        shown = next(part for part in parts if part.state == "running")  # one fold's curves, not each in turn
        stage = f"{sum(part.state == 'succeeded' for part in parts)} of {len(parts)} {job.kind}s done"
        progress = sum(part.progress for part in parts) / (len(parts) + 1)
        progress = max(
            progress, get(connection, job.parent_id).progress
        )  # or each new wave would set it back
        _set(connection, job.parent_id, stage=stage, progress=progress, curves=shown.curves)


def finish(connection: Connection, job_id: int, state: JobState, **outcome: Any) -> None:
    """End a job. A fold that does not succeed ends its ensemble, and an ensemble's end is its folds'."""
    done = {"progress": 1.0, "stage": "done"} if state == "succeeded" else {}
    _set(connection, job_id, state=state, finished_at=time.time(), **done, **outcome)
    if parent_id := get(connection, job_id).parent_id:
        if state != "succeeded":
            finish(connection, parent_id, state, error=outcome.get("error"))
        return
    rest = update(jobs).where(jobs.c.parent_id == job_id, jobs.c.state.in_(UNFINISHED))
    connection.execute(rest.values(state="cancelled", finished_at=time.time()))
    scratch = delete(job_files).where(job_files.c.job_id == job_id, job_files.c.name != OUTPUT)
    blobs.drop(connection, list(connection.scalars(scratch.returning(job_files.c.blob))))


def cancel(db: Database, job_id: int) -> Job:
    """End a job at once. Its worker notices at the next heartbeat, and can publish nothing meanwhile."""
    with db.write() as connection:
        if (state := get(connection, job_id).state) not in UNFINISHED:
            raise Conflict(f"Job {job_id} has already ended: {state}.")
        finish(connection, job_id, "cancelled")
        return get(connection, job_id)


def overrule(connection: Connection, model: Model) -> None:
    """Mark the model's running training, whose version should then be stored and not served."""
    for job in _where(connection, jobs.c.kind == model, jobs.c.state == "running"):
        _set(connection, job.id, params=job.params | {"activate": False})


def is_overruled(connection: Connection, model: Model) -> bool:
    running = _where(connection, jobs.c.kind == model, jobs.c.state == "running")
    return any(job.params.get("activate") is False for job in running)


def attach(connection: Connection, job_id: int, name: str, blob: str) -> None:
    """Keep a blob with a job, in place of any of that name."""
    old = delete(job_files).filter_by(job_id=job_id, name=name).returning(job_files.c.blob)
    blobs.drop(connection, list(connection.scalars(old)))
    connection.execute(insert(job_files).values(job_id=job_id, name=name, blob=blob))


def attached(connection: Connection, job_id: int) -> Mapping[str, str]:
    return dict(connection.execute(select(job_files.c.name, job_files.c.blob).filter_by(job_id=job_id)).all())


def output(db: Database, job_id: int) -> str:
    with db.read() as connection:
        if blob := attached(connection, job_id).get(OUTPUT):
            return blob
    raise NotFound(f"Job {job_id} has left no file.")


def prune(connection: Connection) -> None:
    connection.execute(
        delete(jobs).where(jobs.c.parent_id.is_(None), jobs.c.finished_at < time.time() - KEPT_SECONDS)
    )


def _where(connection: Connection, *conditions: ColumnElement[bool], limit: int | None = None) -> list[Job]:
    query = select(jobs).where(*conditions).order_by(jobs.c.id.desc()).limit(limit)
    return [Job(**row) for row in connection.execute(query).mappings()]


def _set(connection: Connection, job_id: int, **values: Any) -> None:
    connection.execute(update(jobs).filter_by(id=job_id).values(values))
