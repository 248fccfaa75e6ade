"""Scoring the imputer on ratings that it was not trained on."""

import numpy as np
from scipy.sparse import csr_array

from lacuna.models.artifact import Artifact
from lacuna.models.imputer.data import Ratings
from lacuna.models.imputer.model import Imputer
from lacuna.models.vocabulary import Vocabulary
from lacuna_client.errors import Invalid
from lacuna_workers.training.imputer import join, plan, train_part
from lacuna_workers.training.imputer.lowrank import counts
from lacuna_workers.training.imputer.scores import bias_baseline, coverage, errors
from lacuna_workers.training.imputer.splits import select
from lacuna_workers.training.monitor import Monitor


def train(ratings: Ratings, preset: str, seed: int, monitor: Monitor) -> Artifact:
    """The whole training, one part after another in this process."""
    planned = plan(ratings, preset, seed)
    parts = [
        train_part(ratings, planned, index, _Share(monitor, index, planned.parts))
        for index in range(planned.parts)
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
    imputer = Imputer(train(_rated_only(ratings, training), preset, seed, monitor))
    users, items = test.coords
    estimates = imputer.predict(
        imputer.users.numbers(ratings.users)[users], imputer.items.numbers(ratings.items)[items]
    )
    baseline = np.clip(bias_baseline(training).at(users, items), *ratings.scale)
    return {
        "lacuna": errors(estimates.rating, test.data)
        | {"coverage": coverage(estimates.low, estimates.high, test.data)},
        "biases": errors(baseline, test.data),
    }


def _rated_only(ratings: Ratings, values: csr_array) -> Ratings:
    """`values` without the users and items that have no rating left."""
    users, items = map(np.flatnonzero, counts(values))
    return Ratings(
        Vocabulary.of(ratings.users[user] for user in users.tolist()),
        Vocabulary.of(ratings.items[item] for item in items.tolist()),
        values[users][:, items],
        ratings.scale,
    )


class _Share(Monitor):
    """Reports one part's progress as its share of the whole."""

    def __init__(self, whole: Monitor, index: int, parts: int) -> None:
        self.whole, self.index, self.parts = whole, index, parts

    def report(self, stage: str, fraction: float, **losses: float) -> None:
        self.whole.report(stage, (self.index + fraction) / self.parts, **losses)
