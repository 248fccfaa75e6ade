"""`als.alternate` for a GPU: the same conjugate gradients, on a block of rows at once."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from lacuna.models.arrays import Floats
from lacuna.models.recommender.als import TOLERANCE

BLOCK_FLOATS = 2**26  # in the factors gathered for one block


class _Block(NamedTuple):
    """Some rows of a confidence matrix, entry by entry."""

    span: slice
    rows: Tensor  # counted from the block's first
    columns: Tensor
    entries: Tensor  # (entries, 1)


def alternate(
    confidences: tuple[csr_array, csr_array],
    factors: tuple[Floats, Floats],
    ridges: tuple[float, float],
    prior: Floats,
    sweeps: int,
    steps: int = 3,
    device: str = "cuda",
) -> None:
    """Everything goes to the device once, and only the last factors come back."""
    users, items, pull = (torch.tensor(a, device=device) for a in (*factors, ridges[1] * prior))
    by_user, by_item = (_blocks(matrix, items.shape[1], device) for matrix in confidences)
    for _ in range(sweeps):
        _update(users, by_user, items, ridges[0], None, steps)
        _update(items, by_item, users, ridges[1], pull, steps)
    for side, found in zip(factors, (users, items), strict=True):
        side[:] = found.cpu().numpy()


def _blocks(confidence: csr_array, width: int, device: str) -> list[_Block]:
    count = confidence.shape[0]
    work = (confidence.indptr[:-1] + np.arange(count)) // (BLOCK_FLOATS // width)
    blocks = []
    for start, stop in pairwise([*np.flatnonzero(np.diff(work, prepend=-1)), count]):
        cells = confidence[start:stop].tocoo()
        parts = (torch.tensor(a, device=device) for a in (*cells.coords, cells.data[:, None]))
        blocks.append(_Block(slice(start, stop), *parts))
    return blocks


def _update(
    x: Tensor, blocks: list[_Block], fixed: Tensor, ridge: float, pull: Tensor | None, steps: int
) -> None:
    spectrum, basis = torch.linalg.eigh(fixed.T @ fixed)
    diagonal, turned = spectrum.clamp(min=0) + ridge, fixed @ basis
    for block in blocks:
        start = x[block.span] @ basis
        pulls = torch.zeros_like(start) if pull is None else pull[block.span] @ basis
        x[block.span] = _solve_rows(block, turned, diagonal, pulls, start, steps) @ basis.T


def _solve_rows(block: _Block, y: Tensor, diagonal: Tensor, pulls: Tensor, x: Tensor, steps: int) -> Tensor:
    rows, entries, gathered = block.rows, block.entries, y[block.columns]

    def times(vectors: Tensor) -> Tensor:
        gains = (entries.abs() - 1) * (vectors[rows] * gathered).sum(1, keepdim=True)
        return (diagonal * vectors).index_add(0, rows, gains * gathered)

    residual = times(x) - pulls.index_add(0, rows, entries.clamp(min=0) * gathered)
    direction = torch.zeros_like(x)
    last = (residual.square() / diagonal).sum(1, keepdim=True)
    enough = (float(TOLERANCE) * last).clamp(min=1e-24)
    for _ in range(steps):
        size = (residual.square() / diagonal).sum(1, keepdim=True)
        direction = torch.where(size > enough, size / last * direction - residual / diagonal, 0)
        image = times(direction)
        length = torch.where(size > enough, size / (direction * image).sum(1, keepdim=True), 0)
        x, residual, last = x + length * direction, residual + length * image, size
    return x
