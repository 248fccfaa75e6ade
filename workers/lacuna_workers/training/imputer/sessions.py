"""What ratings given at about the same time add: features for Ae²I, and a correction of the blend."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import nnls
from scipy.sparse import csr_array
from sklearn.linear_model import RidgeCV

from lacuna.models.arrays import Floats, Mask, Numbers
from lacuna.models.artifact import Artifact
from lacuna.models.imputer.sessions import Timelines, Times, nearby
from lacuna_workers.training.imputer.lowrank import LowRank
from lacuna_workers.training.imputer.scores import bias_baseline, sureness

PAUSES = 0.5, 60, 1800  # seconds without a rating that end a session: from one page to one visit
DAMPING = 2  # ratings
MOST_RATINGS = 100_000  # of a fold: enough for a few dozen weights
RIDGES = 10.0 ** np.arange(0, 4.5, 0.5)


def timelines_of(users: Numbers, items: Numbers, ratings: Floats, timestamps: Times) -> Timelines:
    """From every rating, standardised. Those with a NaN time are left out."""
    dated = np.flatnonzero(~np.isnan(timestamps))
    dated = dated[np.lexsort((timestamps[dated], users[dated]))]
    starts = users[dated].searchsorted(np.arange(users.max() + 2))
    return Timelines(starts, timestamps[dated], items[dated], ratings[dated])


def item_features(values: csr_array, timestamps: Times) -> Floats:
    """(items, 3 × PAUSES): over an item's sessions, the others' mean bias and residual, and the log size.

    An item that is rated on one page with well-liked ones, or in a generous mood, is not like one that is
    rated alone. That says most about an item with few ratings.
    """
    users, items = values.tocoo().coords
    baseline = bias_baseline(values)
    residuals = values.data - baseline.at(users, items)
    starts, times, items, residuals = timelines_of(users, items, residuals, timestamps)
    users = np.arange(len(starts) - 1, dtype=np.int32).repeat(np.diff(starts))
    biases = baseline.right[items, 1]
    biases -= (np.bincount(users, biases) / np.bincount(users).clip(1))[users]  # as against the user's usual
    pauses = np.where(np.diff(users, prepend=-1), np.inf, np.diff(times, prepend=0))
    ratings = np.bincount(items, minlength=values.shape[1]) + DAMPING

    def by_item(each: NDArray[np.floating]) -> NDArray[np.float64]:
        return np.bincount(items, each - each.mean(), len(ratings)) / ratings

    columns = []
    for pause in PAUSES:
        session = np.cumsum(pauses > pause) - 1
        sizes = np.bincount(session).astype(np.float32)[session]
        columns += [by_item((np.bincount(session, x)[session] - x) / sizes) for x in (biases, residuals)]
        columns.append(by_item(np.log(sizes)))
    features = np.column_stack(columns).astype(np.float32)
    features -= features.mean(0)
    scaled: Floats = features / (2 * features.std(0) + 1e-4)
    return scaled


def fit(values: csr_array, timestamps: Times, folds: Iterable[tuple[Mask, LowRank]]) -> Artifact | None:
    """The correction, or None if time does not clearly help. Each fold has a blend that did not see it."""
    (rows, cells), columns = (numbers.astype(np.int32) for numbers in values.tocoo().coords), []
    for held, blend in folds:
        chosen = np.flatnonzero(held & ~np.isnan(timestamps))
        chosen = chosen[:: 1 + len(chosen) // MOST_RATINGS]
        users, items = rows[chosen], cells[chosen]
        timelines = timelines_of(rows, cells, values.data, np.where(held, np.nan, timestamps))
        estimates = blend.at(users, items)
        features, company = nearby(timelines, *blend, users, timestamps[chosen], estimates)
        columns.append((features, company, values.data[chosen] - estimates))
    features, company, errors = map(np.concatenate, zip(*columns, strict=True))
    if len(errors) <= 2 * features.shape[1]:
        return None

    ridge = RidgeCV(RIDGES, fit_intercept=False, store_cv_results=True).fit(features.astype(float), errors)
    gains = np.square(errors) - ridge.cv_results_[:, RIDGES.tolist().index(ridge.alpha_)]
    if not (share := sureness(gains)):
        return None
    # The share of the squared error that goes, by least squares on the pair's company.
    narrowing, _ = nnls(company, share * gains / np.square(errors).mean())
    return Artifact(arrays={"weights": (share * ridge.coef_).astype(np.float32), "narrowing": narrowing})
