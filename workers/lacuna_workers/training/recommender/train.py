"""Train a recommender of either preset, and score what will be served."""

import torch

from lacuna.models.artifact import Artifact
from lacuna.models.recommender.data import Interactions
from lacuna.models.recommender.model import Recommender
from lacuna_client.errors import Invalid
from lacuna_workers.evaluation import splits
from lacuna_workers.evaluation.promotion import regression
from lacuna_workers.evaluation.validation import gains_of, headline
from lacuna_workers.training.device import pick_device, using
from lacuna_workers.training.monitor import Monitor, Part
from lacuna_workers.training.recommender.config import RecommenderConfig
from lacuna_workers.training.recommender.default_preset import train_default
from lacuna_workers.training.recommender.embeddings import cache_of
from lacuna_workers.training.recommender.paper_preset import train_published

__all__ = ["RecommenderConfig", "train"]


def train(
    data: Interactions,
    config: RecommenderConfig,
    *,
    seed: int = 0,
    monitor: Monitor | None = None,
    previous: Artifact | None = None,
    device: torch.device | None = None,
) -> Artifact:
    """`previous` is the active version, from which as much is reused as the changes since allow.

    Unless a `device` is given, a GPU is used if there is one.
    """
    if not len(data.items):
        raise Invalid("There is nothing to train on. Import items or feedback first.")
    monitor, split = monitor or Monitor(), splits.validation(data)
    with using(device or pick_device()):
        if config.preset == "paper":
            artifact = train_published(data, split, config.paper, seed, monitor, previous)
        else:
            artifact = train_default(data, split, config, seed, monitor, previous)
    monitor.report("validation", 0.95)
    artifact.nest("served", gains_of(Recommender(artifact), split))
    artifact.manifest |= {"config": config.model_dump(mode="json"), "seed": seed, **headline(artifact)}
    if previous and artifact.manifest.get("warm") and regression(artifact, previous):
        del artifact, split
        monitor, previous = Part(monitor, "afresh"), cache_of(previous)
        return train(data, config, seed=seed, monitor=monitor, previous=previous, device=device)
    return artifact
