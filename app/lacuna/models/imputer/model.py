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
from lacuna.models.vocabulary import Vocabulary


class Estimates(NamedTuple):
    rating: NDArray[np.float64]
    low: NDArray[np.float64]
    high: NDArray[np.float64]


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
    """Inside, ratings are in standard deviations from their mean."""

    def __init__(self, artifact: Artifact) -> None:
        self.users = Vocabulary(artifact.part("users"))
        self.items = Vocabulary(artifact.part("items"))
        self.scale = Scale(*artifact.manifest["scale"])
        self._mean: float = artifact.manifest["plan"]["mean"]
        self._deviation: float = artifact.manifest["plan"]["deviation"]
        self._noise: float = artifact.manifest["noise"]
        self._user_factors = artifact.arrays["user_factors"]  # (users + 1, rank)
        self._item_factors = artifact.arrays["item_factors"]  # (items + 1, rank)
        self._user_root = artifact.arrays["user_root"]  # R Rᵀ is the covariance of user factors
        self._user_spread = artifact.arrays["user_spread"]  # (users + 1,)
        self._item_spread = artifact.arrays["item_spread"]  # (items + 1,)
        self._margins = artifact.arrays["margins"]  # (3, levels): estimate, margin below, margin above

    def predict(self, users: Numbers, items: Numbers) -> Estimates:
        """Estimates for pairs of numbers. An unknown one, -1, stands for the average user or item."""
        spread = self._user_spread[users] * self._item_spread[items]  # checks bounds; `products` does not
        if len(users) != len(items):
            raise ValueError("There must be as many users as items.")
        return self._estimates(products(self._user_factors, self._item_factors, users, items), spread)

    def predict_new(self, rated_items: Numbers, ratings: Floats, items: Numbers) -> Estimates:
        """Estimates for a user known only by their ratings. Ratings of unknown items count for little.

        The user's factors are average + R z with z ~ N(0, I), so z given the ratings is Gaussian.
        """
        average = self._user_factors[-1]
        rated, asked = self._item_factors[rated_items], self._item_factors[items]
        standard = (np.clip(np.asarray(ratings, np.float64), *self.scale) - self._mean) / self._deviation
        trust = 1 / (self._noise * self._item_spread[rated_items].astype(np.float64))
        design = rated @ self._user_root * trust[:, None]
        covariance = np.linalg.inv(design.T @ design + np.eye(len(average)))
        z = covariance @ (design.T @ ((standard - rated @ average) * trust))

        # The interval narrows from an unknown user's to a typical one's as the ratings pin z down.
        loadings = asked @ self._user_root
        doubt = (loadings @ covariance * loadings).sum(1) / (np.square(loadings).sum(1) + 1e-12)
        spread = np.sqrt(1 + (self._user_spread[-1] ** 2 - 1) * doubt**4) * self._item_spread[items]
        return self._estimates(asked @ average + loadings @ z, spread)

    def _estimates(self, standard: NDArray[np.floating], spread: NDArray[np.floating]) -> Estimates:
        levels, below, above = self._margins
        rating = np.clip(self._mean + self._deviation * standard.astype(np.float64), *self.scale)
        low = rating - spread * np.interp(rating, levels, below)
        high = rating + spread * np.interp(rating, levels, above)
        return Estimates(rating, np.maximum(low, self.scale.low), np.minimum(high, self.scale.high))
