"""Running a job by its id. Celery and the embedded mode both come here."""

import re
import sys
from collections.abc import Callable
from contextlib import suppress
from pkgutil import resolve_name

import structlog

from lacuna import atomic
from lacuna.store import blobs, jobs
from lacuna.store.database import Database, Outage
from lacuna_client.errors import LacunaError
from lacuna_client.types.admin import JobKind
from lacuna_workers.attempt import Attempt

# By name, so that a job imports torch only if it needs it, and holds its lease while it does.
TASKS: dict[JobKind, str] = {
    "recommender": "lacuna_workers.tasks.recommender:train",
    "step": "lacuna_workers.tasks.recommender:run_step",
    "imputer": "lacuna_workers.tasks.imputer:train",
    "fold": "lacuna_workers.tasks.imputer:train_fold",
    "table": "lacuna_workers.tasks.tables:fill_table",
    "import": "lacuna_workers.tasks.uploads:import_rows",
    "undo": "lacuna_workers.tasks.uploads:undo_import",
}

# From torch's allocator, the driver, cuBLAS or cuDNN, and ONNX Runtime. They share no exception class.
_GPU_IS_FULL = re.compile(r"CUDA.*out of memory|_ALLOC(ATION)?_FAILED|BFCArena.*Failed to allocate")

log = structlog.get_logger()


def run_job(db: Database, job_id: int) -> None:
    """Run the job, if it is ready and no other worker has it."""
    if not (job := jobs.claim(db, job_id)):
        return
    with structlog.contextvars.bound_contextvars(job=job.id, kind=job.kind, attempt=job.attempts):
        log.info("job started")
        with atomic.scratch(db.settings.home) as folder, suppress(jobs.Superseded):
            _run(Attempt(db, job, folder))
        log.info("job left")
    with suppress(Outage):
        blobs.sweep(db)
    if torch := sys.modules.get("torch"):
        torch.cuda.empty_cache()  # an idle worker should not hold the GPU's memory


def _run(attempt: Attempt) -> None:
    with attempt.heartbeat():
        try:
            task: Callable[[Attempt], None] = resolve_name(TASKS[attempt.job.kind])
            task(attempt)
        except jobs.Superseded:
            raise
        except Outage as error:
            log.warning("job interrupted", error=str(error))
            attempt.give_up()
        except (SystemExit, KeyboardInterrupt):
            with suppress(jobs.Superseded, Outage):
                attempt.hand_back()
            raise
        except Exception as error:
            # The message may quote a file's rows, so it is kept with the job, which expires.
            log.error("job failed", exc_info=not isinstance(error, LacunaError), error=type(error).__name__)
            attempt.fail(_explain(error))


def _explain(error: Exception) -> str:
    if isinstance(error, LacunaError):
        return str(error)
    if isinstance(error, MemoryError):
        return "The worker ran out of memory."
    if _GPU_IS_FULL.search(str(error)):
        return "The GPU ran out of memory. Free some, or train on the CPU by setting CUDA_VISIBLE_DEVICES=''."
    return f"{type(error).__name__}: {error}"
