"""Lacuna's next-item quality and training time, beside implicit's ALS, EASE and RecTools' SASRec.

    python -m benchmarks.peers FOLDER [--split last|time] [--users N] [--python PEERS_PYTHON]

FOLDER holds items.csv and a dated feedback.csv. SASRec is given five times Lacuna's training time. ALS and
EASE get the best of three settings on the test data. RecTools needs an older NumPy than Lacuna, so the peers
run in an environment of their own: `pip install rectools pytorch-lightning`.

With OMP_NUM_THREADS=1, times are CPU-seconds, which other work on the machine hardly disturbs.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.load import lacuna
from lacuna.cores import CORES
from lacuna.models.recommender.data import Interactions
from lacuna.models.recommender.model import Recommender
from lacuna.settings import Settings
from lacuna.store.database import Database
from lacuna.store.interactions import load_interactions
from lacuna_workers.evaluation import splits
from lacuna_workers.evaluation.metrics import Lists, mean_of, model_lists
from lacuna_workers.evaluation.splits import Split
from lacuna_workers.training.recommender.train import RecommenderConfig, train

SCORED_USERS, SASREC_TIMES = 10_000, 5
CLOCK = "process_time" if CORES == 1 else "perf_counter"


def likes_in(folder: Path, home: Path, users: int | None) -> Interactions:
    for entity in ("items", "feedback"):
        lacuna(home, "import", entity, (folder / f"{entity}.csv").absolute())
    data = load_interactions(Database(Settings(home=home)))
    chosen = np.random.default_rng(0).permutation(len(data.users))[:users]
    return data.only((data.log.strengths > 0) & np.isin(data.log.users, chosen))


def show(name: str, lists: Lists, seconds: float) -> None:
    ndcg = mean_of(lists.ndcg(10))
    interval = f"({ndcg.low:.4f}–{ndcg.high:.4f})"
    print(f"{name:28}{ndcg.mean:8.4f} {interval}{lists.recall(10).mean():11.4f}{seconds:9.1f}", flush=True)


def run_peers(python: str, split: Split, home: Path, budget: float) -> dict[str, list[dict]]:
    log = split.train.log
    # A user's events are in order, and their places keep it where times are equal.
    events = {"user_id": log.users, "item_id": log.items, "datetime": np.arange(log.size), "weight": 1.0}
    pl.DataFrame(events).write_csv(home / "events.csv")
    job = {"users": split.users.tolist(), "seconds": budget, "clock": CLOCK, "threads": CORES}
    (home / "job.json").write_text(json.dumps(job))
    subprocess.run([python, Path(__file__).with_name("peers_rectools.py"), home], check=True)
    return json.loads((home / "lists.json").read_text())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--split", choices=["last", "time"], default="last", help="what is held out")
    parser.add_argument("--users", type=int, help="a random sample of so many")
    parser.add_argument("--python", default=sys.executable, help="one that has RecTools")
    options, clock = parser.parse_args(), getattr(time, CLOCK)
    with tempfile.TemporaryDirectory() as folder:
        data = likes_in(options.folder, Path(folder), options.users)
        if options.split == "last":
            split = Split.hiding(data, np.diff(data.log.users, append=-1) != 0)
        else:
            split = splits.by_time(data, splits.moment_after(data, 0.9))
        split, began = split.at_most(SCORED_USERS), clock()
        model = Recommender(train(split.train, RecommenderConfig()))
        seconds = clock() - began
        print(f"{len(split.users):,} users scored".ljust(28) + " nDCG@10 (95% interval)   recall@10  seconds")
        show("Lacuna", model_lists(model, split, 10), seconds)
        for runs in run_peers(options.python, split, Path(folder), SASREC_TIMES * seconds).values():
            scored = [(Lists.of(map(np.int32, run["lists"]), split, 10), run) for run in runs]
            lists, run = max(scored, key=lambda pair: pair[0].ndcg(10).mean())
            show(run["name"], lists, run["seconds"])


if __name__ == "__main__":
    main()
