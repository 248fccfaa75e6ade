"""The job that trains the recommender."""

from contextlib import suppress

import numpy as np
from sqlalchemy import Connection

from lacuna.models.arrays import Floats
from lacuna.models.artifact import Artifact
from lacuna.models.recommender.data import Interactions
from lacuna.models.recommender.model import Recommender
from lacuna.settings import Settings
from lacuna.store import datasets, versions
from lacuna.store.database import Database
from lacuna.store.interactions import read_interactions
from lacuna_client.errors import Corrupt
from lacuna_workers.attempt import Attempt
from lacuna_workers.evaluation.promotion import compare
from lacuna_workers.tasks.publishing import publish, summary, training_data
from lacuna_workers.training.recommender import train as training
from lacuna_workers.training.recommender.config import DEFAULT_ENCODER


def train(attempt: Attempt) -> None:
    settings, params = attempt.db.settings, attempt.job.params

    def read(connection: Connection) -> Artifact:
        data, meaning = read_interactions(connection, datasets.configured_weights(settings))
        packed = data.pack()
        packed.manifest["meaning"] = meaning
        return packed

    packed = training_data(attempt, read)
    data, (_, scale) = Interactions.unpack(packed), packed.manifest["meaning"]
    config, active = configured(settings, params["preset"]), _active(attempt.db, params["preset"])
    artifact = training.train(data, config, seed=params.get("seed", 0), monitor=attempt, previous=active)
    artifact.manifest["meaning"] = packed.manifest["meaning"]
    publish(
        attempt,
        "recommender",
        artifact,
        summary(data, data.strengths, artifact, scale=scale, config=config.model_dump(mode="json")),
        rows_changed=packed.manifest["rows_changed"],
        probe=_probe,
        held_back=compare(artifact, active) if active else None,
    )


def configured(settings: Settings, preset: versions.Preset) -> training.RecommenderConfig:
    return training.RecommenderConfig(preset=preset, encoder=settings.encoder or DEFAULT_ENCODER)


def _active(db: Database, preset: versions.Preset) -> Artifact | None:
    """The version to start from and to beat. Whoever asks for another preset has chosen it over that one."""
    with db.read() as connection:
        version = versions.active(connection, "recommender")
    if version and version.preset == preset:
        with suppress(Corrupt):
            return versions.load(db, version)
    return None


def _probe(artifact: Artifact) -> Floats:
    model = Recommender(artifact)
    history = model.factors[:5]
    scores: Floats = (
        model.factors @ model.taste(history, np.ones(len(history), np.float32)).vector + model.bias
    )
    return scores
