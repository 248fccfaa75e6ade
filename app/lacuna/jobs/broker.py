"""Celery's client, set up from the one reading of LACUNA_REDIS_URL, and its two queues.

Workers with a GPU read one queue and all others read the other. Each keeps saying so in Redis. While only
one queue is read, every job goes there.
"""

import socket
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import structlog

from lacuna.settings import RedisAddress

TASK = "lacuna.run_job"
QUEUE, GPU_QUEUE = "lacuna", "lacuna.gpu"
READ_SECONDS = 15  # a queue counts as read for so long after a worker last said so

if sys.platform == "darwin":
    _KEEP_IDLE = socket.TCP_KEEPALIVE
else:
    _KEEP_IDLE = socket.TCP_KEEPIDLE

log = structlog.get_logger()


@cache
def client(redis_url: str) -> Any:
    from celery import Celery

    address = RedisAddress.of(redis_url)
    options = address.model_dump(exclude={"url"}, exclude_none=True)
    tls = {name: options.pop(name) for name in [*options] if name.startswith("ssl_")}
    celery = Celery("lacuna", set_as_current=False)
    celery.conf.update(
        broker_read_url=address.url,  # plain broker_url would yield to another program's CELERY_BROKER_URL
        broker_write_url=address.url,
        broker_use_ssl=address.url.startswith("rediss:") and tls,
        task_default_queue=QUEUE,
        task_ignore_result=True,
        task_publish_retry=False,
        broker_transport_options={
            **options,
            "max_retries": 0,
            # A worker's wait for a message has no timeout, so only these notice a host that vanished.
            "socket_keepalive": True,
            "socket_keepalive_options": {_KEEP_IDLE: 10, socket.TCP_KEEPINTVL: 5, socket.TCP_KEEPCNT: 3},
        },
    )
    return celery


def send(redis_url: str, job_ids: list[int], trainings: Collection[int] = ()) -> None:
    """`trainings` are those of the jobs that a GPU speeds up."""
    with _connected(redis_url) as connection:
        redis = connection.default_channel.client
        read = [queue for queue in (QUEUE, GPU_QUEUE) if redis.exists(mark_of(queue))] or [QUEUE]
        for queue in read:
            own = [job_id for job_id in job_ids if read[-1 if job_id in trainings else 0] == queue]
            # A worker that finishes a message sends whatever is ready, so a short queue loses nothing.
            for job_id in own[redis.llen(queue) :]:
                client(redis_url).send_task(TASK, [job_id], queue=queue, connection=connection)


def attend(redis_url: str, queue: str) -> None:
    """Say that this queue is read, and take over the other's messages if that one is not."""
    other = GPU_QUEUE if queue == QUEUE else QUEUE
    with _connected(redis_url) as connection:
        redis = connection.default_channel.client
        redis.set(mark_of(queue), 1, ex=READ_SECONDS)
        for _ in range(0 if redis.exists(mark_of(other)) else redis.llen(other)):
            redis.rpoplpush(other, queue)


def mark_of(queue: str) -> str:
    return f"{queue}:read"


@contextmanager
def _connected(redis_url: str) -> Iterator[Any]:
    from kombu.exceptions import OperationalError
    from redis import RedisError

    try:
        with client(redis_url).connection_for_write() as connection:
            yield connection
    except (OperationalError, RedisError) as error:
        log.warning("broker unavailable; jobs stay queued", error=str(error))
