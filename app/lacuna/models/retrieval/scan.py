"""The kernels of the exact top-M.

The scan reads five bits per factor. A row is scored in full only where its rounding error could
lift it into the list, so the answer is that of an exhaustive ranking.
"""

from typing import Any, NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray

from lacuna.models.arrays import Floats, Numbers
from lacuna.models.kernels import Plain, helper, inlined, kernel, read_only, subroutine
from lacuna.models.retrieval.ranked import INELIGIBLE, LOWEST, Ties, in_order, new_heap, offer, sink

_LEVELS = 15  # a code runs from minus this to this, and is stored from 0
_SPREAD = 6  # the most that a row's codes may be in root mean square, before rounding
_TILE = 16_384  # rows whose running sums stay in the cache
_WORDS = 4  # of a row, added in one pass over those sums
_RUN = 32  # bounds that are passed over together
_FEW = 16  # where under one row in so many is eligible, the scan costs more than it saves
_SHORTEST = np.float32(1e-12)


class Rows(NamedTuple):
    vectors: Floats
    ties: Ties
    norms: Floats
    cosine: bool  # whether each counts as of unit length


class Wanted(NamedTuple):
    m: int
    floor: float
    after_score: float
    after_tie: np.uint64


@inlined
def dot(row: Floats, query: Floats) -> float:
    total = 0.0
    for k in range(len(query)):
        total += np.float64(row[k]) * np.float64(query[k])
    return total


@inlined
def score_of(row: Floats, norm: np.float32, cosine: bool, query: Floats, offset: np.float32) -> np.float32:
    """Rounded only once, so that it is the same however it was reached."""
    return np.float32(dot(row, query) / (max(norm, _SHORTEST) if cosine else np.float32(1)) + offset)


@numba.njit(read_only("f4²"), cache=True, nogil=True, fastmath=True)
def quantise(rows: Floats) -> tuple[NDArray[np.uint16], Floats, Floats, Floats]:
    n, width = rows.shape
    codes = np.zeros((-(-width // (3 * _WORDS)) * _WORDS, n), np.uint16)
    steps, errors, norms = np.empty(n, np.float32), np.empty(n, np.float32), np.empty(n, np.float32)
    for i in range(n):
        largest, error, norms[i] = 1e-30, 0.0, np.sqrt(dot(rows[i], rows[i]))
        for k in range(width):
            largest = max(largest, abs(rows[i, k]))
        steps[i] = max(largest / _LEVELS, norms[i] / (_SPREAD * np.sqrt(max(width, 1))))
        for k in range(width):
            code = np.rint(np.float64(rows[i, k]) / steps[i])
            codes[k // 3, i] |= int(code + _LEVELS) << 5 * (k % 3)
            error += (rows[i, k] - steps[i] * code) ** 2
        errors[i] = np.sqrt(error)
    return codes, steps, errors, norms


@inlined
def _weights(whole: NDArray[np.int16], word: int) -> tuple[int, int, int]:
    """For a word's three codes. Each takes off the higher ones, which spares masking them."""
    a, b, c = whole[3 * word], whole[3 * word + 1], whole[3 * word + 2]
    return a, b - 32 * a, c - 32 * b


@inlined
def _product(word: int, weights: tuple[int, int, int]) -> int:
    return word * weights[0] + (word >> 5) * weights[1] + (word >> 10) * weights[2]


@subroutine
def _sums(codes: NDArray[np.uint16], query: Floats) -> tuple[NDArray[np.int16], np.float32, np.float32]:
    """Each row's codes times the query in whole units; that unit; and the length that rounding to it lost.

    Sums are kept to 16 bits, so that one instruction serves 32 rows. They may wrap on the way, but by
    Cauchy-Schwarz the unit is large enough for every total to fit.
    """
    root = np.sqrt(max(len(query), 1))
    unit = max(np.sqrt(dot(query, query)), 1e-30) / (32_000 / ((_SPREAD + 0.5) * root) - root / 2)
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
        for k in range(0, len(codes), _WORDS):
            at = max(first, 0)
            w, x, y, z = codes[k, at:], codes[k + 1, at:], codes[k + 2, at:], codes[k + 3, at:]
            a = _weights(whole, k)
            b = _weights(whole, k + 1)
            c = _weights(whole, k + 2)
            d = _weights(whole, k + 3)
            for i in range(len(tile)):
                tile[i] += _product(w[i], a) + _product(x[i], b) + _product(y[i], c) + _product(z[i], d)
    return sums, np.float32(unit), np.float32(np.sqrt(lost))


@helper
def _any_reaches(bounds: Floats, first: int, bar: np.float32) -> bool:
    found = False
    for i in range(_RUN):  # no early exit, so that it takes a few vector instructions
        found |= bounds[np.uint64(first + i)] >= bar
    return found


@kernel("(f4² u8 f4 bool) (u2² f4 f4) f4 f4 (int float float uint)")
def top(
    indexed: Plain, quantised: Plain, query: Floats, offsets: Floats, wanted: Plain
) -> tuple[Numbers, Floats]:
    """`indexed` is `Rows`, `quantised` the codes, steps and errors, and `offsets` each row's."""
    (rows, ties, norms, cosine), (codes, steps, errors) = indexed, quantised
    m, floor, after_score, after_tie = wanted[0], wanted[1], np.float32(wanted[2]), wanted[3]
    numbers, scores = new_heap(m, floor)
    if not m:
        return numbers, scores
    eligible, bounds = 0, np.empty(len(rows) + _RUN, np.float32)
    bounds[len(rows) :] = INELIGIBLE
    for i in range(len(rows)):
        eligible += offsets[i] > INELIGIBLE
    if eligible * _FEW < len(rows):
        for i in range(len(rows)):
            bounds[i] = offsets[i] - LOWEST
    else:
        sums, unit, lost = _sums(codes, query)
        length = np.float32(np.sqrt(dot(query, query)))
        lost += np.float32(1e-5) * length  # for float error
        for i in range(len(rows)):
            estimate = sums[i] * unit * steps[i]
            scale = np.float32(1) / max(norms[i], _SHORTEST) if cosine else np.float32(1)
            doubt = errors[i] * (length + lost) + norms[i] * lost  # Cauchy-Schwarz
            listed = scale * (estimate - doubt) + offsets[i] > after_score
            bounds[i] = INELIGIBLE if listed else scale * (estimate + doubt) + offsets[i]

    # Score the m highest bounds first. That raises the bar so far that few other rows can reach it.
    likeliest, highest = new_heap(m, floor)
    for run in range(0, len(rows), _RUN):
        for i in range(run, run + _RUN * _any_reaches(bounds, run, highest[0])):
            if bounds[i] > highest[0]:
                sink(likeliest, highest, ties, i, bounds[i])

    def score_in_full(i: Any) -> None:
        bounds[i] = INELIGIBLE
        score = score_of(rows[i], norms[i], cosine, query, offsets[i])
        offer(numbers, scores, ties, (after_score, after_tie), i, score)

    for likely in likeliest:
        if likely >= 0:
            score_in_full(likely)
    for run in range(0, len(rows), _RUN):
        for i in range(run, run + _RUN * _any_reaches(bounds, run, scores[0])):
            if bounds[i] >= scores[0]:
                score_in_full(i)
    return in_order(numbers, scores, ties)
