"""Blending held-out predictions, scoring them, and the baseline they are scored beside."""

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import nnls
from scipy.sparse import csr_array

from lacuna.models.arrays import Floats
from lacuna.models.imputer.model import Reals
from lacuna_workers.training.imputer.lowrank import LowRank, counts


def blend_weights(predictions: Floats, truth: Floats) -> NDArray[np.float64]:
    """Non-negative weights for (members, n) predictions. A weak pull to equal ones steadies a small n."""
    pull = 2 * np.eye(len(predictions))
    weights, _ = nnls(np.vstack([predictions.T, pull]), np.concatenate([truth, pull.mean(1)]))
    return np.asarray(weights)


def shrunk_weights(predictions: Floats, truth: Floats) -> NDArray[np.float64]:
    """The same, where the last member is a baseline. The others move it only as far as the data justify."""
    baseline = predictions[-1]
    steps = predictions[:-1] - baseline
    weights = blend_weights(steps, truth - baseline)
    weights *= sureness(np.square(truth - baseline) - np.square(truth - baseline - weights @ steps))
    return np.append(weights, 1 - weights.sum())


def sureness(gains: Reals) -> float:
    """The share of a fitted correction to keep, from its gain at each rating, as James and Stein shrink.

    It is 0 until the mean gain is a standard error above nothing.
    """
    standard_errors = gains.sum() / (np.linalg.norm(gains - gains.mean()) + np.abs(gains).max() + 1e-12)
    return float(1 - 1 / max(standard_errors, 1) ** 2)


def rmse(predicted: Reals, truth: Reals) -> float:
    return float(np.sqrt(np.square(predicted - truth).mean(dtype=np.float64)))


def errors(predicted: Reals, truth: Reals) -> dict[str, float]:
    return {"rmse": rmse(predicted, truth), "mae": float(np.abs(predicted - truth).mean(dtype=np.float64))}


def coverage(low: Reals, high: Reals, truth: Reals) -> float:
    return float(np.mean((low <= truth) & (truth <= high)))


def bias_baseline(values: csr_array, damping: float = 5) -> LowRank:
    """mean + user's bias + item's bias, by alternating damped means."""
    users, items = values.tocoo().coords
    per_user, per_item = counts(values)
    mean = values.data.sum(dtype=np.float64) / max(values.nnz, 1)
    residuals, user_bias = values.data - mean, np.zeros(len(per_user))
    for _ in range(5):
        item_bias = np.bincount(items, residuals - user_bias[users], len(per_item)) / (per_item + damping)
        user_bias = np.bincount(users, residuals - item_bias[items], len(per_user)) / (per_user + damping)
    return LowRank(
        np.column_stack([mean + user_bias, np.ones_like(user_bias)]).astype(np.float32),
        np.column_stack([np.ones_like(item_bias), item_bias]).astype(np.float32),
    )
