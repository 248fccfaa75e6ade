"""When each item was rated, as features: what else its raters rated at about the same time.

An item that is rated on one page with well-liked ones, or in a generous mood, is not like one that is rated
alone. That says most about an item with few ratings.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from lacuna.models.arrays import Floats
from lacuna.models.imputer.sessions import Times
from lacuna_workers.training.imputer.scores import bias_baseline
from lacuna_workers.training.imputer.sessions import timelines_of

PAUSES = 0.5, 60, 1800  # seconds without a rating that end a sitting: from one page to one visit
DAMPING = 2  # ratings


def sittings(values: csr_array, timestamps: Times) -> Floats:
    """(items, 3 × PAUSES): over an item's sittings, the others' mean bias and residual, and the log size."""
    users, items = values.tocoo().coords
    baseline = bias_baseline(values)
    starts, times, items, residuals = timelines_of(
        users, items, values.data - baseline.at(users, items), timestamps
    )
    users = np.arange(len(starts) - 1, dtype=np.int32).repeat(np.diff(starts))
    biases = baseline.right[items, 1]
    biases -= (np.bincount(users, biases) / np.bincount(users).clip(1))[users]  # as against the user's usual
    pauses = np.where(np.diff(users, prepend=-1), np.inf, np.diff(times, prepend=0))
    ratings = np.bincount(items, minlength=values.shape[1]) + DAMPING

    def by_item(each: NDArray[np.floating]) -> NDArray[np.float64]:
        return np.bincount(items, each - each.mean(), len(ratings)) / ratings

    columns = []
    for pause in PAUSES:
        sitting = np.cumsum(pauses > pause) - 1
        sizes = np.bincount(sitting).astype(np.float32)[sitting]
        columns += [by_item((np.bincount(sitting, x)[sitting] - x) / sizes) for x in (biases, residuals)]
        columns.append(by_item(np.log(sizes)))
    features = np.column_stack(columns).astype(np.float32)
    features -= features.mean(0)
    scaled: Floats = features / (2 * features.std(0) + 1e-4)
    return scaled
