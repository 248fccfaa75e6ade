"""The Celery worker. Its one task takes a job's id; the job's row holds everything else."""

import os
from functools import cache
from typing import Any

from celery import signals

from app import dispatch, logs
from app.errors import Invalid
from app.settings import Settings
from app.store.database import Database
from workers.runner import run_job


def work(settings: Settings, concurrency: int) -> None:
    """Run jobs until stopped. The parent never touches CUDA or the database, so its forks may."""
    if not settings.redis_url:
        raise Invalid("A worker needs LACUNA_REDIS_URL. Without it, jobs run in a local child process.")
    os.environ.setdefault("OMP_NUM_THREADS", threads := str(max(1, dispatch.CORES // concurrency)))
    os.environ.setdefault("NUMBA_NUM_THREADS", threads)
    database = cache(lambda: Database(settings))

    def run(job_id: int) -> None:
        run_job(database(), job_id)

    celery = dispatch.celery_client(settings.redis_url)
    celery.conf.update(
        task_acks_late=True,  # so a busy worker prefetches no fold that an idle one could run
        worker_prefetch_multiplier=1,
        worker_max_memory_per_child=2 * 2**20,  # KiB; checked between jobs
        worker_enable_remote_control=False,
        worker_cancel_long_running_tasks_on_connection_loss=False,
        broker_connection_max_retries=None,
    )
    celery.task(name=dispatch.TASK)(run)
    quiet = ["--without-gossip", "--without-mingle", "--without-heartbeat"]
    celery.worker_main(["--quiet", "worker", f"--concurrency={concurrency}", *quiet])


@signals.setup_logging.connect  # type: ignore[untyped-decorator]
def _log_our_way(**_: Any) -> None:
    logs.configure()
