"""A row's factors given the other side's: Bayesian linear regression, one row at a time."""

import numpy as np
from numba import njit
from scipy.sparse import csr_array

from lacuna.models.arrays import Floats, Numbers
from lacuna_workers.training.imputer.lowrank import population

Cells = tuple[Numbers, Numbers, Floats, Floats]
FOLD_IN_NOISE = 0.6  # the variance of a standardised rating around a good model's estimate


def regress(
    cells: Cells, fixed: Floats, precision: Floats, shift: Floats, noise: Floats
) -> tuple[Floats, Floats]:
    """Each row's posterior mean, and its standard normal `noise` given the posterior's covariance.

    `cells` is a CSR matrix's starts and columns, with a target and a weight (a precision) for each.
    A row's prior has the given precision, and `shift` is its mean times that precision.
    """
    means, offsets = shift.copy(), noise.copy()
    design = np.empty((np.diff(cells[0]).max() + 1, len(precision)), np.float32)
    _solve_rows(cells, fixed, precision, design, means, offsets)
    return means, offsets


@njit(cache=True, fastmath=True, nogil=True, error_model="numpy")
def _solve_rows(
    cells: Cells, fixed: Floats, precision: Floats, design: Floats, means: Floats, offsets: Floats
) -> None:
    """In place. Array expressions here would cost seconds of compilation."""
    starts, columns, targets, weights = cells
    rank = len(precision)
    for row in range(len(means)):
        mean, offset = means[row], offsets[row]
        first, count = starts[row], starts[row + 1] - starts[row]
        for n in range(count):
            vector, scaled = fixed[columns[first + n]], design[n]
            root, pull = np.sqrt(weights[first + n]), weights[first + n] * targets[first + n]
            for k in range(rank):
                scaled[k] = root * vector[k]
                mean[k] += pull * vector[k]
        design[count] = 0  # so that the product is never empty
        gram = design[: count + 1].T @ design[: count + 1]
        for k in range(rank):
            for j in range(rank):
                gram[k, j] += precision[k, j]
        lower = np.linalg.cholesky(gram)
        for k in range(rank):
            total = mean[k]
            for j in range(k):
                total -= lower[k, j] * mean[j]
            mean[k] = total / lower[k, k]
        for k in range(rank - 1, -1, -1):
            mean[k] /= lower[k, k]
            offset[k] /= lower[k, k]
            for j in range(k):
                mean[j] -= lower[k, j] * mean[k]
                offset[j] -= lower[k, j] * offset[k]


def fold_in(values: csr_array, fixed: Floats, peers: Floats) -> Floats:
    """Factors for the rows of `values`, taken to be drawn from the same population as `peers`."""
    mean, root = population(peers)
    residuals = values.data - (fixed @ mean)[values.indices]
    cells = values.indptr, values.indices, residuals, np.full_like(residuals, 1 / FOLD_IN_NOISE)
    zeros = np.zeros((values.shape[0], len(mean)), np.float32)
    whitened, _ = regress(cells, fixed @ root, np.eye(len(mean), dtype=np.float32), zeros, zeros)
    return mean + whitened @ root.T
