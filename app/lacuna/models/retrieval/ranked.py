"""Rows in order of score, and the heap in which kernels keep the best so far."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lacuna.models.arrays import Floats, Mask, Numbers
from lacuna.models.kernels import helper, inlined, kernel, subroutine

Ties = NDArray[np.uint64]

INELIGIBLE = np.float32(-np.inf)
LOWEST = np.float32(-1e38)  # below any score


class Place(NamedTuple):
    """A position in a ranking, which runs by falling score and then by rising tie-break."""

    score: float
    tie: int


TOP = Place(np.inf, 0)


class Ranked(NamedTuple):
    numbers: Numbers
    scores: Floats

    def take(self, which: Mask | NDArray[np.intp]) -> "Ranked":
        return Ranked(self.numbers[which], self.scores[which])

    def first(self, m: int) -> "Ranked":
        return Ranked(self.numbers[:m], self.scores[:m])

    def plus(self, other: "Ranked") -> "Ranked":
        return Ranked(np.append(self.numbers, other.numbers), np.append(self.scores, other.scores))

    def best(self, ties: Ties, m: int, excluded: Numbers, after: Place = TOP) -> "Ranked":
        """The best `m` past `after`, in order."""
        return Ranked(*_best(*self, ties, m, np.sort(excluded), after.score, np.uint64(after.tie)))

    def bar(self, m: int) -> float:
        """What a row must score to join the best `m`."""
        return self.scores.item(m - 1) if 0 < m <= len(self.scores) else float(LOWEST)


@inlined
def _worse(score: np.float32, number: int, rival_score: np.float32, rival: int, ties: Ties) -> bool:
    if score != rival_score:
        return bool(score < rival_score)
    return bool(rival >= 0 and (number < 0 or ties[number] > ties[rival]))


@subroutine
def new_heap(m: int, floor: float) -> tuple[Numbers, Floats]:
    """Numbers and scores, with the worst at the root. An empty slot has number -1, and scores `floor`."""
    return np.full(m, -1, np.int32), np.full(m, floor, np.float32)


@helper
def sink(numbers: Numbers, scores: Floats, ties: Ties, number: int, score: np.float32) -> None:
    """Replace the root."""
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


@inlined
def offer(
    numbers: Numbers,
    scores: Floats,
    ties: Ties,
    after: tuple[np.float32, np.uint64],
    number: int,
    score: np.float32,
) -> None:
    """Admit a row that lies past `after` and beats the root."""
    past = score < after[0] or (score == after[0] and ties[number] > after[1])
    if past and _worse(scores[0], numbers[0], score, number, ties):
        sink(numbers, scores, ties, number, score)


@subroutine
def in_order(numbers: Numbers, scores: Floats, ties: Ties) -> tuple[Numbers, Floats]:
    """Heapsort, which leaves the empty slots last."""
    for end in range(len(numbers) - 1, 0, -1):
        number, score = numbers[end], scores[end]
        numbers[end], scores[end] = numbers[0], scores[0]
        sink(numbers[:end], scores[:end], ties, number, score)
    found = len(numbers)
    while found and numbers[found - 1] < 0:
        found -= 1
    return numbers[:found], scores[:found]


@kernel("i4 f4 u8 int i4 float uint")
def _best(
    rows: Numbers, values: Floats, ties: Ties, m: int, excluded: Numbers, after: float, after_tie: np.uint64
) -> tuple[Numbers, Floats]:
    numbers, scores = new_heap(min(m, len(rows)), float(LOWEST))
    for at in range(len(rows) if m else 0):
        if values[at] >= scores[0]:
            place = np.searchsorted(excluded, rows[at])
            if place == len(excluded) or excluded[place] != rows[at]:
                offer(numbers, scores, ties, (np.float32(after), after_tie), rows[at], values[at])
    return in_order(numbers, scores, ties)
