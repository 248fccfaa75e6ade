"""Chores that any process may do at any time: scheduled retraining, redelivery and pruning.

Each decision is made inside a write transaction, so two schedulers never start two trainings.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import get_args

from sqlalchemy import Connection

from lacuna import atomic
from lacuna.background import repeating
from lacuna.jobs import dispatch
from lacuna.settings import Settings
from lacuna.store import blobs, changes, imports, jobs, sweeps, versions
from lacuna.store.database import Database
from lacuna_client.types.admin import Model

TIDY_SECONDS = 60
RETRY_SECONDS = 3600  # after a training that failed or was cancelled


@contextmanager
def running(db: Database) -> Iterator[None]:
    def deliver() -> None:
        schedule(db)
        dispatch.send_ready(db)
        (db.settings.home / "scheduler.alive").touch()  # for a container's health check

    def tidy() -> None:
        sweep(db.settings.home)
        prune(db)
        versions.prune_cache(db)
        db.empty_log()

    sweep(db.settings.home)
    with repeating(deliver, seconds=2), repeating(tidy, TIDY_SECONDS):
        yield


def schedule(db: Database) -> None:
    """Retrain each model that has a version, with the active one's preset, when it is due."""
    if not (db.settings.retrain_every_hours or db.settings.retrain_after_rows):
        return
    with db.write() as connection:
        for model in get_args(Model):
            if (current := versions.active(connection, model)) and _due(connection, model, db.settings):
                jobs.submit(connection, model, {"preset": current.preset})


def prune(db: Database) -> None:
    with db.write() as connection:
        changes.prune(connection)
        jobs.prune(connection)
        blobs.prune(connection)
        imports.prune(connection)
    blobs.sweep(db)
    sweeps.expire(db)


def sweep(home: Path) -> None:
    """Remove what killed processes left, which may hold users who have since been erased."""
    for folder in (home, home / "models"):
        atomic.sweep(folder)


def _due(connection: Connection, model: Model, settings: Settings) -> bool:
    for job in jobs.recent(connection, 1, [model]):
        if not job.finished_at:
            return False
        if job.state != "succeeded" and time.time() - job.finished_at.timestamp() < RETRY_SECONDS:
            return False
    newest, *_ = versions.listed(connection, model)  # not the active one, or a rollback would be undone
    rows = changes.read_head(connection).rows_changed - newest.rows_changed
    hours = (time.time() - newest.created_at.timestamp()) / 3600
    never = float("inf")
    return rows > 0 and (
        rows >= (settings.retrain_after_rows or never) or hours >= (settings.retrain_every_hours or never)
    )
