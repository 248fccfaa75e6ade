"""`lacuna.models.recommender.als` for a GPU: the same conjugate gradients, on a block of rows at once."""

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from lacuna.models.arrays import Floats
from lacuna.models.recommender.als import TOLERANCE

BLOCK_FLOATS = 2**26  # in the factors gathered for one block


def solve(
    confidence: csr_array,
    fixed: Floats,
    ridge: float | Floats,
    *,
    prior: Floats | None = None,
    start: Floats | None = None,
    background: float = 1.0,
    steps: int = 3,
    device: str = "cuda",
) -> Floats:
    rows, width = confidence.shape[0], fixed.shape[1]
    y = torch.tensor(fixed, device=device)
    spectrum, basis = torch.linalg.eigh(background * (y.T @ y))
    spectrum, y = spectrum.clamp(min=0), y @ basis
    ridges = torch.tensor(np.broadcast_to(ridge, rows).astype(np.float32), device=device)[:, None]
    result = np.empty((rows, width), np.float32)

    work = confidence.indptr[:-1] + np.arange(rows)
    for block in np.split(np.arange(rows), np.flatnonzero(np.diff(work // (BLOCK_FLOATS // width))) + 1):
        x, pulls = (
            y.new_zeros(len(block), width) if a is None else torch.tensor(a[block], device=device) @ basis
            for a in (start, prior)
        )
        diagonal, pulls = spectrum + ridges[block], ridges[block] * pulls
        x = _solve_rows(confidence[block], background, y, diagonal, pulls, x, steps)
        result[block] = (x @ basis.T).cpu().numpy()
    return result


def alternate(
    confidences: tuple[csr_array, csr_array],
    factors: tuple[Floats, Floats],
    ridges: tuple[float, float],
    prior: Floats | None,
    sweeps: int,
    device: str = "cuda",
) -> None:
    users, items = factors
    for _ in range(sweeps):
        users[:] = solve(confidences[0], items, ridges[0], start=users, device=device)
        items[:] = solve(confidences[1], users, ridges[1], prior=prior, start=items, device=device)


def _solve_rows(
    confidence: csr_array,
    background: float,
    y: Tensor,
    diagonal: Tensor,
    pulls: Tensor,
    x: Tensor,
    steps: int,
) -> Tensor:
    cells = confidence.tocoo()
    rows, columns = (torch.tensor(a, device=y.device).long() for a in cells.coords)
    entries, gathered = y.new_tensor(cells.data)[:, None], y[columns]

    def times(vectors: Tensor) -> Tensor:
        gains = (entries.abs() - background) * (vectors[rows] * gathered).sum(1, keepdim=True)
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
