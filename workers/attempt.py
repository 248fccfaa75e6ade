"""One attempt at a job: its heartbeat, its progress and its files."""

import math
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from sqlalchemy import Connection

from app.errors import Unavailable
from app.models.artifact import Artifact
from app.store import blobs, jobs
from app.store.database import Database
from workers.training.monitor import Monitor

HEARTBEAT_SECONDS = 1.0
CURVE_POINTS = 500


class Attempt(Monitor):
    """Files belong to the whole job, so folds share the ensemble's data and leave their results with it."""

    def __init__(self, db: Database, job: jobs.Job, folder: Path) -> None:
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
        news = {
            "stage": stage,
            "progress": min(max(float(fraction), 0), 1),
            "curves": self.job.curves | longer,
        }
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

    def keep(self, name: str, path: Path) -> None:
        blob = blobs.put(self.db, path)
        path.unlink()
        with jobs.holding(self.db, self.job) as connection:
            jobs.attach(connection, self._owner, name, blob)

    def fetch(self, name: str, filename: str | None = None) -> Path | None:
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
        with self.ending() as connection:
            jobs.finish(connection, self.job.id, "succeeded", result=result)

    @contextmanager
    def heartbeat(self) -> Iterator[None]:
        thread = threading.Thread(target=self._beat, name="heartbeat", daemon=True)
        thread.start()
        try:
            yield
        finally:
            self._ended.set()
            thread.join()

    def _beat(self) -> None:
        lease = self.db.settings.lease_seconds
        try:
            while not self._ended.wait(min(HEARTBEAT_SECONDS, lease / 3)):
                with suppress(Unavailable), jobs.holding(self.db, self.job) as connection:
                    if not self._ended.is_set():
                        jobs.renew(connection, self.job.id, lease)
                        jobs.note_progress(connection, self.job)
        except jobs.Superseded:
            self._superseded = True
