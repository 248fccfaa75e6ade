"""Telling workers of jobs that are ready. The rows are the truth, so a message may be lost or repeated."""

import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from lacuna.cores import CORES, environment
from lacuna.jobs import broker
from lacuna.settings import Settings
from lacuna.store import blobs, jobs
from lacuna.store.database import Database, Outage
from lacuna_client.types.admin import Job, JobKind

LOCAL_RUNNERS = min(CORES, 4)


def submit(db: Database, kind: JobKind, params: dict[str, Any], upload: Path | None = None) -> Job:
    blob = blobs.put(db, upload) if upload else None
    with db.write() as connection:
        job = jobs.submit(connection, kind, params)
        if blob:
            jobs.attach(connection, job.id, jobs.INPUT, blob)
    with suppress(Outage, OSError):  # the job stands, and a scheduler or whoever waits for it sends it again
        send_ready(db)
    return job


def send_ready(db: Database) -> None:
    """Deliver the jobs that are ready. Call this as often as you like."""
    with db.read() as connection:
        # An outage lapses the leases of healthy workers too, so they get time to renew them.
        job_ids = jobs.ready(connection, lapsed=not db.recovering)
        trainings = jobs.trainings(connection) if job_ids else set()
    if job_ids and db.settings.redis_url:
        broker.send(db.settings.redis_url, job_ids, trainings)
    elif job_ids:
        start_local_runners(db.settings, len(job_ids))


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
