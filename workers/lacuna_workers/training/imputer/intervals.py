"""80% intervals from held-out errors.

A margin is the user's spread × the item's spread × a quantile of the errors so scaled, among
estimates at about the same level: near the top of the scale, errors are mostly downwards.
"""

import numpy as np
from numpy.typing import NDArray

from lacuna.models.arrays import Floats, Numbers
from lacuna.models.imputer.model import Reals

TAIL = 0.1
SHRINKAGE = 12  # errors that a user or item needs before their own count as much as their peers'
LEVELS, PER_LEVEL = 12, 500


def spreads(squares: Reals, owners: Numbers, activity: NDArray[np.int64]) -> tuple[Floats, Reals]:
    """Each user's (or item's) typical error, relative to everyone's.

    Also its value at each error when that error is left out, which is what a new one would meet.
    """
    relative = (squares + 1e-12) / (squares.mean() + 1e-12)
    rarity = 1 / np.sqrt(activity + 1)
    rarity -= rarity[owners].mean()
    slope = max(rarity[owners] @ relative, 0) / (rarity[owners] @ rarity[owners] + 1)
    expected = np.maximum(1 + slope * rarity, 0.25)
    totals = np.bincount(owners, relative, len(activity)) + SHRINKAGE * expected
    sizes = np.bincount(owners, minlength=len(activity)) + SHRINKAGE
    left_out = (totals[owners] - relative) / (sizes[owners] - 1)
    return np.sqrt(totals / sizes, dtype=np.float32), np.sqrt(left_out)


def with_unknown(known: Floats, loss: float) -> Floats:
    """Append the spread of an unknown one, whose errors are `loss` times as large as the model's.

    It might be one of the noisy ones, so its interval is at least as wide as most of theirs.
    """
    return np.append(known, np.float32(max(loss, float(np.quantile(known, 0.95)), 1.1)))


def margins(estimates: Reals, scaled_errors: Reals) -> NDArray[np.float64]:
    """(3, levels): the mean estimate at each level, and the margins below and above it."""
    groups = np.array_split(np.argsort(estimates), np.clip(len(estimates) // PER_LEVEL, 1, LEVELS))
    levels = [estimates[group].mean() for group in groups]
    # Weibull's positions make the coverage of a fresh error right in expectation, for any count.
    below, above = np.transpose(
        [np.quantile(scaled_errors[group], [TAIL, 1 - TAIL], method="weibull") for group in groups]
    )
    return np.stack([levels, np.maximum(-below, 0), np.maximum(above, 0)])
