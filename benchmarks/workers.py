"""An imputer's ensemble on MovieLens-100K, by two one-core Celery workers and by one (Linux only).

    python -m benchmarks.workers DATA [--preset paper]

It starts a Redis server of its own. Each time runs from the job's start to its publication.
"""

import argparse
import os
import statistics
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from benchmarks.load import LACUNA, environment, lacuna
from lacuna.engine import Engine, admin
from lacuna.settings import Settings
from lacuna.store import jobs
from lacuna.store.database import Database
from lacuna_client.types.admin import Retrain
from tests.servers import Redis

COLUMNS = "user_id,item_id,rating,timestamp"


@contextmanager
def worker(settings: Settings, core: int) -> Iterator[None]:
    variables = environment(settings.home, LACUNA_REDIS_URL=settings.redis_url)
    pin = partial(os.sched_setaffinity, 0, [core])
    silent = dict.fromkeys(("stdout", "stderr"), subprocess.DEVNULL)
    with subprocess.Popen([LACUNA, "worker"], env=variables, preexec_fn=pin, **silent) as process:
        try:
            yield
        finally:
            process.terminate()


def seconds(db: Database, preset: str, label: str) -> float:
    admin.train(Engine(db), Retrain(model="imputer", preset=preset))
    with db.read() as connection:
        (job,) = jobs.recent(connection, 1)
        folds = jobs.folds(connection, job.id)
    whole, *parts = ((part.finished_at - part.started_at).total_seconds() for part in (job, *folds))
    print(f"{label:12}{whole:6.1f} s; its folds took", *(f"{part:.1f}" for part in parts), flush=True)
    return whole


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--preset", choices=["default", "paper"], default="default")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    first, second, *_ = sorted(os.sched_getaffinity(0))

    with tempfile.TemporaryDirectory() as folder, Redis() as redis:
        settings = Settings(home=Path(folder), database_url=None, redis_url=redis.url)
        lacuna(settings.home, "import", "feedback", options.data / "ml-100k/u1.base", "--columns", COLUMNS)
        timed = partial(seconds, Database(settings), options.preset)
        with worker(settings, first):
            with worker(settings, second):
                timed("warming up")
                two = statistics.median(timed("two workers") for _ in range(options.rounds))
            one = statistics.median(timed("one worker") for _ in range(options.rounds))
    print(f"{one / two:.2f}× as fast")


if __name__ == "__main__":
    main()
