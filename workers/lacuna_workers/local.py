"""The embedded mode's worker: a child process that runs jobs until none is ready.

It takes its lock before its slow imports, or whoever sends jobs would meanwhile start another.
"""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import TYPE_CHECKING

from filelock import FileLock, Timeout

from lacuna.cores import CORES

if TYPE_CHECKING:
    from lacuna.store.database import Database


def drain(db: "Database", *, with_help: bool = False) -> None:
    """Run what is ready. `with_help` starts more runners for what this one cannot take at once."""
    from lacuna.jobs import dispatch
    from lacuna.store import jobs
    from lacuna_workers.runner import run_job

    while True:
        with db.read() as connection:
            if not (ready := jobs.ready(connection)):
                return
            job = jobs.get(connection, ready[0])
            folds = jobs.folds(connection, job.parent_id) if job.parent_id and with_help else []
        if with_help:
            dispatch.start_local_runners(db.settings, len(ready) - 1)
        with _share_of_cores(min(len(folds), dispatch.LOCAL_RUNNERS)) if folds else nullcontext():
            run_job(db, job.id)


@contextmanager
def _share_of_cores(runners: int) -> Iterator[None]:
    """Folds run side by side, one in each runner."""
    import numba
    import torch
    from threadpoolctl import threadpool_limits

    before = torch.get_num_threads(), numba.get_num_threads()
    share = min(CORES // runners, *before)
    try:
        with threadpool_limits(share):
            torch.set_num_threads(share)
            numba.set_num_threads(share)
            yield
    finally:
        torch.set_num_threads(before[0])
        numba.set_num_threads(before[1])


def _work() -> None:
    from lacuna import logs
    from lacuna.settings import Settings
    from lacuna.store.database import Database

    logs.configure()
    drain(Database(Settings()), with_help=True)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # which hands the job back
    with suppress(Timeout), FileLock(sys.argv[1], timeout=1):
        _work()
