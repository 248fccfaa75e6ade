"""The imputer's error, interval coverage and training time on MovieLens, through the command line."""

import argparse
import ctypes
import os
import subprocess
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import polars as pl

from benchmarks import imputer_data
from benchmarks.load import lacuna
from lacuna_workers.training.imputer.scores import coverage, errors

MYFM_RANKS = {"ml-100k": 10, "ml-1m": 32}
PR_SET_CHILD_SUBREAPER = 36


def timed(work: Callable[[], object]) -> tuple[float, float]:
    """Wall and CPU seconds. Linux lets this process adopt the detached job runners, so theirs count too."""
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1)
    before = os.times()
    work()
    with suppress(ChildProcessError):
        while True:
            os.wait()
    *_, user, system, wall = (now - then for now, then in zip(os.times(), before, strict=True))
    return wall, user + system


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("name", choices=imputer_data.NAMES)
    parser.add_argument("--preset", default="default")
    parser.add_argument("--seed", type=int, default=0, help="of ML-1M's split")
    parser.add_argument("--myfm", metavar="PYTHON", help="also run myFM, under this interpreter")
    parser.add_argument("--keep", type=Path, help="a new folder for the trained store and the answers")
    options = parser.parse_args()
    training, test = imputer_data.split(options.data, options.name, options.seed)
    truth = test["rating"].to_numpy()

    with tempfile.TemporaryDirectory() as scratch:
        home = options.keep or Path(scratch, "home")
        home.mkdir()
        feedback, pairs, answer, peers = (home / f"{n}.csv" for n in ("feedback", "pairs", "answer", "myfm"))
        training.write_csv(feedback)
        test.drop("rating").write_csv(pairs)

        def run(name: str, train: Callable[[], object], predict: Callable[[], pl.DataFrame]) -> float:
            (wall, cpu), made = timed(train), predict()
            figures = errors(made["rating"].to_numpy(), truth)
            if "low" in made:
                figures["coverage"] = coverage(made["low"].to_numpy(), made["high"].to_numpy(), truth)
            scores = "   ".join(f"{metric} {value:.4f}" for metric, value in figures.items())
            print(f"{name:7}{wall:7.1f} s {cpu:7.1f} CPU-s   {scores}", flush=True)
            return cpu

        def impute() -> pl.DataFrame:
            lacuna(home, "impute", "pairs", pairs, answer, "--intervals")
            return pl.read_csv(answer)

        lacuna(home, "import", "feedback", feedback)
        ours = run("Lacuna", lambda: lacuna(home, "train", "imputer", "--preset", options.preset), impute)
        if options.myfm:
            script, rank = Path(__file__).with_name("imputer_myfm.py"), str(MYFM_RANKS[options.name])
            command = [options.myfm, script, feedback, pairs, peers, rank]
            theirs = run("myFM", lambda: subprocess.run(command, check=True), lambda: pl.read_csv(peers))
            print(f"{ours / theirs:.2f}× myFM's CPU time")


if __name__ == "__main__":
    main()
