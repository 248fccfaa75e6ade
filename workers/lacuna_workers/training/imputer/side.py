"""What texts, times and unrated events add: features for the members, and priors."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from sklearn.utils.extmath import randomized_svd

from lacuna.models.arrays import Floats, Mask
from lacuna.models.artifact import Artifact
from lacuna.models.imputer.data import Ratings
from lacuna.models.imputer.priors import text_bags, unit_bags
from lacuna.models.vocabulary import Strings, Vocabulary
from lacuna_workers.training.imputer.lowrank import root
from lacuna_workers.training.imputer.sessions import item_features
from lacuna_workers.training.imputer.splits import select

MOST_TERMS = 20_000
MOST_UNRATED = 5  # for each rating: a sample of so many bounds the cost of a sweep
TEXT_RANK = 32
PRIOR_RANK = 128  # directions of the bags that a prior is linear in
RIDGES = 10.0 ** np.arange(-2, 3, 0.5)  # relative to the features' mean eigenvalue


class Bags(NamedTuple):
    rows: csr_array  # (users or items, terms)
    weights: Floats


class Evidence(NamedTuple):
    """What the members learn from, besides the ratings."""

    texts: Floats | None = None  # (items, TEXT_RANK or fewer)
    unrated: csr_array | None = None
    sessions: Floats | None = None  # (items, a few); the factor model gains nothing by them

    @classmethod
    def of(cls, ratings: Ratings, training: csr_array, kept: Mask) -> Self:
        """`training` has the `kept` ratings, standardised. No other rating may shape a feature."""
        texts, unrated = ratings.terms is not None and texts_of(ratings.terms), ratings.unrated
        if unrated is not None and (most := MOST_UNRATED * ratings.values.nnz + 100_000) < unrated.nnz:
            unrated = select(unrated, np.random.default_rng(0).random(unrated.nnz) < most / unrated.nnz)
        times = None if ratings.timestamps is None else ratings.timestamps[kept]
        return cls(
            places(texts[0].rows, TEXT_RANK) if texts else None,
            unrated,
            None if times is None or np.isnan(times).all() else item_features(training, times),
        )


NO_EVIDENCE = Evidence()


class Regression(NamedTuple):
    prior: Artifact  # for `Prior`, but for its spread
    blind: Floats  # each row's factors as the other rows predict them


def texts_of(terms: Strings) -> tuple[Bags, Vocabulary] | None:
    """Weighted by inverse document frequency. None if no two items have a term in common."""
    texts = list(terms)
    counts = Counter(term for text in texts for term in text.split())
    shared = {term: count for term, count in counts.most_common(MOST_TERMS) if 1 < count < len(texts)}
    if not shared:
        return None
    vocabulary, weights = Vocabulary.of(shared), np.log(len(texts) / np.fromiter(shared.values(), np.float32))
    return Bags(text_bags(texts, vocabulary, weights), weights), vocabulary


def met(values: csr_array, unrated: csr_array | None) -> csr_array:
    """1 wherever a user has rated an item, or has an unrated event on it."""
    rated = csr_array((np.ones_like(values.data), values.indices, values.indptr), values.shape)
    return rated if unrated is None else rated + unrated


def events_of(pattern: csr_array) -> Bags:
    """From which items each user has met. A popular item says less."""
    weights = (np.bincount(pattern.indices, minlength=pattern.shape[1]) + 1).astype(np.float32) ** -0.25
    return Bags(unit_bags(pattern.indptr, pattern.indices, weights), weights)


def directions(rows: csr_array, rank: int) -> Floats:
    """(terms, rank or fewer): the leading right singular vectors."""
    rank = min(rank, *rows.shape)
    vectors: Floats = randomized_svd(rows, rank, n_oversamples=16, n_iter=4, random_state=0)[2].T
    return vectors


def places(rows: csr_array, rank: int) -> Floats:
    """The rows in their leading subspace, centred, and at a typical length of 2."""
    located: Floats = rows @ directions(rows, rank)
    located -= located.mean(0)
    located *= 2 / np.sqrt(np.square(located).sum(1).mean() + 1e-6)
    return located


def fit_prior(
    bags: Bags, factors: Floats, counts: NDArray[np.int64], error: Callable[[Floats], float]
) -> Regression:
    """Ridge regression of factors on bags, at the strength whose `blind` factors have the least `error`.

    A row with more ratings weighs more, since its factors are less noisy and less shrunk.
    """
    weights = np.sqrt(counts, dtype=np.float32)
    weights /= weights.mean()
    basis = directions(bags.rows, PRIOR_RANK)
    features = bags.rows @ basis
    centre, mean = (np.average(columns, 0, weights) for columns in (features, factors))
    features -= centre
    spectrum, rotation = np.linalg.eigh(features.T * weights @ features)
    features = features @ rotation
    moments = features.T * weights @ (factors - mean)

    def fit(ridge: float) -> tuple[Floats, Floats]:
        inverse = 1 / (spectrum.clip(0) + np.float32(ridge * spectrum.mean() + 1e-6))
        leverage = weights * (np.square(features) @ inverse + 1 / len(weights))
        slopes = moments * inverse[:, None]
        errors = factors - mean - features @ slopes
        return slopes, factors - errors / np.maximum(1 - leverage, 1e-3)[:, None]

    slopes, blind = min(map(fit, RIDGES), key=lambda fitted: error(fitted[1]))
    slopes, residuals = rotation @ slopes, factors - blind
    arrays = {
        "weights": bags.weights,
        "mean": mean - centre @ slopes,
        "table": basis @ slopes,
        "root": root(residuals.T * weights @ residuals / len(weights)).astype(np.float32),
    }
    return Regression(Artifact(arrays=arrays), blind)
