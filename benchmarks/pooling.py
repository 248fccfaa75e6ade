"""The CRAE paper's Table 1: recall@300 on its P = 1 split of CiteULike, for each shape of beta-pooling.

    python -m benchmarks.pooling --data DIR [--epochs N]
"""

import argparse
from pathlib import Path

import numpy as np
from scipy.sparse import csr_array

from app.models import als
from app.models.crae.config import NetworkConfig
from app.models.data import Catalogue, Interactions
from app.models.vocabulary import Vocabulary
from workers.training.monitor import Monitor
from workers.training.paper import PaperConfig, PaperModel, train_paper

SHAPES = [(31112, 40000), (311, 400), (1, 10), (1, 1), (0.4, 0.4), (10, 1), (400, 311), (40000, 31112)]
M = 300


def libraries(path: Path, items: int) -> csr_array:
    rows = [list(map(int, line.split()[1:])) for line in path.read_text().splitlines()]
    columns, starts = np.concatenate(rows), np.cumsum([0, *map(len, rows)])
    arrays = np.ones(len(columns), np.float32), columns.astype(np.int32), starts.astype(np.int32)
    return csr_array(arrays, (len(rows), items))


def recall(model: PaperModel, train: csr_array, everything: csr_array) -> float:
    config = model.config
    users = als.solve(config.alpha * train, model.factors, config.user_ridge, background=config.beta)
    shares = []
    for block in np.array_split(np.arange(len(users)), 20):
        scores = users[block] @ model.factors.T
        scores[train[block].nonzero()] = -np.inf
        wanted = (everything[block] - train[block]).toarray() > 0
        found = np.take_along_axis(wanted, np.argpartition(-scores, M, axis=1)[:, :M], axis=1)
        shares.append(found.sum(axis=1) / wanted.sum(axis=1))
    return float(np.concatenate(shares).mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--epochs", type=int, default=5)
    args = parser.parse_args()
    folder = args.data / "citeulike-a"
    titles = (folder / "titles.txt").read_text("utf-8").rstrip("\n").split("\n")
    train, everything = (libraries(folder / name, len(titles)) for name in ("cf-train-1-users.dat", "users.dat"))
    users, items = (Vocabulary.of(map(str, range(size))) for size in train.shape)
    data = Interactions(users, items, Catalogue(titles, [""] * len(titles), [()] * len(titles)), train)
    networks = [
        NetworkConfig(),
        *(NetworkConfig(pooling=shape) for shape in SHAPES),
        NetworkConfig(pooling=(1, 1), learn_pooling=True),
    ]
    for network in networks:
        model = train_paper(data, PaperConfig(network=network, epochs=args.epochs), monitor=Monitor())
        name = str(network.pooling or "last encoder state")
        if network.learn_pooling:
            name += " learned to ({:.2f}, {:.2f})".format(*np.exp(model.network.arrays["pool.log_shape"]))
        print(f"{name:36} recall@{M} {recall(model, train, everything):.4f}", flush=True)


if __name__ == "__main__":
    main()
