"""Exact top-M by inner product, for HTTP, export and evaluation alike."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numba
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from lacuna.models.arrays import Floats, Mask, Numbers
from lacuna.models.retrieval import scan

INELIGIBLE = scan.INELIGIBLE


class UserQuery(NamedTuple):
    """One user: scores = factors @ vector + bias_weight * bias + link_weights @ links[history]."""

    vector: Floats  # (K,), equal to weights @ factors[history]
    weights: Floats  # (history,)
    link_weights: Floats  # (history,)
    bias_weight: float


class Place(NamedTuple):
    """A position in a ranking, which runs by falling score and then by rising tie-break."""

    score: float
    tie: int

    def precedes(self, scores: Floats, ties: NDArray[np.uint64]) -> Mask:
        later: Mask = (scores < self.score) | ((scores == self.score) & (ties > np.uint64(self.tie)))
        return later


TOP = Place(np.inf, 0)


class Ranked(NamedTuple):
    numbers: Numbers
    scores: Floats

    def take(self, which: Mask | NDArray[np.intp]) -> "Ranked":
        return Ranked(self.numbers[which], self.scores[which])

    def first(self, m: int) -> "Ranked":
        return Ranked(self.numbers[:m], self.scores[:m])


@dataclass(frozen=True)
class Index:
    """Rows to be ranked by `gain * (row @ query) + offset`."""

    rows: Floats  # (n, K)
    ties: NDArray[np.uint64]  # (n,), distinct
    gains: Floats  # (n,)
    codes: NDArray[np.uint16]  # (K / 3, n), three to a word: a row is about step * code
    steps: Floats  # (n,)
    errors: Floats  # (n,): the length of row - step * code
    norms: Floats  # (n,)

    @classmethod
    def of(cls, rows: NDArray[np.floating], ties: NDArray[np.uint64] | None = None) -> Self:
        """Index `rows`. Without `ties`, equal scores go in row order."""
        exact = np.ascontiguousarray(rows, np.float32)
        ties = np.arange(len(rows), dtype=np.uint64) if ties is None else ties
        return cls(exact, ties, np.ones(len(rows), np.float32), *scan.quantise(exact))

    def by_cosine(self) -> Self:
        """The same rows, scored as if each had unit length."""
        return replace(self, gains=np.reciprocal(self.norms.clip(1e-12)))

    def top(self, query: Floats, offsets: Floats, m: int, after: Place = TOP) -> Ranked:
        """The best `m` rows past `after`. A row whose offset is INELIGIBLE is never returned."""
        rows = (self.rows, self.ties, self.gains, self.codes, self.steps, self.errors, self.norms)
        return Ranked(*scan.top(*rows, query, offsets, m, np.float32(after.score), np.uint64(after.tie)))


def taste_offsets(
    taste: UserQuery, history: Numbers, bias: Floats, links: csr_array, allowed: Mask, excluded: Numbers
) -> Floats:
    """The terms of a user's scores beside the inner product. History past the last row has no links."""
    sparse = (links.indptr, links.indices, links.data)
    offsets: Floats = _offsets(
        taste.bias_weight, bias, history, taste.link_weights, *sparse, allowed, excluded
    )[0]
    return offsets


@numba.njit(
    (numba.float32, *scan.read_only("f4", "i4", "f4", "i4", "i4", "f4", "?", "i4")), cache=True, nogil=True
)
def _offsets(
    bias_weight: float,
    bias: Floats,
    history: Numbers,
    link_weights: Floats,
    starts: Numbers,
    targets: Numbers,
    links: Floats,
    allowed: Mask,
    excluded: Numbers,
) -> tuple[Floats, np.float32]:
    """The second value is of no use, except that the compiler keeps the loop that makes it."""
    touched = np.float32(0)
    for item in history:  # one read of each cache line, so that their fetches from memory overlap
        if item < len(starts) - 1:
            for link in range(np.uint32(starts[item]), np.uint32(starts[item + 1]), 16):
                touched += links[link] + np.float32(targets[link])
    offsets = np.empty(len(bias), np.float32)
    for i in range(len(bias)):
        offsets[i] = bias_weight * bias[i] + (np.float32(0) if allowed[i] else INELIGIBLE)
    for h, item in enumerate(history):
        if item < len(starts) - 1:
            weight = link_weights[h]
            for link in range(np.uint32(starts[item]), np.uint32(starts[item + 1])):
                offsets[np.uint32(targets[link])] += weight * links[link]  # unsigned: no test for wrapping
    for item in excluded:
        if 0 <= item < len(bias):
            offsets[item] = INELIGIBLE
    return offsets, touched
