"""Check training on a GPU, and time it beside the same machine's CPUs.

First every test of a CUDA path runs. Then each device trains the default recommender from nothing, texts and
all, and is scored on the same hidden likes. The exit status is 1 if a test fails or the GPU's model is worse.
"""

import argparse
import subprocess
import sys
from collections import Counter
from pathlib import Path
from time import perf_counter

import numpy as np
import torch

from benchmarks import datasets
from lacuna.cores import CORES
from lacuna.models.recommender.data import Interactions
from lacuna.models.recommender.model import Recommender
from lacuna_client.types.evaluation import RecommenderTrial
from lacuna_workers.evaluation.metrics import model_lists
from lacuna_workers.evaluation.promotion import clearly_worse
from lacuna_workers.evaluation.ranking import MOST_USERS, split_for
from lacuna_workers.training.monitor import Monitor
from lacuna_workers.training.recommender.embeddings import has_gpu
from lacuna_workers.training.recommender.train import RecommenderConfig, train
from tests.training.synthetic import shopping

MARGIN = 0.01  # of the CPU's nDCG@10


class Stopwatch(Monitor):
    """Charges the time since the last report to the stage that it named."""

    def __init__(self) -> None:
        self.seconds, self._stage, self._since = Counter(), "start", perf_counter()

    def report(self, stage: str, fraction: float, **losses: float) -> None:
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        self.seconds[self._stage] += perf_counter() - self._since
        self._stage, self._since = stage, perf_counter()


def compare(data: Interactions, devices: tuple[str, str], config: RecommenderConfig) -> bool:
    """Print each stage's seconds on both devices. Returns whether the second's model is as good."""
    split, seconds, gains = split_for(data, RecommenderTrial(), seed=0)[0].at_most(MOST_USERS), [], []
    for device in devices:
        train(shopping(), config, device=torch.device(device))  # imports and compiles, off the clock
        model = train(split.train, config, monitor=(watch := Stopwatch()), device=torch.device(device))
        watch.report("end", 1)
        seconds.append({**watch.seconds, "all": watch.seconds.total()})
        gains.append(model_lists(Recommender(model), split, 10).ndcg(10))
    print(f"{'seconds':16}{devices[0]:>9}{devices[1]:>9}    ratio")
    for stage, slow in seconds[0].items():
        fast = seconds[1].get(stage, np.nan)
        print(f"{stage:16}{slow:9.1f}{fast:9.1f}{slow / fast:8.1f}×")
    loss = gains[0] - gains[1]
    error = loss.std() / np.sqrt(len(loss))
    print(
        f"{'nDCG@10':16}{gains[0].mean():9.4f}{gains[1].mean():9.4f}    standard error of the gap {error:.4f}"
    )
    return not clearly_worse(loss.mean(), MARGIN * gains[0].mean(), error)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sets", nargs="+", choices=datasets.SETS, default=["citeulike", "beauty"])
    options = parser.parse_args()
    if not has_gpu():
        raise SystemExit("This needs a GPU, PyTorch's CUDA build and onnxruntime-gpu.")
    passed = [not subprocess.call([sys.executable, "-m", "pytest", "-q", "-k", "cuda or gpu"])]
    for name in options.sets:
        print(f"\n{name}: {CORES} cores, {torch.cuda.get_device_name()}")
        passed.append(compare(datasets.SETS[name](options.data), ("cpu", "cuda"), RecommenderConfig()))
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
