"""myFM's Bayesian factorisation machine with implicit features on both sides, as in its MovieLens examples.

It needs an old setuptools, so `benchmarks.imputer` runs this file under another Python:
python imputer_myfm.py FEEDBACK.csv PAIRS.csv ANSWER.csv RANK
"""

import sys

import numpy as np
from myfm import MyFMRegressor, RelationBlock
from scipy.sparse import csr_matrix, eye, hstack

SWEEPS = 200


def main() -> None:
    training, pairs = (np.loadtxt(path, int, delimiter=",", skiprows=1) for path in sys.argv[1:3])
    users, items = np.vstack([training[:, :2], pairs]).max(0) + 1
    rated = csr_matrix((np.ones(len(training)), tuple(training.T[:2])), (users, items))
    sides = [
        hstack([eye(own.shape[0]), own.multiply(1 / np.sqrt(np.maximum(own.sum(1), 1)))], format="csr")
        for own in (rated, rated.T.tocsr())
    ]

    def blocks(rows: np.ndarray) -> list[RelationBlock]:
        return [RelationBlock(rows[:, side].tolist(), sides[side]) for side in (0, 1)]

    model = MyFMRegressor(rank=int(sys.argv[4]))
    model.fit(
        None, training[:, 2], blocks(training), n_iter=SWEEPS, group_shapes=[users, items, items, users]
    )
    np.savetxt(sys.argv[3], model.predict(None, blocks(pairs)).clip(1, 5), header="rating", comments="")


if __name__ == "__main__":
    main()
