"""The kernels of the exact top-M.

The scan reads five bits per factor. A row is scored in full only where its rounding error could
lift it into the list, so the answer is that of an exhaustive ranking.
"""

from functools import partial
from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

from lacuna.models.arrays import Floats, Numbers

INELIGIBLE = np.float32(-np.inf)

_LARGE = np.float32(1e38)  # past any score
_LEVELS = 15  # a code runs from minus this to this, and is stored from 0
_SPREAD = 6  # the most that a row's codes may be in root mean square, before rounding
_TILE = 4_096  # rows whose running sums stay in the first-level cache
_RUN = 32  # bounds that are passed over together
_FEW = 16  # where under one row in so many is eligible, the scan costs more than it saves

_uncounted = partial(numba.njit, _nrt=False)  # counting references to arrays would double a short call's cost


def read_only(*dtypes: str) -> tuple[Any, ...]:
    """Read-only argument types, so that mapped and fresh arrays share one compiled function."""
    return tuple(
        numba.types.Array(numba.from_dtype(np.dtype(name.rstrip("²"))), 1 + name.endswith("²"), "C", True)
        for name in dtypes
    )


@numba.njit(fastmath=True)
def _dot(row: Floats, query: Floats) -> float:
    total = 0.0
    for k in range(len(query)):
        total += np.float64(row[k]) * np.float64(query[k])
    return total


@numba.njit(read_only("f4²"), cache=True, nogil=True, fastmath=True)
def quantise(rows: Floats) -> tuple[NDArray[np.uint16], Floats, Floats, Floats]:
    n, width = rows.shape
    codes = np.zeros(((width + 2) // 3, n), np.uint16)
    steps, errors, norms = np.empty(n, np.float32), np.empty(n, np.float32), np.empty(n, np.float32)
    for i in range(n):
        largest, error, norms[i] = 1e-30, 0.0, np.sqrt(_dot(rows[i], rows[i]))
        for k in range(width):
            largest = max(largest, abs(rows[i, k]))
        steps[i] = max(largest / _LEVELS, norms[i] / (_SPREAD * np.sqrt(max(width, 1))))
        for k in range(width):
            code = np.rint(np.float64(rows[i, k]) / steps[i])
            codes[k // 3, i] |= int(code + _LEVELS) << 5 * (k % 3)
            error += (rows[i, k] - steps[i] * code) ** 2
        errors[i] = np.sqrt(error)
    return codes, steps, errors, norms


@numba.njit(nogil=True)
def _sums(codes: NDArray[np.uint16], query: Floats) -> tuple[NDArray[np.int16], np.float32, np.float32]:
    """Each row's codes times the query in whole units; that unit; and the length that rounding to it lost.

    Sums are kept to 16 bits, so that one instruction serves 32 rows. They may wrap on the way, but by
    Cauchy-Schwarz the unit is large enough for every total to fit.
    """
    root = np.sqrt(max(len(query), 1))
    unit = max(np.sqrt(_dot(query, query)), 1e-30) / (32_000 / ((_SPREAD + 0.5) * root) - root / 2)
    whole, lost, bias = np.zeros(3 * len(codes), np.int16), 0.0, 0
    for k in range(len(query)):
        whole[k] = np.rint(query[k] / unit)
        lost += (query[k] - unit * whole[k]) ** 2
        bias += _LEVELS * whole[k]
    sums = np.empty(codes.shape[1], np.int16)
    aligned = -np.int64(codes.ctypes.data) % 64 // 2  # from this row on, a load is one cache line
    for first in range(aligned - _TILE, len(sums), _TILE):
        tile = sums[max(first, 0) : first + _TILE]
        tile[:] = np.int16(-bias)
        for k in range(len(codes)):
            words, a, b, c = codes[k, max(first, 0) :], whole[3 * k], whole[3 * k + 1], whole[3 * k + 2]
            b, c = b - 32 * a, c - 32 * b  # takes off the higher codes, which spares masking them
            for i in range(len(tile)):
                tile[i] += words[i] * a + (words[i] >> 5) * b + (words[i] >> 10) * c
    return sums, np.float32(unit), np.float32(np.sqrt(lost))


@_uncounted()
def _any_reaches(bounds: Floats, first: int, bar: np.float32) -> bool:
    found = False
    for i in range(_RUN):  # no early exit, so that it takes a few vector instructions
        found |= bounds[np.uint64(first + i)] >= bar
    return found


@_uncounted()
def _sink(numbers: Numbers, scores: Floats, ties: NDArray[np.uint64], number: int, score: np.float32) -> None:
    """Replace the root of a heap that keeps its worst entry there. An empty slot has number -1."""
    slot = 0
    while 2 * slot + 1 < len(scores):
        child, other = 2 * slot + 1, 2 * slot + 2
        if other < len(scores) and _worse(scores[other], numbers[other], scores[child], numbers[child], ties):
            child = other
        if not _worse(scores[child], numbers[child], score, number, ties):
            break
        numbers[slot], scores[slot] = numbers[child], scores[child]
        slot = child
    numbers[slot], scores[slot] = number, score


@numba.njit(inline="always")
def _worse(
    score: np.float32, number: int, rival_score: np.float32, rival: int, ties: NDArray[np.uint64]
) -> bool:
    return bool(score < rival_score or (score == rival_score and ties[number] > ties[rival]))


@numba.njit(
    (
        *read_only("f4²", "u8", "f4", "u2²", "f4", "f4", "f4", "f4", "f4"),
        numba.int64,
        numba.float32,
        numba.uint64,
    ),
    cache=True,
    nogil=True,
)
def top(
    rows: Floats,
    ties: NDArray[np.uint64],
    gains: Floats,
    codes: NDArray[np.uint16],
    steps: Floats,
    errors: Floats,
    norms: Floats,
    query: Floats,
    offsets: Floats,
    m: int,
    after_score: np.float32,
    after_tie: np.uint64,
) -> tuple[Numbers, Floats]:
    m, eligible, bounds = min(m, len(rows)), 0, np.empty(len(rows) + _RUN, np.float32)
    bounds[len(rows) :] = INELIGIBLE
    numbers, scores = np.empty(m, np.int32), np.empty(m, np.float32)
    if not m:
        return numbers, scores
    for i in range(len(rows)):
        eligible += offsets[i] > INELIGIBLE
    if eligible * _FEW < len(rows):
        for i in range(len(rows)):
            bounds[i] = offsets[i] + _LARGE
    else:
        sums, unit, lost = _sums(codes, query)
        length = np.float32(np.sqrt(_dot(query, query)))
        lost += np.float32(1e-5) * length  # for float error
        for i in range(len(rows)):
            estimate = sums[i] * unit * steps[i]
            doubt = errors[i] * (length + lost) + norms[i] * lost  # Cauchy-Schwarz
            listed = gains[i] * (estimate - doubt) + offsets[i] > after_score
            bounds[i] = INELIGIBLE if listed else gains[i] * (estimate + doubt) + offsets[i]

    # Score the m highest bounds first. That raises the bar so far that few other rows can reach it.
    numbers[:], scores[:] = -1, -_LARGE
    for run in range(0, len(rows), _RUN):
        for i in range(run, run + _RUN * _any_reaches(bounds, run, scores[0])):
            if bounds[i] > scores[0]:
                _sink(numbers, scores, ties, i, bounds[i])
    likeliest = numbers.copy()
    numbers[:], scores[:] = -1, -_LARGE

    def score_in_full(i: Any) -> None:
        bounds[i] = INELIGIBLE
        score = np.float32(gains[i] * np.float32(_dot(rows[i], query)) + offsets[i])
        past = score < after_score or (score == after_score and ties[i] > after_tie)
        if past and _worse(scores[0], numbers[0], score, i, ties):
            _sink(numbers, scores, ties, i, score)

    for likely in likeliest:
        if likely >= 0:
            score_in_full(likely)
    for run in range(0, len(rows), _RUN):
        for i in range(run, run + _RUN * _any_reaches(bounds, run, scores[0])):
            if bounds[i] >= scores[0]:
                score_in_full(i)

    for end in range(m - 1, 0, -1):  # heapsort: the worst goes last
        number, score = numbers[end], scores[end]
        numbers[end], scores[end] = numbers[0], scores[0]
        _sink(numbers[:end], scores[:end], ties, number, score)
    found = m
    while found and numbers[found - 1] < 0:
        found -= 1
    return numbers[:found], scores[:found]
