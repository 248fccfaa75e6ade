"""The Celery worker. Its one task takes a job's id; the job's row holds everything else."""

import os
import subprocess
import sys
from functools import cache
from importlib import metadata
from typing import Any

import billiard
import structlog
from celery import bootsteps, shared_task, signals
from threadpoolctl import threadpool_limits

from lacuna import cores, logs
from lacuna.jobs import broker, dispatch, scheduler
from lacuna.settings import Settings
from lacuna.store.database import Database, Outage
from lacuna_client.errors import Invalid
from lacuna_workers.runner import run_job

ALIVE_SECONDS = 2

log = structlog.get_logger()


def work(settings: Settings, concurrency: int, gpu: bool | None = None) -> None:
    """Run jobs until stopped. The parent never touches CUDA or the database, so its forks may.

    `gpu` says which queue to read. By default it is whether this machine has one that torch can use.
    """
    if not settings.redis_url:
        raise Invalid("A worker needs LACUNA_REDIS_URL. Without it, jobs run in a local child process.")
    threads = max(1, cores.CORES // concurrency)
    os.environ.update(cores.environment(threads))
    threadpool_limits(threads)  # NumPy is loaded already, and has not seen the variables

    queue = broker.GPU_QUEUE if (_has_gpu() if gpu is None else gpu) else broker.QUEUE
    celery = broker.client(settings.redis_url)
    celery.conf.update(
        task_default_queue=queue,
        include=[__name__],  # where children are spawned, not forked
        # A message is acknowledged as its job starts, so Redis's visibility timeout never sends it again.
        worker_disable_prefetch=True,  # or a busy worker would hold a fold that an idle one could run
        worker_max_memory_per_child=2 * 2**20,  # KiB; checked between jobs
        worker_enable_remote_control=False,
        worker_cancel_long_running_tasks_on_connection_loss=True,  # it concerns late acknowledgement only
        broker_connection_max_retries=None,
    )
    celery.steps["consumer"].add(_Alive)
    quiet = ["--without-gossip", "--without-mingle", "--without-heartbeat"]
    celery.worker_main(["--quiet", "worker", f"--concurrency={concurrency}", *quiet])


@shared_task(name=broker.TASK)  # type: ignore[untyped-decorator]
def run(job_id: int) -> None:
    try:
        run_job(_database(), job_id)
        dispatch.send_ready(_database())
    except Outage as error:
        log.warning("job left to be sent again", job=job_id, error=str(error))


def _has_gpu() -> bool:
    if metadata.version("torch").endswith("+cpu"):
        return False
    return not subprocess.call([sys.executable, "-c", "import torch; exit(not torch.cuda.is_available())"])


@cache
def _database() -> Database:
    return Database(Settings())


class _Alive(bootsteps.StartStopStep):  # type: ignore[misc]
    """While the worker listens to Redis, it says so there, and in a file for a container's health check."""

    _timer: Any = None

    def start(self, consumer: Any) -> None:
        arguments = Settings(), consumer.app.conf.task_default_queue
        self._beat(*arguments)
        self._timer = consumer.timer.call_repeatedly(ALIVE_SECONDS, self._beat, arguments)

    def stop(self, consumer: Any) -> None:
        if self._timer:
            self._timer.cancel()

    def _beat(self, settings: Settings, queue: str) -> None:
        broker.attend(str(settings.redis_url), queue)
        (settings.home / "worker.alive").touch()
        scheduler.sweep(settings.home)  # a worker's machine may run no scheduler


@signals.worker_shutting_down.connect  # type: ignore[untyped-decorator]
def _hand_jobs_back(**_: Any) -> None:
    """Celery would wait for a training to end, and be killed by whoever would not."""
    for child in billiard.active_children():
        child.terminate()


@signals.setup_logging.connect  # type: ignore[untyped-decorator]
def _log_our_way(**_: Any) -> None:
    logs.configure()
