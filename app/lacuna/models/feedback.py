"""Ratings, their scale, and what each user thinks of each item."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from lacuna.models.arrays import Floats, Numbers, fingerprints
from lacuna_client.limits import MAGNITUDE

if TYPE_CHECKING:
    from scipy.sparse import csr_array

USUAL_SCALES: list[tuple[float, float]] = [
    *((0, 1), (-1, 1), (1, 5), (0.5, 5), (0, 5)),
    *((1, 10), (0, 10), (-10, 10), (0, 20), (0, 100)),
]
STRAY_SHARE = 0.001
FEW_RATINGS = 30  # fewer, all of one star, do not show that the scale ends there


class Scale(NamedTuple):
    low: float
    high: float

    @classmethod
    def holding(cls, ratings: Floats) -> "Scale":
        return RatingTally().plus(ratings).scale


STARS = (Scale(1, 5), Scale(0.5, 5))  # until the ratings say otherwise
_LOWS, _HIGHS = np.array(USUAL_SCALES).T


class RatingTally(NamedTuple):
    """All that the choice of a scale depends on."""

    ratings: int = 0
    outside: Sequence[int] = (0,) * len(USUAL_SCALES)
    least: float = MAGNITUDE
    most: float = -MAGNITUDE

    def plus(self, ratings: Floats, sign: int = 1) -> Self:
        """NaN is no rating. Taking ratings away, by a sign of -1, does not narrow the range."""
        values, counts = np.unique(ratings[~np.isnan(ratings)], return_counts=True)
        if not len(values):
            return self
        below = np.concatenate([[0], counts.cumsum()])
        inside = below[values.searchsorted(_HIGHS, "right")] - below[values.searchsorted(_LOWS)]
        return type(self)(
            self.ratings + sign * int(below[-1]),
            (self.outside + sign * (below[-1] - inside)).tolist(),
            min(self.least, float(values[0])),
            max(self.most, float(values[-1])),
        )

    @property
    def scale(self) -> Scale:
        """The smallest usual scale that holds all but stray ratings; failing that, their own range."""
        for stars in STARS if self.ratings < FEW_RATINGS else ():
            if not self.outside[USUAL_SCALES.index(stars)]:
                return stars
        for usual, outside in zip(USUAL_SCALES, self.outside, strict=True):
            if outside <= STRAY_SHARE * self.ratings:
                return Scale(*usual)
        least, most = self.least, self.most
        return Scale(least, most) if least < most else Scale(min(least, 0), max(most, 0))


def strengths(kind_weights: Floats, ratings: Floats, weights: Floats, scale: Scale) -> Floats:
    """How much each event is a like (1 for a plain one) or a dislike. An absent rating or weight is NaN.

    A rating runs from -1 at the bottom of the scale, through 0 at its midpoint, to 1 at the top.
    A weight such as a play count enters by its logarithm, so that one obsession does not drown the rest.
    """
    liking = np.clip((2 * ratings - scale.low - scale.high) / (scale.high - scale.low), -1, 1)
    liking = np.where(np.isnan(ratings), kind_weights, liking * np.abs(kind_weights))
    return np.where(np.isnan(weights), liking, liking * np.log2(1 + weights)).astype(np.float32)


@dataclass(frozen=True)
class Pairs:
    """One entry for each user and item that have met, over all kinds of feedback, in order of user."""

    users: Numbers
    items: Numbers
    strengths: Floats  # a like above 0, a dislike below
    ratings: Floats  # the latest, or NaN
    timestamps: NDArray[np.float64]  # the latest, or NaN

    def matrix(self, values: NDArray[np.floating], shape: tuple[int, int]) -> "csr_array":
        """`values`, one for each pair, as users × items. Zeros stay stored."""
        from scipy.sparse import csr_array  # slow to load, and an import of a file needs only the scales

        starts = np.searchsorted(self.users, np.arange(shape[0] + 1, dtype=np.int32)).astype(np.int32)
        return csr_array((values, self.items, starts), shape)


class FeedbackWeights(NamedTuple):
    """How to read feedback. A recommender keeps the one that it was trained with."""

    kind_weights: Mapping[str, float]  # in place of the kinds' usual weights
    scale: Scale | None  # None while no rating has been seen


def rating_checksums(ratings: "csr_array", item_ids: Iterable[str]) -> NDArray[np.uint64]:
    """One number for each user, which changes when any of their ratings does. NaN is no rating."""
    terms = fingerprints(item_ids)[ratings.indices]
    terms *= np.where(np.isnan(ratings.data), 0, ratings.data.view(np.uint32) + 1)
    sums: NDArray[np.uint64] = np.add.reduceat(terms, ratings.indptr[:-1])
    return sums
