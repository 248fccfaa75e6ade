"""One attempt at a job: its heartbeat, its progress and its files."""

import math
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from sqlalchemy import Connection

from lacuna.models.artifact import Artifact
from lacuna.store import blobs, jobs
from lacuna.store.database import Database, Outage
from lacuna_client.types.admin import Job, JobState
from lacuna_workers.training.monitor import Monitor

HEARTBEAT_SECONDS = 1.0
PATIENCE_SECONDS = 600  # for the database to return, before the work in hand is given up
CURVE_POINTS = 500


class Attempt(Monitor):
    """Files belong to the whole job, so folds share the ensemble's data and leave their results with it."""

    def __init__(self, db: Database, job: Job, folder: Path) -> None:
        self.db, self.job, self.folder = db, job, folder
        self._owner = job.parent_id or job.id
        self._superseded = False
        self._ended = threading.Event()

    def report(self, stage: str, fraction: float, **losses: float) -> None:
        if self._superseded:
            raise jobs.Superseded
        points = {name: float(loss) for name, loss in losses.items() if math.isfinite(loss)}
        longer = {
            name: [*self.job.curves.get(name, []), loss][-CURVE_POINTS:] for name, loss in points.items()
        }
        progress = min(max(float(fraction), self.job.progress), 1)
        news = {"stage": stage, "progress": progress, "curves": self.job.curves | longer}
        self.job = self.job.model_copy(update=news)

    def save(self, name: str, checkpoint: Artifact) -> None:
        self.keep(f"{self.job.id}/{name}", self.write(checkpoint))

    def load(self, name: str, job_id: int | None = None) -> Artifact | None:
        path = self.fetch(f"{job_id or self.job.id}/{name}")
        return Artifact.load(path) if path else None

    def write(self, artifact: Artifact) -> Path:
        path = self.folder / uuid.uuid4().hex
        artifact.save(path)
        return path

    def upload(self, path: Path) -> str:
        self._await_database()
        return blobs.put(self.db, path)

    def keep(self, name: str, path: Path) -> None:
        blob = self.upload(path)
        path.unlink()
        with jobs.holding(self.db, self.job) as connection:
            jobs.attach(connection, self._owner, name, blob)

    def fetch(self, name: str, filename: str | None = None) -> Path | None:
        self._await_database()
        with self.db.read() as connection:
            blob = jobs.attached(connection, self._owner).get(name)
        return blobs.get(self.db, blob, self.folder / (filename or blob)) if blob else None

    @contextmanager
    def ending(self) -> Iterator[Connection]:
        """This attempt's last transaction. No heartbeat follows it."""
        with jobs.holding(self.db, self.job) as connection:
            self._ended.set()
            jobs.note_progress(connection, self.job)
            yield connection

    def succeed(self, result: dict[str, Any] | None = None) -> None:
        self._finish("succeeded", result=result)

    def fail(self, error: str) -> None:
        self._finish("failed", error=error)

    def hand_back(self) -> None:
        """Let any worker go on with the job at once. This does not count against it."""
        with self.ending() as connection:
            jobs.release(connection, self.job.id)

    def give_up(self) -> None:
        """Have the job tried again as soon as the database is back. This counts as a lost worker."""
        self._await_database()
        with self.ending() as connection:
            jobs.renew(connection, self.job.id, seconds=0)

    @contextmanager
    def heartbeat(self) -> Iterator[None]:
        thread = threading.Thread(target=self._beat, name="heartbeat", daemon=True)
        thread.start()
        try:
            yield
        finally:
            self._ended.set()
            thread.join()

    def _finish(self, state: JobState, **outcome: Any) -> None:
        self._await_database()
        with self.ending() as connection:
            jobs.finish(connection, self.job.id, state, **outcome)

    def _await_database(self) -> None:
        """A restart of the database should not cost a training."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while time.monotonic() < deadline:
            with suppress(Outage), self.db.read():
                return
            time.sleep(HEARTBEAT_SECONDS)

    def _beat(self) -> None:
        lease = self.db.settings.lease_seconds
        try:
            while not self._ended.wait(min(HEARTBEAT_SECONDS, lease / 3)):
                with suppress(Outage), jobs.holding(self.db, self.job) as connection:
                    if not self._ended.is_set():
                        jobs.renew(connection, self.job.id, lease)
                        jobs.note_progress(connection, self.job)
        except jobs.Superseded:
            self._superseded = True
