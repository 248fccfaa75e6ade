"""Celery's client, set up from the one reading of LACUNA_REDIS_URL."""

import socket
import sys
from functools import cache
from typing import Any

import structlog

from lacuna.settings import RedisAddress

TASK = "lacuna.run_job"
QUEUE = "lacuna"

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


def send(redis_url: str, job_ids: list[int]) -> None:
    from kombu.exceptions import OperationalError
    from redis import RedisError

    celery = client(redis_url)
    try:
        with celery.connection_for_write() as connection:
            waiting = connection.default_channel.client.llen(QUEUE)
            # A worker that finishes a message sends whatever is ready, so a short queue loses nothing.
            for job_id in job_ids[waiting:]:
                celery.send_task(TASK, [job_id], connection=connection)
    except (OperationalError, RedisError) as error:
        log.warning("broker unavailable; jobs stay queued", error=str(error))
