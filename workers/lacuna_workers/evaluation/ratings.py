"""Scoring the imputer on ratings that it was not trained on."""

from itertools import pairwise

import numpy as np

from lacuna.models.arrays import Mask
from lacuna.models.artifact import Artifact
from lacuna.models.imputer.data import Ratings
from lacuna.models.imputer.model import Estimates, Imputer
from lacuna.models.vocabulary import Strings, Vocabulary
from lacuna_client.errors import Invalid
from lacuna_workers.training.imputer import join, plan, train_part
from lacuna_workers.training.imputer.lowrank import counts
from lacuna_workers.training.imputer.scores import bias_baseline, coverage, errors
from lacuna_workers.training.imputer.sessions import timelines_of
from lacuna_workers.training.imputer.splits import select
from lacuna_workers.training.monitor import Monitor, Part


def train(ratings: Ratings, preset: str, seed: int, monitor: Monitor) -> Artifact:
    """The whole training, one part after another in this process."""
    planned = plan(ratings, preset, seed)
    spans = pairwise(np.linspace(0, 1, planned.parts + 1))
    parts = [
        train_part(ratings, planned, index, Part(monitor, "imputer", span))
        for index, span in enumerate(spans)
    ]
    return join(ratings, planned, parts, Monitor())


def evaluate_imputer(
    ratings: Ratings, *, preset: str = "default", test_share: float = 0.1, seed: int = 0, monitor: Monitor
) -> dict[str, dict[str, float]]:
    """Hold out a random share, and train on the rest. Gives each method's metrics."""
    count = ratings.values.nnz
    if not 1 <= round(test_share * count) < count:
        raise Invalid(
            f"Holding out {test_share:.0%} of {count} ratings leaves nothing to test or to train on."
        )
    held = np.random.default_rng([seed, 1]).permutation(count) < round(test_share * count)
    training, test = select(ratings.values, ~held), select(ratings.values, held).tocoo()
    imputer = Imputer(train(rated_only(ratings, ~held), preset, seed, monitor))
    users, items = test.coords
    estimates = held_out_estimates(imputer, ratings, held)
    baseline = np.clip(bias_baseline(training).at(users, items), *ratings.scale)
    return {
        "lacuna": errors(estimates.rating, test.data)
        | {"coverage": coverage(estimates.low, estimates.high, test.data)},
        "biases": errors(baseline, test.data),
    }


def held_out_estimates(model: Imputer, ratings: Ratings, held: Mask) -> Estimates:
    """As serving gives them: by text for an item that has no rating left, and at each rating's time."""
    rows, columns = ratings.values.tocoo().coords
    user_numbers, item_numbers = model.users.numbers(ratings.users), model.items.numbers(ratings.items)
    users, items = user_numbers[rows], item_numbers[columns]
    scores = model.scores(users[held], items[held])
    if model.text_prior and ratings.terms is not None:
        new = np.flatnonzero(items[held] < 0)
        texts = [ratings.terms[column] for column in columns[held][new].tolist()]
        for at, user, factors in zip(new, users[held][new], model.text_prior.of_texts(texts), strict=True):
            if factors is not None:
                scores.standard[at] = model.by_user.factors[user] @ factors
                scores.spread[at] = model.by_user.spread[user] * model.text_prior.spread
    if ratings.timestamps is not None:
        standard = model.standardised(ratings.values.data).astype(np.float32)
        timelines = timelines_of(rows, items, standard, np.where(held, np.nan, ratings.timestamps))
        factors = model.by_user.factors[user_numbers]
        scores = model.in_session(
            scores, timelines, factors, rows[held].astype(np.int32), ratings.timestamps[held]
        )
    return model.estimates(scores)


def rated_only(ratings: Ratings, kept: Mask) -> Ratings:
    """The `kept` ratings, without the users and items that have none left."""
    values = select(ratings.values, kept)
    users, items = map(np.flatnonzero, counts(values))
    return Ratings(
        Vocabulary.of(ratings.users[user] for user in users.tolist()),
        Vocabulary.of(ratings.items[item] for item in items.tolist()),
        values[users][:, items],
        ratings.scale,
        None if ratings.timestamps is None else ratings.timestamps[kept],
        None if ratings.terms is None else Strings.of(ratings.terms[item] for item in items.tolist()),
        None if ratings.unrated is None else ratings.unrated[users][:, items],
    )
