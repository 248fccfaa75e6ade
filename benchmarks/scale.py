"""Time, peak memory, rate and recall on a generated shop of a million items, with SQLite (Linux only).

    python -m benchmarks.scale DATA FOLDER [--fraction 0.1] [--encoder none] [--stages import train ...]

DATA holds citeulike-a/, whose words make the titles. The stores stay in FOLDER, so that the stages can be run
one at a time. They take about 20 GB. `rate` needs the shop of `--fraction 0.017` to have been trained.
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
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import urlencode

import httpx
import numpy as np

from benchmarks import datasets
from benchmarks.load import HEADERS, Call, Load, environment, lacuna, serving_lacuna, wrk
from benchmarks.shapes import MILLION, Shape, generate, popular_items
from lacuna.engine import Engine, lists
from lacuna.settings import Settings
from lacuna.store import jobs, versions
from lacuna.store.database import Database
from lacuna_client.types.lists import (
    AudienceQuery,
    LeaningQuery,
    ListQuery,
    RecommendQuery,
    SearchQuery,
    UsersQuery,
)

REFERENCE = 0.017  # the fraction whose rate the others are held to
SHARES = 1, 0.1, 0.01, 0.001  # of the items, that a filter passes
REQUESTS, TRIALS = 5_000, 200


@dataclass(frozen=True)
class Case:
    fraction: float
    folder: Path
    data: Path
    variables: dict[str, str]

    @property
    def shape(self) -> Shape:
        return MILLION.times(self.fraction)

    @property
    def home(self) -> Path:
        return self.folder / f"shop-{self.fraction:g}"

    def database(self) -> Database:
        return Database(Settings(home=self.home, database_url=None, redis_url=None))


def make_files(case: Case) -> None:
    case.home.mkdir(parents=True)
    generate(case.shape, datasets.citeulike(case.data).catalogue.titles, case.home)


def import_files(case: Case) -> None:
    lacuna(case.home, "import", "items", case.home / "items.csv", "--attributes", "all")
    lacuna(case.home, "import", "feedback", case.home / "feedback.csv")


def train(case: Case) -> str:
    """The runner that `lacuna train` starts, but as a child of ours, so that its use of memory is known."""
    db = case.database()
    with db.write() as connection:
        job = jobs.submit(connection, "recommender", {"preset": "default"})
    runner = [sys.executable, "-m", "lacuna_workers.local", case.home / "runner-0.lock"]
    subprocess.run(runner, env=environment(case.home, **case.variables), check=True)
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
    return f"adds {added:.0f} MB to an idle {idle:.0f} MB"


def rate(case: Case) -> str:
    """Lists scored afresh, in turns with those of the small shop. The median of five rounds."""
    reference, lines = replace(case, fraction=REFERENCE), [""]
    with serving_lacuna(case.home) as (large, _), serving_lacuna(reference.home) as (small, _):
        for share in SHARES:
            sides = [(large, _lists(case.shape, share)), (small, _lists(reference.shape, share))]
            _warming, *rounds = [[wrk(*side, seconds=2) for side in sides] for _ in range(6)]
            ours, theirs = (Load(*np.median(side, axis=0)) for side in zip(*rounds, strict=True))
            ratio = ours.per_second / theirs.per_second
            lines.append(f"{share:8.1%} pass: {ours}   | small {theirs}   | {ratio:.0%} of its rate")
    return "\n".join(lines)


def recall(case: Case) -> str:
    """The share of each list's best ten that is the same when every index is scanned exactly."""
    engine, rng = Engine(case.database()), np.random.default_rng(1)
    state = engine.live.state
    users = [state.users.ids[user] for user in rng.choice(state.users.placed.numbers, TRIALS).tolist()]
    items = popular_items(case.shape, TRIALS, rng).tolist()
    titles = [state.items.titles[state.items.find(f"i{n}")].split() for n in items]
    searches = [
        " ".join(title[:3]) for title in titles if state.recommender.embed([" ".join(title[:3])]).any()
    ]
    asks = {}
    for share in SHARES:
        rule = _filter(share)
        asks |= {
            ("personal", share): [(lists.recommend_to_user, user, ListQuery(**rule)) for user in users],
            ("first stage", share): [
                (lists.recommend, RecommendQuery(user_id=user, text=text, **rule))
                for user, text in zip(users, searches, strict=False)
            ],
            ("similar", share): [(lists.similar_items, f"i{n}", LeaningQuery(**rule)) for n in items],
            ("search", share): [(lists.search, SearchQuery(q=text, **rule)) for text in searches],
        }
    asks["similar users", 1] = [(lists.similar_users, user, UsersQuery()) for user in users]
    asks["audience", 1] = [(lists.audience, f"i{n}", AudienceQuery()) for n in items[: TRIALS // 5]]

    def answers(calls: list[tuple]) -> tuple[set[tuple[int, str]], float]:
        start, found = time.thread_time(), [ask(engine, *arguments) for ask, *arguments in calls]
        milliseconds = 1e3 * (time.thread_time() - start) / len(calls)
        entries = (
            (at, entry) for at, it in enumerate(found) for entry in it.get("items") or it.get("users", ())
        )
        return {(at, entry.get("item_id") or entry["user_id"]) for at, entry in entries}, milliseconds

    indexed = {name: (answers(calls), answers(calls))[1] for name, calls in asks.items()}
    for owner, name in [
        (state.vectors, "by_factors"),
        (state.vectors, "by_embedding"),
        (state.users, "by_vector"),
    ]:
        setattr(owner, name, replace(getattr(owner, name), cells=None))
    lines = [""]
    for (name, share), (ours, ms) in sorted(indexed.items()):
        exact, exact_ms = answers(asks[name, share])
        found = len(ours & exact) / len(exact)
        lines.append(
            f"{name:>16}{share:8.1%} pass: recall {found:.3f}, {ms:6.2f} ms, {exact_ms / ms:5.1f}× the scan"
        )
    return "\n".join(lines)


STAGES = {
    "generate": make_files,
    "import": import_files,
    "train": train,
    "serve": serve,
    "second": second_process,
    "rate": rate,
    "recall": recall,
}


def _filter(share: float) -> dict[str, str]:
    return {"filter": f"lot < {share}"} if share < 1 else {}


def _lists(shape: Shape, share: float = 1) -> list[Call]:
    users = np.random.default_rng(0).integers(shape.users, size=REQUESTS)
    return [Call("GET", f"/users/u{user}/recommendations?{urlencode(_filter(share))}") for user in users]


def _exercise(url: str, shape: Shape) -> None:
    with httpx.Client(base_url=url, headers=HEADERS, trust_env=False, timeout=600) as client:
        for call in _lists(shape):
            client.get(call.path).raise_for_status()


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
    parser.add_argument("--fraction", type=float, default=1, help="of the users, the items and the events")
    parser.add_argument("--encoder", help="as LACUNA_ENCODER")
    parser.add_argument("--stages", nargs="+", choices=STAGES, default=list(STAGES))
    options = parser.parse_args()

    variables = {"LACUNA_ENCODER": options.encoder} if options.encoder else {}
    case = Case(options.fraction, options.folder.absolute(), options.data, variables)
    print("{:,} users × {:,} items, {:,} events".format(*case.shape), flush=True)
    for stage in options.stages:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            print(f"  {stage:9}{pool.submit(_measured, stage, case).result()}", flush=True)


if __name__ == "__main__":
    main()
