"""Lists on CiteULike-a that are counted and in an experiment, beside the same lists that are neither.

python -m benchmarks.measuring DATA [--home TRAINED]
"""

import argparse
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks import datasets
from benchmarks.load import KEY, Call, environment, serving, serving_lacuna, wrk
from lacuna_client import Client

UNCOUNTED = """
from lacuna.cli.main import main
from lacuna.measuring.meter import Meter

Meter.record = lambda *_: ""
main()
"""
HALVES = {"a": {"share": 0.5}, "b": {"share": 0.5}}  # alike, so that the two servers rank alike


def compare(name: str, counted: str, plain: str, calls: list[Call], rounds: int) -> None:
    """The two servers take turns. A round is long enough to include the writing of the counts."""
    runs = [[wrk(url, calls, seconds=3).per_second for url in (counted, plain)] for _ in range(rounds)]
    mine, its = map(statistics.median, zip(*runs, strict=True))
    print(f"{name:16}{mine:8,.0f}/s   | without {its:8,.0f}/s   | {mine / its:.0%} of its rate", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--home", type=Path, help="keep the trained store here, or take it from here")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    data, rng = datasets.citeulike(options.data), np.random.default_rng(0)
    calls = [
        Call("GET", f"/users/{user}/recommendations?scenario=home") for user in rng.permutation([*data.users])
    ]
    news = [{"user_id": id_, "item_id": data.items[rng.integers(len(data.items))]} for id_ in data.users]

    with tempfile.TemporaryDirectory() as folder:
        if not (trained := options.home or Path(folder, "trained")).exists():
            datasets.train(data, trained)
        homes = [shutil.copytree(trained, Path(folder, name)) for name in ("counted", "plain")]
        with (
            serving_lacuna(homes[0]) as (counted, _),
            serving([sys.executable, "-c", UNCOUNTED, "serve"], environment(homes[1])) as (plain, _),
        ):
            shops = [Client(url, KEY, trust_env=False) for url in (counted, plain)]
            for shop in shops:
                shop.put_scenario("home", m=10)
            shops[0].put_experiment("halves", scenario="home", variants=HALVES)
            compare("stored lists", counted, plain, calls, options.rounds)
            for shop in shops:
                shop.add_feedback(news)
            compare("scored afresh", counted, plain, calls, options.rounds)


if __name__ == "__main__":
    main()
