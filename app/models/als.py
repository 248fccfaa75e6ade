"""The confidence-weighted least-squares update of CRAE (section 3.5), for users and items alike.

Row i of the result minimises

    Σ_j C_ij (R_ij − x·y_j)² + λ_i ‖x − prior_i‖²,

so x = (Yᵀ C_i Y + λ_i I)⁻¹ (Yᵀ C_i R_i + λ_i prior_i). The prior is γ for items and zero for users.

The work is done in the eigenbasis of YᵀY. There the term shared by all rows is diagonal, which
makes a conjugate-gradient step cost O(entries × K) rather than O(K²), and gives a preconditioner
for free.
"""

from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial

import numba
import numpy as np
from scipy.linalg import eigh
from scipy.sparse import csr_array
from threadpoolctl import ThreadpoolController

from app.models.data import Floats, Numbers

THREADS: int = numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]
BLOCK = 512  # rows handed to a thread at a time
TOLERANCE = np.float32(1e-10)  # on the squared residual, relative to the first
FOLD_IN_STEPS = 50
DISLIKE = np.float32(0.25)  # in a fold-in, R is minus this for a dislike

# Declared read-only, so that mapped and fresh arrays share one compiled function.
_NUMBERS, _VECTOR, _MATRIX = (
    numba.types.Array(kind, dimensions, "C", readonly=True)
    for kind, dimensions in [(numba.int32, 1), (numba.float32, 1), (numba.float32, 2)]
)
_compile = partial(numba.njit, cache=True, nogil=True, fastmath=True, error_model="numpy")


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
    indptr, indices = (a.astype(np.int32, copy=False) for a in (confidence.indptr, confidence.indices))
    entries = confidence.data.astype(np.float32, copy=False)
    ridges = np.broadcast_to(ridge, rows).astype(np.float32)
    rotated, result = np.empty(fixed.shape, np.float32), np.empty((rows, width), np.float32)

    def rotate(block: slice) -> None:
        np.matmul(fixed[block], basis, out=rotated[block])

    def update(block: slice) -> None:
        x, pulls = (np.zeros_like(result[block]) if a is None else a[block] @ basis for a in (start, prior))
        matrix = (indptr[block.start : block.stop + 1], indices, entries, np.float32(background))
        _solve_rows(*matrix, rotated, spectrum, ridges[block], pulls, x, steps)
        np.matmul(x, basis.T, out=result[block])

    # Plain threads over kernels that drop the GIL: unlike Numba's own pool, they survive a fork.
    with _blas().limit(limits=1, user_api="blas"), ThreadPoolExecutor(THREADS) as pool:
        gram = sum(pool.map(lambda part: part.T @ part, np.array_split(fixed, THREADS)))
        spectrum, basis = eigh(np.float32(background) * gram, driver="evd", check_finite=False)
        spectrum = np.maximum(spectrum, 0)
        list(pool.map(rotate, _blocks(len(fixed))))
        list(pool.map(update, _blocks(rows)))
    return result


def _blocks(rows: int) -> list[slice]:
    return [slice(first, first + BLOCK) for first in range(0, rows, BLOCK)]


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController()


@_compile(inline="always")
def _gain(dot: np.float32, c: np.float32, background: np.float32, target: np.float32) -> np.float32:
    return np.float32((abs(c) - background) * dot - target * max(c, np.float32(0)))


@_compile()
def _add_entries(
    total: Floats,
    x: Floats,
    fixed: Floats,
    columns: Numbers,
    confidences: Floats,
    background: np.float32,
    target: np.float32,
) -> None:
    """total += Σ_j ((C_j − β) x·y_j − target C_j R_j) y_j."""
    whole = len(columns) // 4 * 4
    for n in range(0, whole, 4):  # four at a time, to share loads and overlap the sums' latency
        i, j, p, q = columns[n], columns[n + 1], columns[n + 2], columns[n + 3]
        a = b = c = d = np.float32(0)
        for k in range(len(x)):
            a += x[k] * fixed[i, k]
            b += x[k] * fixed[j, k]
            c += x[k] * fixed[p, k]
            d += x[k] * fixed[q, k]
        a = _gain(a, confidences[n], background, target)
        b = _gain(b, confidences[n + 1], background, target)
        c = _gain(c, confidences[n + 2], background, target)
        d = _gain(d, confidences[n + 3], background, target)
        for k in range(len(x)):
            total[k] += a * fixed[i, k] + b * fixed[j, k] + c * fixed[p, k] + d * fixed[q, k]
    for n in range(whole, len(columns)):
        i, a = columns[n], np.float32(0)
        for k in range(len(x)):
            a += x[k] * fixed[i, k]
        a = _gain(a, confidences[n], background, target)
        for k in range(len(x)):
            total[k] += a * fixed[i, k]


@_compile(
    (
        _NUMBERS,
        _NUMBERS,
        _VECTOR,
        numba.float32,
        _MATRIX,
        _VECTOR,
        _VECTOR,
        _MATRIX,
        numba.float32[:, ::1],
        numba.int64,
    ),
)
def _solve_rows(
    indptr: Numbers,
    indices: Numbers,
    entries: Floats,
    background: np.float32,
    fixed: Floats,
    spectrum: Floats,
    ridges: Floats,
    priors: Floats,
    result: Floats,
    steps: int,
) -> None:
    """Preconditioned conjugate gradients, in place, in a basis where β YᵀY is diag(spectrum)."""
    width = fixed.shape[1]
    residual, direction = np.empty(width, np.float32), np.empty(width, np.float32)
    image, inverse = np.empty(width, np.float32), np.empty(width, np.float32)
    for row in range(len(result)):
        x, ridge, columns = result[row], ridges[row], indices[indptr[row] : indptr[row + 1]]
        confidences = entries[indptr[row] : indptr[row + 1]]
        for k in range(width):
            inverse[k] = np.float32(1) / (spectrum[k] + ridge)
            residual[k] = (spectrum[k] + ridge) * x[k] - ridge * priors[row, k]
            direction[k] = 0
        _add_entries(residual, x, fixed, columns, confidences, background, np.float32(1))
        first = last = np.float32(1)
        for step in range(steps):
            size = np.float32(0)
            for k in range(width):
                size += residual[k] * residual[k] * inverse[k]
            if step == 0:
                first = size
            if size <= TOLERANCE * first or size < 1e-24:
                break
            for k in range(width):
                direction[k] = size / last * direction[k] - residual[k] * inverse[k]
                image[k] = (spectrum[k] + ridge) * direction[k]
            _add_entries(image, direction, fixed, columns, confidences, background, np.float32(0))
            curvature = np.float32(0)
            for k in range(width):
                curvature += direction[k] * image[k]
            for k in range(width):
                x[k] += size / curvature * direction[k]
                residual[k] += size / curvature * image[k]
            last = size


@_compile((_NUMBERS, _NUMBERS, _VECTOR, _MATRIX, numba.float32))
def fold_in(
    indptr: Numbers, indices: Numbers, strengths: Floats, factors: Floats, confidence: float
) -> tuple[Floats, Floats]:
    """The update for u, on item factors whitened so that β VᵀV + λu I is the identity.

    The first three arguments are a CSR matrix of users × items. Returns each user's unit vector,
    and beside each entry its weight: a user's vector is the weighted sum of their items' factors.
    """
    users, width = len(indptr) - 1, factors.shape[1]
    entries = confidence * strengths
    pushes = np.zeros((users, width), np.float32)
    for user in range(users):
        for n in range(indptr[user], indptr[user + 1]):
            if entries[n] < 0:
                pushes[user] += DISLIKE * entries[n] * factors[indices[n]]
    vectors = np.zeros((users, width), np.float32)
    spectrum, ridges = np.zeros(width, np.float32), np.ones(users, np.float32)
    _solve_rows(
        indptr, indices, entries, np.float32(0), factors, spectrum, ridges, pushes, vectors, FOLD_IN_STEPS
    )

    # At the optimum u = Σ C (R − u·v) v. Summing it again makes the weights exact.
    weights = np.zeros(len(entries), np.float32)
    for user in range(users):
        u, first, last = vectors[user], indptr[user], indptr[user + 1]
        for n in range(first, last):
            dot = np.float32(0)
            for k in range(width):
                dot += u[k] * factors[indices[n], k]
            weights[n] = abs(entries[n]) * ((np.float32(1) if entries[n] > 0 else -DISLIKE) - dot)
        u[:] = 0
        for n in range(first, last):
            for k in range(width):
                u[k] += weights[n] * factors[indices[n], k]
        length = np.sqrt(np.sum(u * u))
        scale = np.float32(1 / length if length > 1e-12 else 0)
        u *= scale
        weights[first:last] *= scale
    return vectors, weights
