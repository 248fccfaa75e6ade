"""Fitting what nearby ratings add to the blend's estimate, on the folds that each part held out."""

from collections.abc import Iterable

import numpy as np
from scipy.optimize import nnls
from scipy.sparse import csr_array
from sklearn.linear_model import RidgeCV

from lacuna.models.arrays import Floats, Mask, Numbers
from lacuna.models.artifact import Artifact
from lacuna.models.imputer.sessions import Timelines, Times, nearby
from lacuna_workers.training.imputer.lowrank import LowRank
from lacuna_workers.training.imputer.scores import sureness

MOST_RATINGS = 100_000  # of a fold: enough for a few dozen weights
RIDGES = 10.0 ** np.arange(0, 4.5, 0.5)


def timelines_of(users: Numbers, items: Numbers, ratings: Floats, timestamps: Times) -> Timelines:
    """From every rating, standardised. Those with a NaN time are left out."""
    dated = np.flatnonzero(~np.isnan(timestamps))
    dated = dated[np.lexsort((timestamps[dated], users[dated]))]
    starts = users[dated].searchsorted(np.arange(users.max() + 2))
    return Timelines(starts, timestamps[dated], items[dated], ratings[dated])


def fit(values: csr_array, timestamps: Times, folds: Iterable[tuple[Mask, LowRank]]) -> Artifact | None:
    """Each fold comes with the blend that has not seen it. None if time does not clearly help."""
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
