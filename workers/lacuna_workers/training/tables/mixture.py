"""A Gaussian mixture over the rows of a table, fitted by EM around the blanks (NaN)."""

from typing import NamedTuple, Self

import numpy as np
from numba import njit
from numpy.typing import NDArray

Matrix = NDArray[np.float64]
ITERATIONS = 20
POOLING = 1.25  # rows per column that the pooled covariance counts for in each component's
BLOCK = 4096


class Mixture(NamedTuple):
    weights: Matrix  # (components,)
    means: Matrix  # (components, columns)
    covariances: Matrix  # (components, columns, columns)

    @classmethod
    def fit(cls, rows: Matrix, components: int, rng: np.random.Generator) -> Self:
        """For standardised columns. Each covariance is drawn towards the pooled one."""
        width = rows.shape[1]
        means = np.nan_to_num(rows[rng.choice(len(rows), components, replace=False)])
        mixture = cls(np.ones(components), means, np.tile(np.eye(width), (components, 1, 1)))
        for _ in range(ITERATIONS):
            filled, shares, doubt = mixture._expect(rows)
            sizes = shares.sum(1) + 1e-6
            means = (shares[:, None] @ filled)[:, 0] / sizes[:, None]
            filled -= means[:, None]
            scatter = (filled * shares[..., None]).mT @ filled + doubt
            pooled = (scatter.sum(0) + width * np.eye(width)) / (len(rows) + width)
            pull = POOLING * width
            mixture = cls(sizes, means, (scatter + pull * pooled) / (sizes + pull)[:, None, None])
        return mixture

    def marginal(self, columns: NDArray[np.int64]) -> "Mixture":
        return Mixture(self.weights, self.means.take(columns, 1), self.covariances[:, columns][..., columns])

    def fill(self, rows: Matrix) -> Matrix:
        """The rows, with each blank's expected value."""
        blocks = map(self._expect, np.array_split(rows, 1 + len(rows) // BLOCK))
        return np.concatenate([np.einsum("kn,knd->nd", shares, filled) for filled, shares, _ in blocks])

    def _expect(self, rows: Matrix) -> tuple[Matrix, Matrix, Matrix]:
        heights = np.log(self.weights) - np.linalg.slogdet(self.covariances).logabsdet / 2
        precisions = np.ascontiguousarray(np.linalg.inv(self.covariances))
        return _expect(self.means, precisions, heights, np.ascontiguousarray(rows))


@njit(cache=True, fastmath={"reassoc", "contract"}, nogil=True, error_model="numpy")
def _expect(
    means: Matrix, precisions: Matrix, log_heights: Matrix, rows: Matrix
) -> tuple[Matrix, Matrix, Matrix]:
    """Per component: the rows as it fills them, its share of each, and the fills' summed covariance.

    Given the known cells, the blanks' precision is just their block of the whole precision.
    """
    components, width = means.shape
    filled = np.empty((components, len(rows), width))
    shares = np.empty((components, len(rows)))
    doubt = np.zeros_like(precisions)
    inverses = np.empty_like(precisions)
    gap, pull = np.empty(width), np.empty(width)
    for n, row in enumerate(rows):
        blanks = np.flatnonzero(np.isnan(row))
        for k in range(components):
            precision, inverse = precisions[k], inverses[k]
            for c in range(width):
                gap[c] = 0 if np.isnan(row[c]) else row[c] - means[k, c]
            distance = 0.0
            for c in range(width):
                total = 0.0
                for d in range(width):
                    total += precision[c, d] * gap[d]
                pull[c] = total
                distance += total * gap[c]
            for i, a in enumerate(blanks):
                for j, b in enumerate(blanks):
                    inverse[i, j] = precision[a, b]
            distance += _invert(inverse, len(blanks))
            for i, a in enumerate(blanks):
                for j, b in enumerate(blanks):
                    gap[a] -= inverse[i, j] * pull[b]
                distance += gap[a] * pull[a]
            for c in range(width):
                filled[k, n, c] = means[k, c] + gap[c]
            shares[k, n] = log_heights[k] - distance / 2
        odds = np.exp(shares[:, n] - shares[:, n].max())
        shares[:, n] = odds / odds.sum()
        for k in range(components):
            for i, a in enumerate(blanks):
                for j, b in enumerate(blanks):
                    doubt[k, a, b] += shares[k, n] * inverses[k, i, j]
    return filled, shares, doubt


@njit(cache=True, fastmath=True, nogil=True, error_model="numpy")
def _invert(matrix: Matrix, size: int) -> float:
    """Invert a positive definite top-left block in place, and return its log determinant.

    Gauss-Jordan elimination: on a handful of blanks, a LAPACK call costs more than the work.
    """
    log_determinant = 0.0
    for p in range(size):
        pivot, matrix[p, p] = matrix[p, p], 1
        log_determinant += np.log(pivot)
        for j in range(size):
            matrix[p, j] /= pivot
        for i in range(size):
            if i != p:
                factor, matrix[i, p] = matrix[i, p], 0
                for j in range(size):
                    matrix[i, j] -= factor * matrix[p, j]
    return log_determinant
