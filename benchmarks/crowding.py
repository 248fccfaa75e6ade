"""A first training of the recommender alone, beside one busy process, and beside a server under load.

    python -m benchmarks.crowding [--spinning]

It trains on the demo's bookshop. `--spinning` lets idle threads spin, as torch and OpenBLAS do by themselves.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path
from typing import NamedTuple

from benchmarks.load import Call, environment, lacuna, serving_lacuna, wrk
from lacuna.demo.books import bookshop
from lacuna.files.writing import write
from lacuna.settings import Settings
from lacuna.store import jobs
from lacuna.store.database import Database

SPINNING = {"GOMP_SPINCOUNT": "300000", "OPENBLAS_THREAD_TIMEOUT": "26"}


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float


def train(home: Path, variables: dict[str, str]) -> Cost:
    """In a runner of its own, so that its CPU time is known."""
    with closing(Database(Settings(home=home))) as db:
        with db.write() as connection:
            job = jobs.submit(connection, "recommender", {"preset": "default"})
        command = [sys.executable, "-m", "lacuna_workers.local", home / "runner.lock"]
        env, start = environment(home, LACUNA_ENCODER="none", **variables), time.perf_counter()
        *_, usage = os.wait4(subprocess.Popen(command, env=env, stderr=subprocess.DEVNULL).pid, 0)
        seconds = time.perf_counter() - start
        with db.read() as connection:
            if (job := jobs.get(connection, job.id)).state != "succeeded":
                raise SystemExit(job.error)
    return Cost(seconds, usage.ru_utime + usage.ru_stime)


@contextmanager
def busy_process() -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as process:
        try:
            yield
        finally:
            process.kill()


@contextmanager
def loaded_server(home: Path) -> Iterator[None]:
    calls = [Call("POST", "/recommendations", {"history": [f"book-{n}", f"book-{n + 7}"]}) for n in range(99)]
    stop = threading.Event()

    def load(url: str) -> None:
        while not stop.is_set():
            wrk(url, calls, seconds=2)

    with serving_lacuna(home) as (url, _), ThreadPoolExecutor(1) as pool:
        loading = pool.submit(load, url)
        try:
            yield
        finally:
            stop.set()
        loading.result()  # had the load failed, the training would have run alone


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--spinning", action="store_true")
    variables = SPINNING if parser.parse_args().spinning else {}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for entity, frame in zip(("items", "feedback"), bookshop(), strict=True):
            write(folder / "rows.parquet", [frame])
            lacuna(folder / "untrained", "import", entity, folder / "rows.parquet")
        train(served := shutil.copytree(folder / "untrained", folder / "served"), {})  # it also compiles

        neighbours = {
            "alone": nullcontext(),
            "beside a busy process": busy_process(),
            "beside a server under load": loaded_server(served),
        }
        alone = None
        for label, neighbour in neighbours.items():
            with neighbour:
                cost = train(shutil.copytree(folder / "untrained", folder / label), variables)
            alone = alone or cost
            print(
                f"{label:28}{cost.seconds:6.1f} s ({cost.seconds / alone.seconds:.2f}×)"
                f"{cost.cpu_seconds:8.1f} CPU-s ({cost.cpu_seconds / alone.cpu_seconds:.2f}×);"
                f" its seconds are {cost.seconds / alone.cpu_seconds:.2f}× its CPU-seconds alone"
            )


if __name__ == "__main__":
    main()
