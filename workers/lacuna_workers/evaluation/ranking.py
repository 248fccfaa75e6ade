"""Train on part of the data and score on the rest, as often as asked."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lacuna.models.artifact import Artifact
from lacuna.models.recommender.data import Interactions
from lacuna.models.recommender.model import Recommender
from lacuna_client.errors import Invalid
from lacuna_workers.evaluation.metrics import model_lists, popular_lists
from lacuna_workers.evaluation.splits import Split
from lacuna_workers.training.monitor import Monitor
from lacuna_workers.training.recommender.embeddings import cache_of
from lacuna_workers.training.recommender.train import RecommenderConfig, train

CUTOFFS = (10, 50, 100, 300, 500)

Figures = Mapping[str, Mapping[str, float]]  # by method, then by metric


class Spread(NamedTuple):
    mean: float
    deviation: float | None  # the sample standard deviation over repeats; None for one run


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


def evaluate_ranking(
    split: Split, trainer: Callable[[Interactions], Artifact], cutoffs: Sequence[int] = CUTOFFS
) -> Figures:
    """The model beside popularity. Where only new items are ranked, also how they fare among all items."""
    if not split.test.nnz:
        raise Invalid("This split hides no like of a user who keeps one. Choose another, or add feedback.")
    model, depth = Recommender(trainer(split.train)), max(10, *cutoffs)
    lists = {"model": model_lists(model, split, depth), "popular": popular_lists(split, depth)}
    if not split.candidates.all():
        unfiltered = replace(split, candidates=np.ones_like(split.candidates))
        lists["model, among all items"] = model_lists(model, unfiltered, depth)
    return {method: found.summary(cutoffs) for method, found in lists.items()}


def spreads(runs: Iterable[Figures]) -> dict[str, dict[str, Spread]]:
    values: dict[str, dict[str, list[float]]] = {}
    for run in runs:
        for method, metrics in run.items():
            for metric, value in metrics.items():
                values.setdefault(method, {}).setdefault(metric, []).append(value)
    return {
        method: {
            metric: Spread(float(np.mean(found)), float(np.std(found, ddof=1)) if found[1:] else None)
            for metric, found in metrics.items()
        }
        for method, metrics in values.items()
    }


def plot_recall(figures: Mapping[str, Mapping[str, Spread]], cutoffs: Sequence[int], path: Path) -> None:
    from matplotlib.figure import Figure  # slow to import

    figure = Figure(figsize=(6, 4), layout="constrained")
    axes = figure.subplots()
    for method, metrics in figures.items():
        points = [metrics[f"recall@{m}"] for m in cutoffs]
        means, deviations = [p.mean for p in points], [p.deviation or 0 for p in points]
        axes.errorbar(cutoffs, means, deviations, marker="o", capsize=3, label=method)
    axes.set(xlabel="M", ylabel="recall@M", xlim=(0, None), ylim=(0, None))
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(path, dpi=150)
