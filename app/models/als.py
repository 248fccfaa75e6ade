"""The confidence-weighted least-squares update of CRAE (section 3.5), for users and items alike.

Row i of the result minimises

    Σ_j C_ij (R_ij − x·y_j)² + λ_i ‖x − prior_i‖²,

so x = (Yᵀ C_i Y + λ_i I)⁻¹ (Yᵀ C_i R_i + λ_i prior_i). The prior is γ for items and zero for users.

The work is done in the eigenbasis of YᵀY. There the term shared by all rows is diagonal, which
makes a conjugate-gradient step cost O(entries × K) rather than O(K²), and gives a preconditioner
for free.
"""

from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

Floats = NDArray[np.float32]

BLOCK = 512  # rows handed to a thread at a time
TOLERANCE = np.float32(1e-10)  # on the squared residual, relative to the first


def solve(
    confidence: csr_array,
    fixed: Floats,
    ridge: float | Floats,
    *,
    prior: Floats | None = None,
    start: Floats | None = None,
    background: float = 1.0,
    steps: int = 3,
) -> Floats:
    """Update every row's factors, given the other side's.

    Args:
        confidence: (rows, n). A positive entry is C where R = 1 (the paper's α); a negative one
            is −C where R = 0, a dislike.
        fixed: (n, K), the other side's factors Y.
        ridge: λ > 0, one value or one per row.
        prior: (rows, K), what each row is pulled towards.
        start: (rows, K), where conjugate gradients begin: the last sweep's result.
        background: C of the cells with no entry (the paper's β).
        steps: Conjugate-gradient steps. A row with m entries is exact after min(m + 1, K).
    """
    rows, width = confidence.shape[0], fixed.shape[1]
    spectrum, basis = np.linalg.eigh(background * (fixed.T @ fixed))
    spectrum = np.maximum(spectrum, 0)
    rotated = fixed @ basis
    ridges = np.broadcast_to(ridge, rows).astype(np.float32)
    entries = confidence.data.astype(np.float32, copy=False)
    pulls = np.zeros((rows, width), np.float32) if prior is None else prior @ basis
    result = np.zeros((rows, width), np.float32) if start is None else start @ basis

    def update(first: int) -> None:
        block = slice(first, first + BLOCK)
        _conjugate_gradients(
            confidence.indptr[first : first + BLOCK + 1],
            confidence.indices,
            entries,
            np.float32(background),
            rotated,
            spectrum,
            ridges[block],
            pulls[block],
            result[block],
            steps,
        )

    # Plain threads over a kernel that drops the GIL: unlike Numba's own pool, they survive a fork.
    with ThreadPoolExecutor(numba.config.NUMBA_NUM_THREADS) as pool:  # type: ignore[attr-defined]
        list(pool.map(update, range(0, rows, BLOCK)))
    return result @ basis.T


@numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _conjugate_gradients(
    indptr: NDArray[np.int32],
    indices: NDArray[np.int32],
    entries: Floats,
    background: np.float32,
    fixed: Floats,
    spectrum: Floats,
    ridges: Floats,
    priors: Floats,
    result: Floats,
    steps: int,
) -> None:
    width = fixed.shape[1]
    residual, direction, image, diagonal = np.empty((4, width), np.float32)
    for row in range(len(result)):
        x, columns = result[row], indices[indptr[row] : indptr[row + 1]]
        confidences = entries[indptr[row] : indptr[row + 1]]
        for k in range(width):
            diagonal[k] = spectrum[k] + ridges[row]
            residual[k] = diagonal[k] * x[k] - ridges[row] * priors[row, k]
            direction[k] = 0
        _add_entries(residual, x, fixed, columns, confidences, background, np.float32(1))
        first = last = np.float32(1)
        for step in range(steps):
            size = np.float32(0)
            for k in range(width):
                size += residual[k] * residual[k] / diagonal[k]
            if step == 0:
                first = size
            if size <= TOLERANCE * first or size < 1e-30:
                break
            for k in range(width):
                direction[k] = size / last * direction[k] - residual[k] / diagonal[k]
                image[k] = diagonal[k] * direction[k]
            _add_entries(image, direction, fixed, columns, confidences, background, np.float32(0))
            curvature = np.float32(0)
            for k in range(width):
                curvature += direction[k] * image[k]
            for k in range(width):
                x[k] += size / curvature * direction[k]
                residual[k] += size / curvature * image[k]
            last = size


@numba.njit(cache=True, nogil=True, fastmath=True)
def _add_entries(
    total: Floats,
    x: Floats,
    fixed: Floats,
    columns: NDArray[np.int32],
    confidences: Floats,
    background: np.float32,
    target: np.float32,
) -> None:
    """total += Σ_j ((C_j − β) x·y_j − target C_j R_j) y_j."""
    for n in range(len(columns)):
        y, c = fixed[columns[n]], confidences[n]
        dot = np.float32(0)
        for k in range(len(x)):
            dot += x[k] * y[k]
        gain = (abs(c) - background) * dot - target * max(c, np.float32(0))
        for k in range(len(x)):
            total[k] += gain * y[k]
