"""The default imputer's time, peak memory and error on generated, dated ratings (Linux only)."""

import argparse
import multiprocessing
import resource
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.imputer import timed
from benchmarks.load import lacuna
from benchmarks.shapes import Shape, popular_items
from lacuna.models.imputer.model import Imputer, products
from lacuna.settings import Settings
from lacuna.store import versions
from lacuna.store.database import Database
from lacuna_workers.training.imputer.scores import coverage, rmse

FULL = Shape(400_000, 10_000, 15_000_000)
TASTES, SITTING, TESTED = 12, 8, 50_000


def generate(shape: Shape, home: Path) -> str:
    """Whole stars, from two biases, tastes of falling strength, each sitting's mood and noise."""
    rng, count = np.random.default_rng(0), shape.rows + TESTED
    activity = rng.lognormal(0, 1, shape.users)
    pairs = pl.Series(dtype=pl.Int64)
    while len(pairs) < count:
        users = np.arange(shape.users).repeat(rng.multinomial(count // 3, activity / activity.sum()))
        pairs = pairs.append(pl.Series(users * shape.items + popular_items(shape, len(users), rng))).unique()
    users, items = np.int32(np.divmod(pairs.sort().sample(count, seed=0).sort().to_numpy(), shape.items))

    left, right = (rng.standard_normal((n, TASTES), np.float32) for n in shape[:2])
    expected = 3.5 + rng.normal(0, 0.4, shape.users)[users] + rng.normal(0, 0.4, shape.items)[items]
    expected += products(left * np.float32(0.3 / np.arange(1, TASTES + 1) ** 0.5), right, users, items)
    sittings = users + shape.users * rng.integers(np.bincount(users)[users] // SITTING + 1).clip(max=9)
    noise = rng.normal(0, 0.25, 10 * shape.users)[sittings] + rng.normal(0, 0.7, count)
    began = rng.integers(1_600_000_000, 1_700_000_000, 10 * shape.users)
    rows = pl.DataFrame(
        {
            "user_id": users,
            "item_id": items,
            "rating": (expected + noise).round().clip(1, 5),
            "timestamp": began[sittings] + rng.integers(300, size=count),
        }
    )
    tested = np.zeros(count, bool)
    tested[rng.choice(count, TESTED, replace=False)] = True
    rows.filter(~tested).write_csv(home / "feedback.csv")
    rows.filter(tested).write_parquet(home / "test.parquet")
    return (
        f"RMSE {rmse(expected[tested].clip(1, 5), rows['rating'].to_numpy()[tested]):.4f} by the true tastes"
    )


def importing(shape: Shape, home: Path) -> str:
    lacuna(home, "import", "feedback", home / "feedback.csv")
    return ""


def train(shape: Shape, home: Path) -> str:
    lacuna(home, "train", "imputer")
    db, test = Database(Settings(home=home, database_url=None)), pl.read_parquet(home / "test.parquet")
    with db.read() as connection:
        version = versions.active(connection, "imputer")
    model, truth = Imputer(versions.load(db, version)), test["rating"].to_numpy()
    rating, low, high = model.predict(
        model.users.numbers(map(str, test["user_id"])), model.items.numbers(map(str, test["item_id"]))
    )
    return (
        f"RMSE {rmse(rating, truth):.4f} (biases {version.summary.baseline['rmse']:.4f}), "
        f"coverage {coverage(low, high, truth):.1%}, version {version.size / 1e6:,.0f} MB"
    )


def measured(stage: Callable[[Shape, Path], str], shape: Shape, home: Path) -> str:
    """Call this in a new process. The peak is that of the largest process, mapped files included."""
    notes, before = [], time.process_time()
    wall, cpu = timed(lambda: notes.append(stage(shape, home)))
    cpu += time.process_time() - before
    peak = max(resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return f"{stage.__name__:10}{wall:7.1f} s {cpu:7.1f} CPU-s {peak * 1024 / 1e9:5.2f} GB   {notes[0]}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fraction", type=float, default=1, help="of the users, the items and the ratings")
    shape = FULL.times(parser.parse_args().fraction)
    print(f"{shape.users:,} users × {shape.items:,} items, {shape.rows:,} ratings", flush=True)
    with tempfile.TemporaryDirectory() as home:
        for stage in (generate, importing, train):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                print(pool.submit(measured, stage, shape, Path(home)).result(), flush=True)


if __name__ == "__main__":
    main()
