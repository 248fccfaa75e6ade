"""The served imputer: a whole ensemble folded into one low-rank product, with 80% intervals.

Every per-user and per-item array ends in one extra row for the average user or item, which is
what the number -1 selects.
"""

from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from lacuna.models.arrays import Floats, Numbers
from lacuna.models.artifact import Artifact
from lacuna.models.feedback import Scale
from lacuna.models.imputer.priors import Prior, TextPrior
from lacuna.models.imputer.sessions import Timelines, Times, nearby
from lacuna.models.vocabulary import Vocabulary

Reals = NDArray[np.floating]

HALF_KNOWN = 4  # ratings of a new item, after which its interval has narrowed halfway


class Estimates(NamedTuple):
    rating: NDArray[np.float64]
    low: NDArray[np.float64]
    high: NDArray[np.float64]


class Scores(NamedTuple):
    """Estimates before they are put on the scale."""

    standard: Reals
    spread: Reals  # the typical error, as a multiple of everyone's


class Side(NamedTuple):
    """Users, or items."""

    factors: Floats  # (n, rank)
    spread: Floats  # (n,)

    def take(self, numbers: NDArray[np.integer]) -> "Side":
        return Side(self.factors[numbers], self.spread[numbers])


class Belief(NamedTuple):
    """Of one user or item: the factors are mean + R z, with z ~ N(0, I)."""

    mean: Floats
    root: Floats
    spread: float


@njit(cache=True, fastmath=True, nogil=True)
def products(left: Floats, right: Floats, rows: Numbers, columns: Numbers) -> Floats:
    """(left @ right.T)[rows, columns], without forming the product or gathering its factors."""
    out = np.empty(len(rows), np.float32)
    for pair in range(len(rows)):
        a, b = left[rows[pair]], right[columns[pair]]
        total = np.float32(0)
        for k in range(len(a)):
            total += a[k] * b[k]
        out[pair] = total
    return out


class Imputer:
    """Inside, ratings are in standard deviations from their mean.

    Each of the last four parts is None in a version whose data, or whose release, did not give it.
    """

    def __init__(self, artifact: Artifact) -> None:
        manifest, arrays = artifact.manifest, artifact.arrays
        self.users = Vocabulary(artifact.part("users"))
        self.items = Vocabulary(artifact.part("items"))
        self.scale = Scale(*manifest["scale"])
        self._mean: float = manifest["plan"]["mean"]
        self._deviation: float = manifest["plan"]["deviation"]
        self._noise: float = manifest["noise"]
        self._margins = arrays["margins"]  # (3, levels): estimate, margin below, margin above
        self.by_user = Side(arrays["user_factors"], arrays["user_spread"])
        self.by_item = Side(arrays["item_factors"], arrays["item_spread"])
        self.any_user = Belief(self.by_user.factors[-1], arrays["user_root"], self.by_user.spread[-1])

        root = arrays.get("item_root")
        self.any_item = (
            None if root is None else Belief(self.by_item.factors[-1], root, self.by_item.spread[-1])
        )
        self.text_prior = TextPrior(artifact.part("texts")) if "texts" in manifest else None
        self.event_prior = Prior(artifact.part("events")) if "events" in manifest else None
        self.sessions = artifact.part("sessions") if "sessions" in manifest else None

        # Numba compiles at a first call, which must not be a request's.
        nobody, never = np.empty(0, np.int32), np.empty(0)
        empty = Timelines(np.zeros(1, np.int64), never, nobody, np.empty(0, np.float32))
        self.in_session(self.scores(nobody, nobody), empty, self.by_user.factors[nobody], nobody, never)

    def predict(self, users: Numbers, items: Numbers) -> Estimates:
        """Estimates for pairs of numbers. An unknown one, -1, stands for the average user or item."""
        return self.estimates(self.scores(users, items))

    def scores(self, users: Numbers, items: Numbers) -> Scores:
        spread = self.by_user.spread[users] * self.by_item.spread[items]  # checks bounds; `products` does not
        if len(users) != len(items):
            raise ValueError("There must be as many users as items.")
        return Scores(products(self.by_user.factors, self.by_item.factors, users, items), spread)

    def new_user(self, belief: Belief, rated: Numbers, ratings: Floats, asked: Side) -> tuple[Floats, Scores]:
        """The factors of a user known only by their ratings, and their scores for the `asked` items."""
        loadings = asked.factors @ belief.root
        z, narrowed = self._posterior(belief, self.by_item.take(rated), ratings, loadings)
        # The interval narrows from an unknown user's to a typical one's as the ratings pin z down.
        doubt = (narrowed * loadings).sum(1) / (np.square(loadings).sum(1) + 1e-12)
        spread = np.sqrt(1 + (belief.spread**2 - 1) * doubt**4) * asked.spread
        factors = (belief.mean + belief.root @ z).astype(np.float32)
        return factors, Scores(asked.factors @ belief.mean + loadings @ z, spread)

    def new_item(self, belief: Belief, raters: Numbers, ratings: Floats) -> tuple[Floats, float]:
        """The factors and the spread of an item that the training had no rating of."""
        if not len(raters):
            return belief.mean, belief.spread
        z, _ = self._posterior(belief, self.by_user.take(raters), ratings, belief.root[:0])
        spread = np.sqrt(1 + (belief.spread**2 - 1) * HALF_KNOWN / (HALF_KNOWN + len(raters)))
        return (belief.mean + belief.root @ z).astype(np.float32), spread

    def in_session(
        self, scores: Scores, timelines: Timelines, factors: Floats, users: Numbers, times: Times
    ) -> Scores:
        """The scores at these times. `users` are rows of `timelines` and of `factors`."""
        if self.sessions is None:
            return scores
        standard = scores.standard.astype(np.float32)
        features, company = nearby(timelines, factors, self.by_item.factors, users, times, standard)
        narrowing = np.sqrt(np.maximum(1 - company @ self.sessions.arrays["narrowing"], 0.1))
        return Scores(standard + features @ self.sessions.arrays["weights"], scores.spread * narrowing)

    def standardised(self, ratings: Reals) -> NDArray[np.float64]:
        standard: NDArray[np.float64] = np.clip(np.asarray(ratings, np.float64), *self.scale) - self._mean
        return standard / self._deviation

    def estimates(self, scores: Scores) -> Estimates:
        levels, below, above = self._margins
        rating = np.clip(self._mean + self._deviation * scores.standard.astype(np.float64), *self.scale)
        low = rating - scores.spread * np.interp(rating, levels, below)
        high = rating + scores.spread * np.interp(rating, levels, above)
        return Estimates(rating, np.maximum(low, self.scale.low), np.minimum(high, self.scale.high))

    def _posterior(
        self, belief: Belief, others: Side, ratings: Floats, loadings: Floats
    ) -> tuple[Reals, Reals]:
        """Given the ratings, z is Gaussian: its mean, and `loadings` times its covariance."""
        trust = 1 / (self._noise * others.spread.astype(np.float64))
        design = others.factors @ belief.root * trust[:, None]
        residuals = (self.standardised(ratings) - others.factors @ belief.mean) * trust
        sides = np.vstack([residuals @ design, loadings]).T
        count, rank = design.shape
        if count < rank:  # Woodbury's identity leaves a smaller system
            solved = sides - design.T @ np.linalg.solve(design @ design.T + np.eye(count), design @ sides)
        else:
            solved = np.linalg.solve(design.T @ design + np.eye(rank), sides)
        return solved[:, 0], solved[:, 1:].T
