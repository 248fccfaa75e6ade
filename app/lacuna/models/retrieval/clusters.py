"""Rows put into cells by their direction: spherical k-means."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from lacuna.models.arrays import Floats, Numbers, unit_rows
from lacuna.models.blocks import in_blocks

LARGE = 50_000  # rows, from which an index has cells
CELLS = 2  # times the square root of the rows
SAMPLE, ROUNDS = 40, 6  # rows of each cell, and how often the centres move


def cluster(rows: NDArray[np.floating], known: Numbers | None = None) -> Numbers:
    """Each row's cell. The first rows keep the cells that are `known` for them, and the rest join those."""
    if known is not None:
        centres = unit_rows(sums(rows[: len(known)], known))
        return np.append(known, _nearest(rows[len(known) :], centres))
    count, rng = int(CELLS * len(rows) ** 0.5), np.random.default_rng(0)
    sample = unit_rows(rows[rng.permutation(len(rows))[: SAMPLE * count]].astype(np.float32))
    centres = sample[:count]
    for _ in range(ROUNDS):
        centres = unit_rows(sums(sample, _nearest(sample, centres)))
    return _nearest(rows, centres)


def sums(rows: NDArray[np.floating], cells: Numbers, weights: Floats | None = None) -> Floats:
    """(cells, K): the sum of each cell's rows."""
    weights = np.ones(len(cells), np.float32) if weights is None else weights
    members = csr_array((weights, (cells, np.arange(len(cells)))))
    found: Floats = members @ rows.astype(np.float32, copy=False)
    return found


def _nearest(rows: NDArray[np.floating], centres: Floats) -> Numbers:
    def search(block: slice) -> NDArray[np.intp]:
        best: NDArray[np.intp] = (rows[block].astype(np.float32) @ centres.T).argmax(axis=1)
        return best

    return np.concatenate(
        [np.empty(0, np.int32), *in_blocks(search, len(rows), len(centres))], dtype=np.int32
    )
