"""Train a recommender on part of the data, and score it on the rest."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

import numpy as np

from lacuna.models.artifact import Artifact
from lacuna.models.recommender.data import Interactions
from lacuna.models.recommender.model import Recommender
from lacuna_client.errors import Invalid
from lacuna_client.types.evaluation import Figures, RecommenderTrial
from lacuna_workers.evaluation import splits
from lacuna_workers.evaluation.baselines import beside_baselines
from lacuna_workers.evaluation.metrics import model_lists
from lacuna_workers.evaluation.splits import Split
from lacuna_workers.training.monitor import Monitor
from lacuna_workers.training.recommender.embeddings import cache_of
from lacuna_workers.training.recommender.holdout import is_dated
from lacuna_workers.training.recommender.links import fit_links
from lacuna_workers.training.recommender.train import RecommenderConfig, train

MOST_USERS = 20_000  # are scored; more would hardly narrow the intervals


@dataclass
class Trainer:
    """Trains from nothing each time, except that a text is encoded once."""

    config: RecommenderConfig
    monitor: Monitor
    cache: Artifact | None = None

    def __call__(self, data: Interactions, seed: int = 0) -> Artifact:
        artifact = train(data, self.config, seed=seed, monitor=self.monitor, previous=self.cache)
        self.cache = cache_of(artifact)
        return artifact


def split_for(data: Interactions, trial: RecommenderTrial, seed: int) -> tuple[Split, str]:
    """The split that a trial asks for, and what it holds out in words."""
    rng = np.random.default_rng(seed)
    name = trial.split or ("time" if trial.cut or is_dated(data.log) else "ratio")
    if name == "time":
        moment = trial.cut.replace(tzinfo=trial.cut.tzinfo or UTC).timestamp() if trial.cut else None
        moment = splits.moment_after(data, trial.share) if moment is None else moment
        when = datetime.fromtimestamp(moment, UTC)
        return splits.by_time(data, moment), f"the events from {when:%Y-%m-%d %H:%M} UTC on"
    if trial.cut:
        raise Invalid(f"A cut is for the split by time, not for the {name} split.")
    if name == "cold":
        return splits.cold_items(data, trial.share, rng), f"the events of {1 - trial.share:.0%} of the items"
    if name == "per-user":
        return splits.per_user(data, trial.p, rng), f"all but {trial.p} of each user's likes"
    return splits.per_user(data, trial.share, rng), f"{1 - trial.share:.0%} of each user's likes"


def evaluate_ranking(
    split: Split, trainer: Callable[[Interactions], Artifact], cutoffs: Sequence[int]
) -> Figures:
    """The model beside the baselines. Where only new items are ranked, also how they fare among all items."""
    if not split.test.nnz + split.repeats.nnz:
        raise Invalid("This split hides no like of a user who keeps one. Choose another, or add feedback.")
    model, split = Recommender(trainer(split.train)), split.at_most(MOST_USERS)
    figures = beside_baselines(model, split, cutoffs, fit_links(split.train.strengths))
    if not split.candidates.all():
        unfiltered = replace(split, candidates=np.ones_like(split.candidates))
        figures["model, among all items"] = model_lists(model, unfiltered, max(10, *cutoffs)).figures(cutoffs)
    return figures
