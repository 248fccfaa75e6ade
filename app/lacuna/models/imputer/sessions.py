"""What the ratings that a user gave at about the same time say of another.

Ratings of one session share a mood, and those of one page are often alike. At each of several time scales,
the nearby ratings give their mean residual, and how much higher than this pair they were expected to be.
"""

from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from lacuna.models.arrays import Floats, Numbers

SCALES = 0.5, 15.0, 90.0, 900.0, 3e4, 2e6  # seconds: from one page to a month's drift
NEAREST = 64  # ratings
PER_SCALE = 5
FEATURES = PER_SCALE * len(SCALES)

Times = NDArray[np.float64]


class Timelines(NamedTuple):
    """Users' dated ratings, one user after another and oldest first."""

    starts: NDArray[np.int64]
    times: Times
    items: Numbers
    ratings: Floats  # standardised


@njit(cache=True, fastmath={"reassoc", "contract"}, nogil=True, error_model="numpy")
def nearby(
    timelines: Timelines, left: Floats, right: Floats, users: Numbers, times: Times, estimates: Floats
) -> tuple[Floats, Floats]:
    """(pairs, FEATURES), and (pairs, scales) of company from 0 to 1. Both are 0 for a NaN time.

    `users` are rows of both `timelines` and `left`, and left @ right.T estimates the ratings.
    """
    features = np.zeros((len(users), FEATURES), np.float32)
    company = np.zeros((len(users), len(SCALES)), np.float32)
    sums = np.empty((len(SCALES), 4))  # weighted: 1, the residual, the rating and its square
    for pair, user in enumerate(users):
        if np.isnan(times[pair]):
            continue
        start, end, factors = timelines.starts[user], timelines.starts[user + 1], left[user]
        after = start + np.searchsorted(timelines.times[start:end], times[pair])
        before = after - 1
        sums[:] = 0
        for _ in range(min(NEAREST, end - start)):
            earlier = times[pair] - timelines.times[before] if before >= start else np.inf
            later = timelines.times[after] - times[pair] if after < end else np.inf
            if earlier < later:
                at, before = before, before - 1
            else:
                at, after = after, after + 1
            rating, item, expected = timelines.ratings[at], right[timelines.items[at]], np.float32(0)
            for k in range(len(factors)):
                expected += factors[k] * item[k]
            for scale, seconds in enumerate(SCALES):
                weight = np.exp(-min(earlier, later) / seconds)
                sums[scale, 0] += weight
                sums[scale, 1] += weight * (rating - expected)
                sums[scale, 2] += weight * rating
                sums[scale, 3] += weight * rating**2
        for scale in range(len(SCALES)):
            count, residual, total, squares = sums[scale, 0], sums[scale, 1], sums[scale, 2], sums[scale, 3]
            above = total - count * estimates[pair]
            variance = (squares - total**2 / (count + 1e-9) + 1) / (count + 1)
            row = features[pair, PER_SCALE * scale :]
            row[0], row[1] = residual / (count + 1), (above - residual) / (count + 1)
            row[2], row[3] = residual / (count + 6), (above - residual) / (count + 6)
            row[4] = above / (count + 1) / (variance + 0.3)  # a run of equal ratings tends to go on
            company[pair, scale] = count / (count + 2)
    return features, company
