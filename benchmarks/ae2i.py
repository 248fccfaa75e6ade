"""An Ae²I epoch on MovieLens-1M: the fused step against plain float32 PyTorch on dense batches.

Both start from the same weights and take the same batches, so their losses must agree.
"""

import argparse
from copy import deepcopy
from pathlib import Path
from statistics import fmean, median
from time import perf_counter

import numpy as np
import torch

from benchmarks import imputer_data
from lacuna_workers.training.device import using
from lacuna_workers.training.imputer import plan
from lacuna_workers.training.imputer.autoencoders import DoubleAutoencoder
from lacuna_workers.training.imputer.fused import FusedStep
from lacuna_workers.training.imputer.steps import DenseStep

EPOCHS = 3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--preset", default="paper")
    options = parser.parse_args()
    ratings = imputer_data.ratings(imputer_data.split(options.data, "ml-1m")[0])
    planned, values = plan(ratings, options.preset, seed=0), ratings.values
    values.data[:] = (values.data - planned.mean) / planned.deviation
    model = DoubleAutoencoder(values, values, planned.network, seed=[0])

    seconds = []
    for kind in DenseStep, FusedStep:
        step = kind(list(deepcopy(model.branches)), planned.network.stages[0])
        rng, epochs = np.random.default_rng(0), []
        for _ in range(EPOCHS):
            began = perf_counter()
            loss = fmean(float(step(batches)) for batches in model.batches(rng))
            epochs.append(perf_counter() - began)
        seconds.append(median(epochs))
        print(f"{kind.__name__}  {seconds[-1]:.2f} s an epoch   loss {loss:.4f}")
    print(f"{seconds[0] / seconds[1]:.1f}× as fast, on {torch.get_num_threads()} thread(s)")


if __name__ == "__main__":
    with using("cpu"):
        main()
