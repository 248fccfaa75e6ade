"""A generated shop whose habits are known, and a recommender of both stages for any log."""

from typing import NamedTuple

import numpy as np

from lacuna.models.artifact import Artifact
from lacuna.models.events import EventLog
from lacuna.models.kinds import Kind
from lacuna.models.recommender.data import Catalogue, Interactions
from lacuna.models.recommender.latest import DAY
from lacuna.models.recommender.model import Recommender
from lacuna.models.recommender.ranker import Live
from lacuna.models.recommender.trends import Trends
from lacuna.models.retrieval.index import Index
from lacuna.models.vocabulary import Vocabulary
from lacuna_workers.training.monitor import Monitor
from lacuna_workers.training.recommender.config import RecommenderConfig
from lacuna_workers.training.recommender.first_stage import FirstStage
from lacuna_workers.training.recommender.likeness import fit_akin, fit_text
from lacuna_workers.training.recommender.sources import SOURCES

START, USERS, VOLUMES, ITEMS = 1.6e9, 900, 100, 230
COVERS, STAPLES = VOLUMES, 2 * VOLUMES  # where their numbers begin
TITLES = [f"{('volume', 'cover', 'staple')[item // VOLUMES]} shelf{item % 7}" for item in range(ITEMS)]


def shop(users: int = USERS, seed: int = 0) -> EventLog:
    """A visit is an order of a series' next volume, its cover and often a staple; then a random view."""
    rng, rows = np.random.default_rng(seed), []
    for user in range(users):
        volume, staple = rng.integers(VOLUMES), rng.integers(STAPLES, ITEMS)
        for day in np.sort(rng.choice(200, 5, replace=False)):
            time, order, volume = START + DAY * (day + rng.random() / 2), len(rows), (volume + 1) % VOLUMES
            bought = [staple, COVERS + volume, volume][int(rng.random() < 0.3) :]
            rows += [(user, item, time, Kind.PURCHASE, 1, order) for item in bought]
            rows.append((user, rng.integers(VOLUMES), time + 60, Kind.VIEW, 0.3, -1))
    owners, items, *rest = zip(*rows, strict=True)
    return EventLog.of(
        owners, items, **dict(zip(("timestamps", "kinds", "strengths", "orders"), rest, strict=True))
    )


def first_stage(log: EventLog) -> Artifact:
    users, items = (Vocabulary.of(map(str, range(count))) for count in (USERS, ITEMS))
    data = Interactions(users, items, Catalogue(TITLES, [""] * ITEMS, [[]] * ITEMS), log)
    return FirstStage(data, RecommenderConfig(encoder=None, factors=16), 0, Monitor()).fit(data)


def with_sources(log: EventLog) -> Artifact:
    artifact = first_stage(log)
    for name, fit in SOURCES.items():
        artifact.nest(f"source_{name}", fit(log, ITEMS))
    artifact.nest("source_akin", fit_akin(artifact.arrays["factors"]))
    return artifact.nest("source_text", fit_text(artifact.arrays["embeddings"], TITLES))


class Served(NamedTuple):
    model: Recommender
    live: Live

    @classmethod
    def of(cls, artifact: Artifact, log: EventLog, spare: int = 0) -> "Served":
        """`spare` rows stand for items that are added after training."""
        model = Recommender(artifact)
        index = Index.of(np.pad(model.factors, [(0, spare), (0, 0)]))
        return cls(model, Live(index, np.pad(model.bias, (0, spare)), Trends.of(log, ITEMS)))
