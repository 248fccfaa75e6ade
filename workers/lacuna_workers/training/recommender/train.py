"""Train a recommender: fit and score it without some likes, then fit it on everything."""

from dataclasses import replace

import numpy as np

from lacuna.models.arrays import Mask
from lacuna.models.artifact import Artifact
from lacuna.models.recommender.data import Interactions
from lacuna.models.recommender.model import Recommender
from lacuna.models.vocabulary import Vocabulary
from lacuna_client.errors import Invalid
from lacuna_workers.evaluation import splits
from lacuna_workers.evaluation.metrics import model_lists, popular_lists
from lacuna_workers.training.monitor import Monitor
from lacuna_workers.training.recommender.config import RecommenderConfig
from lacuna_workers.training.recommender.first_stage import FirstStage
from lacuna_workers.training.recommender.paper_preset import PaperPreset

__all__ = ["RecommenderConfig", "train"]

DEPTH = 100


def train(
    data: Interactions,
    config: RecommenderConfig,
    *,
    seed: int = 0,
    monitor: Monitor | None = None,
    previous: Artifact | None = None,
) -> Artifact:
    """`previous` is the active version, whose embeddings, settings and network are reused where they suit."""
    if not len(data.items):
        raise Invalid("There is nothing to train on. Import items or feedback first.")
    monitor = monitor or Monitor()
    split, keys = splits.validation(data)
    preset = (
        PaperPreset(data, config.paper, seed, monitor)
        if config.preset == "paper"
        else FirstStage(data, config, seed, monitor, previous)
    )
    metrics, baseline, gains, fair_gains = {}, {}, np.zeros(0), np.zeros(0)
    if split.test.nnz:
        model = Recommender(preset.tune(split))
        monitor.report("validation", 0.5)
        lists = model_lists(model, split, DEPTH)
        metrics, gains = lists.summary([10, DEPTH]), lists.ndcg(DEPTH)
        known = _known_to(previous, data)
        fair = lists if known.all() else model_lists(model, replace(split, candidates=known), DEPTH)
        fair_gains = fair.ndcg(DEPTH)
        baseline = popular_lists(split, DEPTH).summary([10, DEPTH])
    artifact = preset.final()
    artifact.manifest |= {
        "config": config.model_dump(mode="json"),
        "seed": seed,
        "metrics": metrics,
        "baseline": baseline,
    }
    return artifact.nest(
        "validation", Artifact(arrays={"keys": keys, "gains": gains, "fair_gains": fair_gains})
    )


def _known_to(previous: Artifact | None, data: Interactions) -> Mask:
    """The items that the previous version had to choose from."""
    if previous is None or "items" not in previous.manifest:
        return np.ones(len(data.items), bool)
    return Vocabulary(previous.part("items")).numbers(data.items) >= 0
