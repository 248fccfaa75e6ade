"""Running a job by its id. Celery and the embedded mode both come here."""

import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from pkgutil import resolve_name

import structlog

from app import dispatch
from app.errors import LacunaError, Unavailable
from app.store import jobs
from app.store.database import Database
from workers.attempt import Attempt

# By name, so that a job imports torch only if it needs it, and holds its lease while it does.
TASKS: dict[jobs.Kind, str] = {
    "recommender": "workers.tasks.recommender:train",
    "imputer": "workers.tasks.imputer:train",
    "fold": "workers.tasks.imputer:train_fold",
    "table": "workers.tasks.uploads:fill_table",
    "import": "workers.tasks.uploads:import_rows",
}

log = structlog.get_logger()


def run_job(db: Database, job_id: int) -> None:
    """Run the job if it is ready and free, then pass on whatever has become ready."""
    try:
        if job := jobs.claim(db, job_id):
            with structlog.contextvars.bound_contextvars(job=job.id, kind=job.kind, attempt=job.attempts):
                _attempt(db, job)
        dispatch.send_ready(db)
    except Unavailable as error:
        log.warning("job left for its lease to run out", job=job_id, error=str(error))


def _attempt(db: Database, job: jobs.Job) -> None:
    log.info("job started")
    with tempfile.TemporaryDirectory(prefix="lacuna-job-") as folder, suppress(jobs.Superseded):
        attempt = Attempt(db, job, Path(folder))
        with attempt.heartbeat():
            try:
                task: Callable[[Attempt], None] = resolve_name(TASKS[job.kind])
                task(attempt)
            except (jobs.Superseded, Unavailable):
                raise
            except Exception as error:
                log.error("job failed", exc_info=not isinstance(error, LacunaError), error=str(error))
                with attempt.ending() as connection:
                    jobs.finish(connection, job.id, "failed", error=_explain(error))
    log.info("job left")


def _explain(error: Exception) -> str:
    if isinstance(error, LacunaError):
        return str(error)
    if isinstance(error, MemoryError):
        return "The worker ran out of memory."
    if (torch := sys.modules.get("torch")) and isinstance(error, torch.OutOfMemoryError):
        return "The GPU ran out of memory. Free some, or train on the CPU by setting CUDA_VISIBLE_DEVICES=''."
    return f"{type(error).__name__}: {error}"
