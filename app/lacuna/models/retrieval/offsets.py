"""What a row's score has beside its inner product."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from lacuna.models.arrays import NO_ITEMS, NO_WEIGHTS, Floats, Mask, Numbers
from lacuna.models.kernels import kernel
from lacuna.models.retrieval.ranked import INELIGIBLE


class Links(NamedTuple):
    """weights @ matrix[history], for a CSR matrix. History past its last row has no links."""

    history: Numbers
    weights: Floats
    starts: Numbers
    targets: Numbers
    values: Floats

    @classmethod
    def of(cls, history: Numbers, weights: Floats, matrix: csr_array) -> "Links":
        return cls(history, weights, matrix.indptr, matrix.indices, matrix.data)

    @classmethod
    def to(cls, numbers: Numbers, values: Floats) -> "Links":
        """So much for each of these rows."""
        starts = np.array([0, len(numbers)], np.int32)
        return cls(starts[:1], np.ones(1, np.float32), starts, numbers, values)


class Boost(NamedTuple):
    """For every row, the log of a factor on its odds; and bounds on those."""

    log_odds: Floats
    least: float
    most: float


NO_LINKS = Links(NO_ITEMS, NO_WEIGHTS, NO_ITEMS, NO_ITEMS, NO_WEIGHTS)
NO_BOOST = Boost(NO_WEIGHTS, 0, 0)


class Offsets(NamedTuple):
    """bias_weight * bias + boost_weight * boost + shift + links. No weight is negative."""

    bias: Floats = NO_WEIGHTS
    bias_weight: float = 0
    links: Links = NO_LINKS
    boost: Boost = NO_BOOST
    boost_weight: float = 0
    shift: float = 0

    def of_all(self, allowed: Mask, excluded: Numbers) -> Floats:
        """Each row's, or INELIGIBLE."""
        dense = self.bias, self.bias_weight, self.boost.log_odds, self.boost_weight, self.shift
        return _of_all(*dense, *self.links, allowed, excluded)[0]


@kernel("f4 float f4 float float i4 f4 i4 i4 f4 ? i4")
def _of_all(
    bias: Floats,
    bias_weight: float,
    boost: Floats,
    boost_weight: float,
    shift: float,
    history: Numbers,
    weights: Floats,
    starts: Numbers,
    targets: Numbers,
    values: Floats,
    allowed: Mask,
    excluded: Numbers,
) -> tuple[Floats, np.float32]:
    """The second value is of no use, except that the compiler keeps the loop that makes it."""
    touched = np.float32(0)
    for item in history:  # one read of each cache line, so that their fetches from memory overlap
        if item < len(starts) - 1:
            for link in range(np.uint32(starts[item]), np.uint32(starts[item + 1]), 16):
                touched += values[link] + np.float32(targets[link])
    offsets = np.empty(len(allowed), np.float32)
    for i in range(len(allowed)):
        offsets[i] = np.float32(shift) if allowed[i] else INELIGIBLE
    for terms, weight in ((bias, np.float32(bias_weight)), (boost, np.float32(boost_weight))):
        for i in range(min(len(terms), len(offsets)) if weight else 0):
            offsets[i] += weight * terms[i]
    for h, item in enumerate(history):
        if item < len(starts) - 1:
            weight = weights[h]
            for link in range(np.uint32(starts[item]), np.uint32(starts[item + 1])):
                offsets[np.uint32(targets[link])] += weight * values[link]  # unsigned: no test for wrapping
    for item in excluded:
        if 0 <= item < len(offsets):
            offsets[item] = INELIGIBLE
    return offsets, touched
