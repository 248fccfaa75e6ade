"""Telling workers of jobs that are ready. The rows are the truth, so a message may be lost or repeated."""

import os
import socket
import ssl
import subprocess
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import structlog
from filelock import FileLock, Timeout

from lacuna.cores import CORES, environment
from lacuna.settings import Settings
from lacuna.store import blobs, jobs
from lacuna.store.database import Database
from lacuna_client.types.admin import Job, JobKind

TASK = "lacuna.run_job"
QUEUE = "lacuna"
LOCAL_RUNNERS = min(CORES, 4)

_TIMEOUTS: dict[str, Any] = {"socket_connect_timeout": 2, "socket_timeout": 5}
if sys.platform == "darwin":
    _KEEP_IDLE = socket.TCP_KEEPALIVE
else:
    _KEEP_IDLE = socket.TCP_KEEPIDLE

log = structlog.get_logger()


def submit(db: Database, kind: JobKind, params: dict[str, Any], upload: Path | None = None) -> Job:
    blob = blobs.put(db, upload) if upload else None
    with db.write() as connection:
        job = jobs.submit(connection, kind, params)
        if blob:
            jobs.attach(connection, job.id, jobs.INPUT, blob)
    send_ready(db)
    return job


def send_ready(db: Database) -> None:
    """Deliver the jobs that are ready. Call this as often as you like."""
    with db.read() as connection:
        # An outage lapses the leases of healthy workers too, so they get time to renew them.
        job_ids = jobs.ready(connection, lapsed=not db.recovering)
    if job_ids and db.settings.redis_url:
        _send_to_celery(db.settings.redis_url, job_ids)
    elif job_ids:
        start_local_runners(db.settings, len(job_ids))


@cache
def celery_client(redis_url: str) -> Any:
    from celery import Celery

    client = Celery("lacuna", set_as_current=False)
    client.conf.update(
        broker_read_url=redis_url,  # plain broker_url would yield to another program's CELERY_BROKER_URL
        broker_write_url=redis_url,
        # Left to itself, Celery accepts any certificate.
        broker_use_ssl=redis_url.startswith("rediss:") and {"ssl_cert_reqs": ssl.CERT_REQUIRED},
        task_default_queue=QUEUE,
        task_ignore_result=True,
        task_publish_retry=False,
        broker_transport_options={
            **_TIMEOUTS,
            "max_retries": 0,
            # A worker's wait for a message has no timeout, so only these notice a host that vanished.
            "socket_keepalive": True,
            "socket_keepalive_options": {_KEEP_IDLE: 10, socket.TCP_KEEPINTVL: 5, socket.TCP_KEEPCNT: 3},
        },
    )
    return client


def _send_to_celery(redis_url: str, job_ids: list[int]) -> None:
    from kombu.exceptions import OperationalError
    from redis import Redis, RedisError

    try:
        with Redis.from_url(redis_url, **_TIMEOUTS) as redis:
            waiting = redis.llen(QUEUE)
        # A worker that finishes a message sends whatever is ready, so a short queue loses nothing.
        for job_id in job_ids[waiting:]:
            celery_client(redis_url).send_task(TASK, [job_id])
    except (OperationalError, RedisError) as error:
        log.warning("broker unavailable; jobs stay queued", error=str(error))


def start_local_runners(settings: Settings, wanted: int) -> None:
    """Each runner holds one of a few locks, which caps their number however many processes ask."""
    free = []
    for lock in (settings.home / f"runner-{number}.lock" for number in range(LOCAL_RUNNERS)):
        with suppress(Timeout), FileLock(lock, blocking=False):
            free.append(lock)
    with (settings.home / "jobs.log").open("ab") as output:
        for lock in free[:wanted]:
            subprocess.Popen(
                [sys.executable, "-P", "-m", "lacuna_workers.local", lock],
                env=os.environ | settings.environment() | environment(CORES),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,  # a job outlives the server or command that asked for it
            )
