"""A row's factors given the other side's: Bayesian linear regression, one row at a time."""

import numpy as np
from numba import njit
from scipy.sparse import csr_array

from app.models.data import Floats, Numbers
from workers.training.imputation.lowrank import population

FOLD_IN_NOISE = 0.6  # the variance of a standardised rating around a good model's estimate


@njit(cache=True, fastmath=True, nogil=True, error_model="numpy")
def regress(
    cells: tuple[Numbers, Numbers, Floats, Floats],
    fixed: Floats,
    precision: Floats,
    shift: Floats,
    noise: Floats,
) -> tuple[Floats, Floats]:
    """Each row's posterior mean, and its standard normal `noise` given the posterior's covariance.

    `cells` is a CSR matrix's starts and columns, with a target and a weight (a precision) for each.
    A row's prior has the given precision, and `shift` is its mean times that precision.
    """
    starts, columns, targets, weights = cells
    means, offsets = shift.copy(), noise.copy()
    rank = fixed.shape[1]
    design = np.empty((np.diff(starts).max() + 1, rank), np.float32)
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
        lower = np.linalg.cholesky(precision + design[: count + 1].T @ design[: count + 1])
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
    return means, offsets


def fold_in(values: csr_array, fixed: Floats, peers: Floats) -> Floats:
    """Factors for the rows of `values`, taken to be drawn from the same population as `peers`."""
    mean, root = population(peers)
    residuals = values.data - (fixed @ mean)[values.indices]
    cells = values.indptr, values.indices, residuals, np.full_like(residuals, 1 / FOLD_IN_NOISE)
    zeros = np.zeros((values.shape[0], len(mean)), np.float32)
    whitened, _ = regress(cells, fixed @ root, np.eye(len(mean), dtype=np.float32), zeros, zeros)
    return mean + whitened @ root.T
