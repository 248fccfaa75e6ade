"""The least-squares updates of `als`, for tensors.

The CPU runs `als`'s own kernels, a row at a time. Any other device runs the same conjugate gradients on a
block of rows at once.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from lacuna.models.arrays import Floats
from lacuna.models.recommender import als, model
from lacuna_workers.training.device import pick_device, to_device, to_unit_rows

BLOCK_FLOATS = 2**26  # in the factors gathered for one block
STEPS = 3


class _Block(NamedTuple):
    """Some rows of a confidence matrix, entry by entry."""

    span: slice
    rows: Tensor  # counted from the block's first
    columns: Tensor
    excess: Tensor  # (entries, 1): C − β
    targets: Tensor  # (entries, 1): C R


class Sweeps:
    """Updates U and then V. `by_user` is the confidence matrix as `als.solve` takes it, with β = 1."""

    def __init__(self, by_user: csr_array, width: int) -> None:
        self._confidences = by_user, csr_array(by_user.T)
        self._blocks = [
            _blocks(side, np.abs(side.data) - 1, side.data.clip(0), width)
            for side in self._confidences
            if pick_device().type != "cpu"
        ]

    def run(
        self, users: Tensor, items: Tensor, ridges: tuple[float, float], prior: Tensor, sweeps: int
    ) -> None:
        """In place."""
        if not self._blocks:
            sides = users.numpy(), items.numpy()
            als.alternate(self._confidences, sides, ridges, prior.numpy(), sweeps, STEPS)
            return
        for _ in range(sweeps):
            _update(users, self._blocks[0], items, ridges[0], None)
            _update(items, self._blocks[1], users, ridges[1], prior)


def fold_in(strengths: csr_array, items: Tensor, confidence: float) -> Tensor:
    """(users, K): each user's unit vector, on whitened factors."""
    if items.device.type == "cpu":
        return torch.from_numpy(model.user_vectors(strengths, items.numpy(), confidence))
    entries, width = confidence * strengths.data, items.shape[1]
    users = items.new_zeros(strengths.shape[0], width)
    for block in _blocks(strengths, np.abs(entries), np.maximum(entries, als.DISLIKE * entries), width):
        zeros = users[block.span]
        users[block.span] = _solve_rows(block, items, items.new_ones(1), zeros, zeros, als.FOLD_IN_STEPS)
    return to_unit_rows(users)


def _blocks(matrix: csr_array, excess: Floats, targets: Floats, width: int) -> list[_Block]:
    count, starts = matrix.shape[0], matrix.indptr
    work = (starts[:-1] + np.arange(count)) // (BLOCK_FLOATS // width)
    blocks = []
    for first, last in pairwise([*np.flatnonzero(np.diff(work, prepend=-1)).tolist(), count]):
        own = slice(starts[first], starts[last])
        rows = np.repeat(np.arange(last - first, dtype=np.int32), np.diff(starts[first : last + 1]))
        parts = rows, matrix.indices[own], excess[own, None], targets[own, None]
        blocks.append(_Block(slice(first, last), *map(to_device, parts)))
    return blocks


def _update(x: Tensor, blocks: list[_Block], fixed: Tensor, ridge: float, prior: Tensor | None) -> None:
    spectrum, basis = torch.linalg.eigh(fixed.T @ fixed)
    diagonal, turned = spectrum.clamp(min=0) + ridge, fixed @ basis
    for block in blocks:
        start = x[block.span] @ basis
        pulls = torch.zeros_like(start) if prior is None else ridge * prior[block.span] @ basis
        x[block.span] = _solve_rows(block, turned, diagonal, pulls, start, STEPS) @ basis.T


def _solve_rows(block: _Block, y: Tensor, diagonal: Tensor, pulls: Tensor, x: Tensor, steps: int) -> Tensor:
    rows, gathered = block.rows, y[block.columns]

    def times(vectors: Tensor) -> Tensor:
        gains = block.excess * (vectors[rows] * gathered).sum(1, keepdim=True)
        return (diagonal * vectors).index_add(0, rows, gains * gathered)

    residual = times(x) - pulls.index_add(0, rows, block.targets * gathered)
    direction = torch.zeros_like(x)
    last = (residual.square() / diagonal).sum(1, keepdim=True)
    enough = (float(als.TOLERANCE) * last).clamp(min=1e-24)
    for _ in range(steps):
        size = (residual.square() / diagonal).sum(1, keepdim=True)
        direction = torch.where(size > enough, size / last * direction - residual / diagonal, 0)
        image = times(direction)
        length = torch.where(size > enough, size / (direction * image).sum(1, keepdim=True), 0)
        x, residual, last = x + length * direction, residual + length * image, size
    return x
