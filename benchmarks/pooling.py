"""The CRAE paper's Table 1: recall@300 on CiteULike with one like a user, by the shape of beta-pooling.

python -m benchmarks.pooling DATA [--epochs N] [--seed N] [--rows NAME...]
"""

import argparse
from pathlib import Path

import numpy as np

from benchmarks.datasets import citeulike
from lacuna.models.recommender.model import Recommender
from lacuna_workers.evaluation.metrics import model_lists
from lacuna_workers.evaluation.splits import Split
from lacuna_workers.training.recommender.paper import PaperConfig
from lacuna_workers.training.recommender.train import RecommenderConfig, train

SHAPES = [(31112, 40000), (311, 400), (1, 10), (1, 1), (0.4, 0.4), (10, 1), (400, 311), (40000, 31112)]
ROWS: dict[str, dict[str, object]] = {
    "last-state": {},
    **{f"{a},{b}": {"network": {"pooling": (a, b)}} for a, b in SHAPES},
    "learned": {"network": {"pooling": (1, 1), "learn_pooling": True}},
    "robust": {"network": {"noise_precision": 10, "candidate": "sigmoid"}},
    "no-anchor": {"anchor": 0},
    "no-network": {"epochs": 0},
}
M = 300


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--rows", nargs="+", choices=ROWS)
    args = parser.parse_args()
    everything, kept = citeulike(args.data), citeulike(args.data, "cf-train-1-users.dat")
    split = Split.hiding(everything, kept.strengths[everything.log.users, everything.log.items] == 0)
    for name in args.rows or ROWS:
        paper = PaperConfig.model_validate({"epochs": args.epochs} | ROWS[name])
        model = train(split.train, RecommenderConfig(preset="paper", paper=paper), seed=args.seed)
        recall = model_lists(Recommender(model), split, M).recall(M).mean()
        shape = np.exp(model.arrays["crae/pool.log_shape"]) if paper.network.learn_pooling else ""
        print(f"{name:16} recall@{M} {recall:.4f}", shape, flush=True)


if __name__ == "__main__":
    main()
