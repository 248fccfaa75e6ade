import pytest

from lacuna.store import jobs
from lacuna_workers.runner import run_job
from lacuna_workers.tasks import tables


@pytest.fixture
def perform(monkeypatch):
    """Make one attempt at a job, new unless one is given, with `task` as its work. Returns its row."""

    def perform(db, task, job=None):
        monkeypatch.setattr(tables, "fill_table", task)
        with db.write() as connection:
            job = job or jobs.submit(connection, "table", {"preset": "default"})
        run_job(db, job.id)
        with db.read() as connection:
            return jobs.get(connection, job.id)

    return perform
