"""The jobs that train the recommender."""

from contextlib import suppress

import numpy as np
from sqlalchemy import Connection

from lacuna.models.arrays import Floats
from lacuna.models.artifact import Artifact
from lacuna.models.recommender.data import Interactions
from lacuna.models.recommender.model import ENCODER, Recommender, with_cells
from lacuna.settings import Settings
from lacuna.store import datasets, versions
from lacuna.store.database import Database
from lacuna.store.interactions import read_interactions
from lacuna_client.errors import Corrupt, NotFound
from lacuna_client.types.admin import Preset, StoredEncoder
from lacuna_workers.attempt import Attempt
from lacuna_workers.evaluation.promotion import judge
from lacuna_workers.tasks.publishing import DATA, publish, summary, training_data
from lacuna_workers.tasks.steps import Handed, SharedOut
from lacuna_workers.training.monitor import Monitor
from lacuna_workers.training.recommender import train as training
from lacuna_workers.training.recommender.config import DEFAULT_ENCODER

SHARED_EVENTS = 20_000  # a smaller training is over before other workers could join in


def train(attempt: Attempt) -> None:
    db, params = attempt.db, attempt.job.params

    def read(connection: Connection) -> Artifact:
        data, weights = read_interactions(connection, datasets.configured_weights(db.settings))
        active, packed = versions.active(connection, "recommender"), data.pack()
        packed.manifest |= {
            "weights": weights,
            "config": configured(db.settings, params["preset"]).model_dump(mode="json"),
            "seed": params.get("seed", 0),
            "previous": active and active.id,
            # On one machine each step keeps every core busy by itself.
            "shared": bool(db.settings.redis_url) and data.log.size >= SHARED_EVENTS,
        }
        return packed

    packed = training_data(attempt, read)
    data, plan = Interactions.unpack(packed), packed.manifest
    previous = _load(db, plan["previous"])
    try:
        artifact = _train(packed, data, previous, SharedOut(attempt) if plan["shared"] else attempt)
    except Handed:
        return
    artifact = with_cells(artifact)
    artifact.manifest["meaning"] = plan["weights"]
    verdict = judge(artifact, previous, data)
    about = summary(
        data,
        data.strengths,
        artifact,
        likes=np.count_nonzero(data.strengths.data > 0),
        dislikes=np.count_nonzero(data.strengths.data < 0),
        scale=plan["weights"][1],
        figures=artifact.manifest["figures"],
        warning=verdict.warning,
        encoder=_store_encoder(attempt, artifact),
        config=plan["config"],
    )
    publish(
        attempt,
        "recommender",
        artifact,
        about,
        rows_changed=plan["rows_changed"],
        probe=_probe,
        held_back=verdict.held_back,
    )


def run_step(attempt: Attempt) -> None:
    if not (packed := attempt.load(DATA, attempt.job.parent_id)):
        raise Corrupt(f"The data of job {attempt.job.parent_id} is missing.")
    with suppress(Handed):
        previous = _load(attempt.db, packed.manifest["previous"])
        _train(packed, Interactions.unpack(packed), previous, SharedOut(attempt))
        raise Corrupt(f"The training has no step {attempt.job.params['step']!r}. Do the workers differ?")


def configured(settings: Settings, preset: Preset) -> training.RecommenderConfig:
    return training.RecommenderConfig(preset=preset, encoder=settings.encoder or DEFAULT_ENCODER)


def _train(packed: Artifact, data: Interactions, previous: Artifact | None, monitor: Monitor) -> Artifact:
    config = training.RecommenderConfig(**packed.manifest["config"])
    return training.train(data, config, seed=packed.manifest["seed"], monitor=monitor, previous=previous)


def _load(db: Database, version_id: int | None) -> Artifact | None:
    """The version to start from and to beat, if it is sound."""
    if version_id:
        with suppress(Corrupt, NotFound):
            with db.read() as connection:
                version = versions.get(connection, version_id)
            return versions.load(db, version)
    return None


def _store_encoder(attempt: Attempt, artifact: Artifact) -> StoredEncoder | None:
    """Move the artifact's encoder to a blob, which it shares with any sound version that has the same."""
    if ENCODER not in artifact.manifest:
        return None
    encoder = artifact.pop(ENCODER)
    name, digest = artifact.manifest["encoder"], encoder.manifest["digest"]
    with attempt.db.read() as connection:
        stored = versions.listed(connection, "recommender")
    for version in stored:
        if (held := version.summary.encoder) and held.digest == digest and _load(attempt.db, version.id):
            return StoredEncoder(name=name, digest=digest, blob=held.blob)
    return StoredEncoder(name=name, digest=digest, blob=attempt.upload(attempt.write(encoder)))


def _probe(artifact: Artifact) -> Floats:
    model = Recommender(artifact)
    history = model.factors[:5]
    scores: Floats = model.factors @ model.user_query(history, np.ones(len(history), np.float32)).vector
    return scores + model.bias
