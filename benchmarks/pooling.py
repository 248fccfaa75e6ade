"""The CRAE paper's Table 1: recall@300 on CiteULike with one like a user, for each shape of beta-pooling.

python -m benchmarks.pooling --data DIR [--epochs N] [--seed N]
"""

import argparse
from pathlib import Path

import numpy as np

from app.models.crae.config import NetworkConfig
from app.models.recommender import Recommender
from benchmarks.datasets import citeulike
from workers.training.metrics import model_lists
from workers.training.paper import PaperConfig
from workers.training.recommender import RecommenderConfig, train
from workers.training.splits import Split

SHAPES = [(31112, 40000), (311, 400), (1, 10), (1, 1), (0.4, 0.4), (10, 1), (400, 311), (40000, 31112)]
M = 300


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    everything, kept = citeulike(args.data), citeulike(args.data, "cf-train-1-users.dat")
    split = Split.hiding(everything, kept.strengths[everything.strengths.nonzero()] == 0)
    networks = [
        NetworkConfig(),
        *(NetworkConfig(pooling=shape) for shape in SHAPES),
        NetworkConfig(pooling=(1, 1), learn_pooling=True),
    ]
    for network in networks:
        config = RecommenderConfig(preset="paper", paper=PaperConfig(network=network, epochs=args.epochs))
        model = train(split.train, config, seed=args.seed)
        name = str(network.pooling or "last encoder state")
        if network.learn_pooling:
            name += " learned to ({:.2f}, {:.2f})".format(*np.exp(model.arrays["crae/pool.log_shape"]))
        recall = model_lists(Recommender(model), split, M).recall(M).mean()
        print(f"{name:36} recall@{M} {recall:.4f}", flush=True)


if __name__ == "__main__":
    main()
