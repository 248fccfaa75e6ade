"""Jobs, versions, and the state of the store."""

import time
from collections.abc import Iterator
from contextlib import suppress

from lacuna.background import repeating
from lacuna.engine import Engine
from lacuna.engine.progress import Progress, unwatched
from lacuna.jobs import dispatch
from lacuna.store import blobs, changes, jobs, versions
from lacuna_client.errors import LacunaError, Unavailable
from lacuna_client.types.admin import (
    Comparison,
    Job,
    Jobs,
    JobsQuery,
    Readiness,
    Retrain,
    Rollback,
    Status,
    Version,
    Versions,
    VersionsQuery,
)

FRESH_SECONDS = 3
POLL_SECONDS, RESEND_SECONDS = 0.1, 2


def status(engine: Engine) -> Status:
    db = engine.db
    with db.read() as connection:
        head, queue = changes.read_head(connection), jobs.counts(connection)
    return Status(
        items=head.item_count,
        users=head.users,
        feedback=head.events,
        jobs=queue,
        database=db.engine.name,
        workers="celery" if db.settings.redis_url else "local",
    )


def readiness(engine: Engine) -> Readiness:
    state, lag = engine.live.state, time.time() - engine.live.checked_at
    return Readiness(
        fresh=lag < FRESH_SECONDS,
        lag_seconds=round(lag, 3),
        rebuilding=state.outdated,
        recommender=state.models.recommender_version,
        imputer=state.models.imputer_version,
    )


def retrain(engine: Engine, request: Retrain) -> Job:
    seed = {"seed": request.seed} if request.seed else {}
    return dispatch.submit(engine.db, request.model, {"preset": request.preset, **seed})


def train(engine: Engine, request: Retrain, progress: Progress = unwatched) -> Version:
    """Retrain, and wait until the version is published. An interrupt cancels the training."""
    job = retrain(engine, request)
    try:
        job = wait(engine, job.id, progress)
    except KeyboardInterrupt:
        job = cancel_job(engine, job.id)
    if not job.result:
        raise LacunaError(job.error or "The training was cancelled.")
    return get_version(engine, job.result["version"])


def wait(engine: Engine, job_id: int, progress: Progress = unwatched) -> Job:
    """The job once it has ended. If its worker is lost, this sends it again, as a server would."""
    with repeating(lambda: dispatch.send_ready(engine.db), RESEND_SECONDS):
        while True:
            with suppress(Unavailable):
                if (job := get_job(engine, job_id)).finished_at:
                    return job
                progress(job.stage or "waiting for a worker", job.progress)
            time.sleep(POLL_SECONDS)


def list_jobs(engine: Engine, request: JobsQuery) -> Jobs:
    with engine.db.read() as connection:
        return Jobs(jobs=jobs.recent(connection, request.limit, request.kind))


def get_job(engine: Engine, job_id: int) -> Job:
    with engine.db.read() as connection:
        job = jobs.get(connection, job_id)
    if job.state == "succeeded":
        _serve_latest(engine)
    return job


def get_rejects(engine: Engine, job_id: int) -> bytes:
    return blobs.read(engine.db, jobs.output(engine.db, job_id))


def stream_rejects(engine: Engine, job_id: int) -> Iterator[bytes]:
    """They may be nearly the whole of a file of gigabytes."""
    return blobs.chunks(engine.db, jobs.output(engine.db, job_id))


def cancel_job(engine: Engine, job_id: int) -> Job:
    return jobs.cancel(engine.db, job_id)


def list_versions(engine: Engine, request: VersionsQuery) -> Versions:
    with engine.db.read() as connection:
        return Versions(versions=versions.listed(connection, request.model))


def get_version(engine: Engine, version_id: int) -> Version:
    with engine.db.read() as connection:
        return versions.get(connection, version_id)


def compare_versions(engine: Engine, version_id: int, other_id: int) -> Comparison:
    with engine.db.read() as connection:
        return versions.compare(connection, version_id, other_id)


def activate(engine: Engine, version_id: int) -> Version:
    version = versions.activate(engine.db, version_id)
    _serve_latest(engine)
    return version


def roll_back(engine: Engine, request: Rollback) -> Version:
    version = versions.roll_back(engine.db, request.model, request.to)
    _serve_latest(engine)
    return version


def _serve_latest(engine: Engine) -> None:
    """What is committed stands even if this fails, and the process goes on trying."""
    if engine.loaded:
        with suppress(Unavailable, OSError):
            engine.live.require_current()
