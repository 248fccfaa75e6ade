"""Time and peak memory on large generated catalogues, with default settings and SQLite (Linux only).

    python -m benchmarks.scale DATA FOLDER [--fraction 0.1] [--shape NAME] [--stages import train ...]

DATA holds citeulike-a/, whose words make the titles and whose latency is the reference.
The stores stay in FOLDER, so that the stages can be run one at a time. They take about 3 GB.
"""

import argparse
import multiprocessing
import re
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import httpx
import numpy as np

from benchmarks import datasets
from benchmarks.load import HEADERS, Call, Load, environment, lacuna, serving_lacuna, wrk
from benchmarks.shapes import SHAPES, Shape, generate, popular_items
from lacuna.settings import Settings
from lacuna.store import jobs, versions
from lacuna.store.database import Database

HISTORY = 30  # items in each request that is scored afresh
REQUESTS = 2_000


@dataclass(frozen=True)
class Case:
    shape: Shape
    home: Path
    data: Path

    def database(self) -> Database:
        return Database(Settings(home=self.home, database_url=None, redis_url=None))


def make_files(case: Case) -> None:
    case.home.mkdir(parents=True)
    generate(case.shape, datasets.citeulike(case.data).catalogue.titles, case.home)


def import_files(case: Case) -> None:
    for entity in ("items", "feedback"):
        lacuna(case.home, "import", entity, case.home / f"{entity}.csv")


def train(case: Case) -> str:
    """The runner that `lacuna train` starts, but as a child of ours, so that its use of memory is known."""
    db = case.database()
    with db.write() as connection:
        job = jobs.submit(connection, "recommender", {"preset": "default"})
    runner = [sys.executable, "-m", "lacuna_workers.local", case.home / "runner-0.lock"]
    subprocess.run(runner, env=environment(case.home), check=True, stderr=subprocess.DEVNULL)
    with db.read() as connection:
        if not (version := versions.active(connection, "recommender")):
            raise SystemExit(jobs.get(connection, job.id).error)
    ours, popular = (scores["ndcg@10"] for scores in (version.summary.metrics, version.summary.baseline))
    return f"version {version.size / 1e6:,.0f} MB, nDCG@10 {ours:.3f} (popularity {popular:.3f})"


def serve(case: Case) -> str:
    """A first start, which builds the snapshot, and some requests."""
    (snapshot := case.home / "snapshot.safetensors").unlink(missing_ok=True)
    with serving_lacuna(case.home) as (url, _):
        _exercise(url, case.shape)
    return f"snapshot {snapshot.stat().st_size / 1e6:,.0f} MB"


def second_process(case: Case) -> str:
    """The memory that it shares with no other process, beyond the same of an idle one on an empty store."""

    def private_mb(home: Path, work: Callable[[str], object]) -> float:
        with serving_lacuna(home) as (first, _), serving_lacuna(home) as (second, process):
            work(first)
            work(second)
            counts = Path(f"/proc/{process.pid}/smaps_rollup").read_text()
        return sum(map(int, re.findall(r"Private_(?:Clean|Dirty): +(\d+)", counts))) * 1024 / 1e6

    with tempfile.TemporaryDirectory() as empty:
        idle = private_mb(Path(empty), lambda url: None)
    added = private_mb(case.home, lambda url: _exercise(url, case.shape)) - idle
    with case.database().read() as connection:
        model = versions.active(connection, "recommender").size / 1e6
    return f"adds {added:.0f} MB to an idle {idle:.0f} MB: {added / model:.0%} of the version's size"


def latency(case: Case) -> str:
    """Beside CiteULike-a, in turns. Each figure is the median of its rounds."""
    reference = case.home.with_name("citeulike")
    data = datasets.citeulike(case.data)
    if not reference.exists():
        datasets.store(data, reference)
        lacuna(reference, "train", "recommender")
    calls = _fresh_calls(case.shape), _fresh_calls(Shape(*data.strengths.shape, data.strengths.nnz))
    with serving_lacuna(case.home) as (large, _), serving_lacuna(reference) as (small, _):
        sides = list(zip((large, small), calls, strict=True))
        _warming, *rounds = [[wrk(*side, seconds=2) for side in sides] for _ in range(6)]
    ours, theirs = (Load(*np.median(side, axis=0)) for side in zip(*rounds, strict=True))
    return f"{ours}   | CiteULike {theirs}   | {ours.p99_ms / theirs.p99_ms:.1f}× the p99"


def fold(case: Case) -> None:
    """One fold of the default imputer at its full size, with its schedule cut short: memory only."""
    from lacuna.store.datasets import load_ratings
    from lacuna_workers.training.imputer import plan, train_part
    from lacuna_workers.training.monitor import Monitor

    ratings = load_ratings(case.database())
    full = plan(ratings, "default", seed=0)
    filling = 2 * full.rank // full.factors.rank + 2  # sweeps, until their running sum is at its widest
    sweeps = {"burn_in": 0, "validation_sweeps": 1, "sweeps": filling}
    short = {
        "network": full.network.model_copy(update={"epochs": 1}),
        "factors": full.factors.model_copy(update=sweeps),
    }
    train_part(ratings, full.model_copy(update=short), 0, Monitor())


STAGES = {
    "generate": make_files,
    "import": import_files,
    "train": train,
    "serve": serve,
    "second": second_process,
    "latency": latency,
    "fold": fold,
}


def _fresh_calls(shape: Shape) -> list[Call]:
    histories = popular_items(shape, REQUESTS * HISTORY, np.random.default_rng(0)).reshape(REQUESTS, -1)
    return [Call("POST", "/recommendations", {"history": [f"i{n}" for n in row]}) for row in histories]


def _exercise(url: str, shape: Shape) -> None:
    users = np.random.default_rng(0).integers(shape.users, size=REQUESTS)
    stored = [Call("GET", f"/users/u{user}/recommendations") for user in users]
    with httpx.Client(base_url=url, headers=HEADERS, trust_env=False, timeout=600) as client:
        for method, path, body in stored + _fresh_calls(shape):
            client.request(method, path, json=body).raise_for_status()


def _measured(stage: str, case: Case) -> str:
    """Call this in a new process. The peak is that of the largest process, mapped files included."""
    start, before = time.perf_counter(), time.process_time()
    note = STAGES[stage](case)
    seconds = time.perf_counter() - start
    own, children = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    cpu = time.process_time() - before + children.ru_utime + children.ru_stime
    peak = max(own.ru_maxrss, children.ru_maxrss) * 1024 / 1e9
    return f"{seconds:7.1f} s {cpu:7.1f} CPU-s {peak:5.2f} GB   {note or ''}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--fraction", type=float, default=1, help="of the users, the items and the rows")
    parser.add_argument("--shape", choices=SHAPES)
    parser.add_argument("--stages", nargs="+", choices=STAGES, default=list(STAGES))
    options = parser.parse_args()

    for name in [options.shape] if options.shape else SHAPES:
        shape = SHAPES[name].times(options.fraction)
        case = Case(shape, options.folder.absolute() / f"{name}-{options.fraction:g}", options.data)
        print(f"{shape.users:,} users × {shape.items:,} items, {shape.rows:,} rows", flush=True)
        for stage in options.stages:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                print(f"  {stage:9}{pool.submit(_measured, stage, case).result()}", flush=True)


if __name__ == "__main__":
    main()
