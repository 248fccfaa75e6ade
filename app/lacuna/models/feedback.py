"""From feedback rows to what each user thinks of each item."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from lacuna.models.arrays import Floats, Numbers, fingerprints

USUAL_SCALES = [(0, 1), (-1, 1), (1, 5), (0.5, 5), (0, 5), (1, 10), (0, 10), (-10, 10), (0, 20), (0, 100)]
STRAY_SHARE = 0.001
FEW_RATINGS = 30  # fewer, all of one star, do not show that the scale ends there


class Scale(NamedTuple):
    low: float
    high: float

    @classmethod
    def holding(cls, ratings: Floats) -> Self:
        """The smallest usual scale that holds all but stray ratings; failing that, their own range."""
        if len(ratings) < FEW_RATINGS and ((ratings >= 1) & (ratings <= 5)).all():
            return cls(1, 5)
        strays = int(STRAY_SHARE * len(ratings))
        for low, high in USUAL_SCALES:
            if np.count_nonzero((ratings < low) | (ratings > high)) <= strays:
                return cls(low, high)
        least, most = float(ratings.min()), float(ratings.max())
        return cls(least, most) if least < most else cls(min(least, 0), max(most, 0))


STARS = Scale(1, 5)  # until the ratings say otherwise


def strengths(kind_weights: Floats, ratings: Floats, weights: Floats, scale: Scale) -> Floats:
    """How much each row is a like (1 for a plain one) or a dislike. An absent rating or weight is NaN.

    A rating runs from -1 at the bottom of the scale, through 0 at its midpoint, to 1 at the top.
    A weight such as a play count enters by its logarithm, so that one obsession does not drown the rest.
    """
    liking = np.clip((2 * ratings - scale.low - scale.high) / (scale.high - scale.low), -1, 1)
    liking = np.where(np.isnan(ratings), kind_weights, liking * np.abs(kind_weights))
    return np.where(np.isnan(weights), liking, liking * np.log2(1 + weights)).astype(np.float32)


class Rows(NamedTuple):
    """Feedback rows as columns, with the rows of each pair together. What is absent is NaN."""

    users: Numbers
    items: Numbers
    kind_weights: Floats
    ratings: Floats
    weights: Floats
    timestamps: NDArray[np.float64]

    def scale(self) -> Scale | None:
        given = self.ratings[~np.isnan(self.ratings)]
        return Scale.holding(given) if len(given) else None


@dataclass(frozen=True)
class Pairs:
    """One entry for each user and item that have met, over all kinds of feedback, in order of user."""

    users: Numbers
    items: Numbers
    strengths: Floats  # the sum over kinds
    ratings: Floats  # the latest, or NaN
    timestamps: NDArray[np.float64]  # the latest, or NaN

    @classmethod
    def of(cls, rows: Rows, scale: Scale | None) -> Self:
        strength = strengths(rows.kind_weights, rows.ratings, rows.weights, scale or STARS)
        first = np.ones(len(strength), bool)
        first[1:] = (rows.users[1:] != rows.users[:-1]) | (rows.items[1:] != rows.items[:-1])
        if first.all():
            return cls(rows.users, rows.items, strength, rows.ratings, rows.timestamps)
        starts, pair = np.flatnonzero(first), np.cumsum(first) - 1
        rated = np.flatnonzero(~np.isnan(rows.ratings))
        rated = rated[np.lexsort((rows.ratings[rated], np.nan_to_num(rows.timestamps[rated], nan=-np.inf)))]
        ratings = np.full(len(starts), np.nan, np.float32)
        ratings[pair[rated]] = rows.ratings[rated]  # oldest first, so the latest stays
        total, latest = np.add.reduceat(strength, starts), np.fmax.reduceat(rows.timestamps, starts)
        return cls(rows.users[starts], rows.items[starts], total, ratings, latest)

    def matrix(self, values: NDArray[np.floating], shape: tuple[int, int]) -> csr_array:
        """`values`, one for each pair, as users × items. Zeros stay stored."""
        starts = np.searchsorted(self.users, np.arange(shape[0] + 1, dtype=np.int32)).astype(np.int32)
        return csr_array((values, self.items, starts), shape)


class FeedbackWeights(NamedTuple):
    """How to read feedback. A recommender keeps the one that it was trained with."""

    kind_weights: Mapping[str, float]  # in place of the kinds' usual weights
    scale: Scale | None  # None while no rating has been seen


def rating_checksums(ratings: csr_array, item_ids: Iterable[str]) -> NDArray[np.uint64]:
    """One number for each user, which changes when any of their ratings does. NaN is no rating."""
    terms = fingerprints(item_ids)[ratings.indices]
    terms *= np.where(np.isnan(ratings.data), 0, ratings.data.view(np.uint32) + 1)
    sums: NDArray[np.uint64] = np.add.reduceat(terms, ratings.indptr[:-1])
    return sums
