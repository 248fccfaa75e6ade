"""The confidence-weighted least-squares update of CRAE (section 3.5), for users and items alike.

Row i of the result minimises

    Σ_j C_ij (R_ij − x·y_j)² + λ_i ‖x − prior_i‖²,

so x = (Yᵀ C_i Y + λ_i I)⁻¹ (Yᵀ C_i R_i + λ_i prior_i). The prior is γ for items and zero for users.

The work is done in the eigenbasis of YᵀY. There the term shared by all rows is diagonal, which
makes a conjugate-gradient step cost O(entries × K) rather than O(K²), and gives a preconditioner
for free.
"""

from functools import partial

import numba
import numpy as np
from scipy.linalg import eigh
from scipy.sparse import csr_array

from lacuna.models.arrays import Floats, Numbers
from lacuna.models.blocks import in_blocks, one_blas_thread
from lacuna.models.kernels import read_only

TOLERANCE = np.float32(1e-10)  # on the squared residual, relative to the first
FOLD_IN_STEPS = 50
DISLIKE = np.float32(0.25)  # in a fold-in, R is minus this for a dislike

_NUMBERS, _VECTOR, _MATRIX = read_only("i4", "f4", "f4²")
_ROW, _ROWS = numba.float32[::1], numba.float32[:, ::1]
_compile = partial(
    numba.njit, cache=True, nogil=True, fastmath=True, error_model="numpy", no_cfunc_wrapper=True
)
_inner = partial(_compile, no_cpython_wrapper=True)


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
    x = (
        np.zeros((confidence.shape[0], fixed.shape[1]), np.float32)
        if start is None
        else np.array(start, np.float32, order="C")
    )
    with one_blas_thread():
        frame = _update(
            x,
            confidence,
            np.array(fixed, np.float32, order="C"),
            ridge,
            prior,
            _identity(x),
            background,
            steps,
        )
        _rotate(x, frame.T)
    return x


def alternate(
    confidences: tuple[csr_array, csr_array],
    factors: tuple[Floats, Floats],
    ridges: tuple[float, float],
    prior: Floats | None,
    sweeps: int,
    steps: int = 3,
) -> None:
    """Update U and then V, `sweeps` times and in place. Each pair is the users' and then the items'.

    The result is that of `solve` in turns. Turning U, V and γ together leaves the loss as it is, so
    they stay in each update's basis, and are turned back only at the end.
    """
    (users, items), frame = factors, _identity(factors[0])
    with one_blas_thread():
        for _ in range(sweeps):
            frame = _update(users, confidences[0], items, ridges[0], None, frame, 1, steps)
            frame = _update(items, confidences[1], users, ridges[1], prior, frame, 1, steps)
        for side in factors:
            _rotate(side, frame.T)


def _update(
    x: Floats,
    confidence: csr_array,
    fixed: Floats,
    ridge: float | Floats,
    prior: Floats | None,
    frame: Floats,
    background: float,
    steps: int,
) -> Floats:
    """Turn `x` and `fixed` to the eigenbasis, and solve for `x`. `frame` turns the prior to their basis."""
    indptr, indices = (a.astype(np.int32, copy=False) for a in (confidence.indptr, confidence.indices))
    entries = confidence.data.astype(np.float32, copy=False)
    ridges = np.broadcast_to(ridge, len(x)).astype(np.float32)[:, None]
    grams = in_blocks(lambda block: fixed[block].T @ fixed[block], len(fixed))
    gram = np.float32(background) * sum(grams, np.zeros_like(frame))
    spectrum, basis = eigh(gram, driver="evd", check_finite=False)
    spectrum, frame = np.maximum(spectrum, 0), frame @ basis
    _rotate(fixed, basis)

    def update(block: slice) -> None:
        rows = x[block] @ basis
        pulls = np.zeros_like(rows) if prior is None else ridges[block] * (prior[block] @ frame)
        matrix = (indptr[block.start : block.stop + 1], indices, entries)
        _solve_rows(rows, spectrum + ridges[block], pulls, fixed, *matrix, np.float32(background), steps)
        x[block] = rows

    in_blocks(update, len(x))
    return frame


def _rotate(rows: Floats, basis: Floats) -> None:
    in_blocks(lambda block: np.copyto(rows[block], rows[block] @ basis), len(rows))


def _identity(rows: Floats) -> Floats:
    return np.eye(rows.shape[1], dtype=np.float32)


@_inner((numba.float32,) * 4)
def _gain(dot: np.float32, c: np.float32, background: np.float32, target: np.float32) -> np.float32:
    return np.float32((abs(c) - background) * dot - target * max(c, np.float32(0)))


@_inner((_ROW, _ROW, _MATRIX, _NUMBERS, _VECTOR, numba.float32, numba.float32))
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
    whole = len(confidences) // 4 * 4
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
    for n in range(whole, len(confidences)):
        i, a = columns[n], np.float32(0)
        for k in range(len(x)):
            a += x[k] * fixed[i, k]
        a = _gain(a, confidences[n], background, target)
        for k in range(len(x)):
            total[k] += a * fixed[i, k]


@_inner((_ROW, _ROW, _ROW, _MATRIX, _NUMBERS, _VECTOR, numba.float32, numba.int64, _ROWS))
def _solve_row(
    x: Floats,
    diagonal: Floats,
    pull: Floats,
    fixed: Floats,
    columns: Numbers,
    confidences: Floats,
    background: np.float32,
    steps: int,
    work: Floats,
) -> None:
    """Preconditioned conjugate gradients, in place. `diagonal` is β YᵀY + λI, and `pull` is λ prior."""
    residual, direction, image, inverse = work[0], work[1], work[2], work[3]
    for k in range(len(x)):
        inverse[k], residual[k], direction[k] = np.float32(1) / diagonal[k], diagonal[k] * x[k] - pull[k], 0
    _add_entries(residual, x, fixed, columns, confidences, background, np.float32(1))
    first = last = np.float32(1)
    for step in range(steps):
        size = curvature = np.float32(0)
        for k in range(len(x)):
            size += residual[k] * residual[k] * inverse[k]
        if step == 0:
            first = size
        if size <= TOLERANCE * first or size < 1e-24:
            break
        for k in range(len(x)):
            direction[k] = size / last * direction[k] - residual[k] * inverse[k]
            image[k] = diagonal[k] * direction[k]
        _add_entries(image, direction, fixed, columns, confidences, background, np.float32(0))
        for k in range(len(x)):
            curvature += direction[k] * image[k]
        for k in range(len(x)):
            x[k] += size / curvature * direction[k]
            residual[k] += size / curvature * image[k]
        last = size


@_compile((_ROWS, _ROWS, _ROWS, _MATRIX, _NUMBERS, _NUMBERS, _VECTOR, numba.float32, numba.int64))
def _solve_rows(
    x: Floats,
    diagonals: Floats,
    pulls: Floats,
    fixed: Floats,
    indptr: Numbers,
    indices: Numbers,
    entries: Floats,
    background: np.float32,
    steps: int,
) -> None:
    work = np.empty((4, fixed.shape[1]), np.float32)
    for row in range(len(x)):
        columns, confidences = indices[indptr[row] :], entries[indptr[row] : indptr[row + 1]]
        _solve_row(x[row], diagonals[row], pulls[row], fixed, columns, confidences, background, steps, work)


@_compile((_NUMBERS, _NUMBERS, _VECTOR, _MATRIX, numba.float32))
def fold_in(
    indptr: Numbers, indices: Numbers, strengths: Floats, factors: Floats, confidence: float
) -> tuple[Floats, Floats]:
    """The update for u, on item factors whitened so that β VᵀV + λu I is the identity.

    The first three arguments are a CSR matrix of users × items. Returns each user's unit vector,
    and beside each entry its weight: a user's vector is the weighted sum of their items' factors.
    """
    users, width = len(indptr) - 1, factors.shape[1]
    vectors, weights = np.empty((users, width), np.float32), np.empty(len(strengths), np.float32)
    identity, pull = np.empty(width, np.float32), np.empty(width, np.float32)
    work = np.empty((4, width), np.float32)
    for user in range(users):
        u, columns, own = vectors[user], indices[indptr[user] :], weights[indptr[user] : indptr[user + 1]]
        for k in range(width):
            u[k], pull[k], identity[k] = 0, 0, 1
        for n in range(len(own)):
            own[n] = confidence * strengths[indptr[user] + n]
            for k in range(width if own[n] < 0 else 0):
                pull[k] += DISLIKE * own[n] * factors[columns[n], k]
        _solve_row(u, identity, pull, factors, columns, own, np.float32(0), FOLD_IN_STEPS, work)

        # At the optimum u = Σ C (R − u·v) v. Summing it again makes the weights exact.
        for k in range(width):
            pull[k] = 0
        for n in range(len(own)):
            miss = np.float32(1) if own[n] > 0 else -DISLIKE
            for k in range(width):
                miss -= u[k] * factors[columns[n], k]
            own[n] = weight = abs(own[n]) * miss
            for k in range(width):
                pull[k] += weight * factors[columns[n], k]
        square = np.float32(0)
        for k in range(width):
            square += pull[k] * pull[k]
        scale = np.float32(square**-0.5 if square > 1e-24 else 0)
        for k in range(width):
            u[k] = scale * pull[k]
        for n in range(len(own)):
            own[n] *= scale
    return vectors, weights
