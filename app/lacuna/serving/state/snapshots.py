"""The tables and the active models at one instant, as a file that a machine's processes share.

It is only a cache: it is made from the tables alone, so it depends on no old entry of the change log.
"""

import os
import subprocess
import sys
import time
from importlib.metadata import version as package_version
from pathlib import Path

import numpy as np
import structlog
from filelock import FileLock
from sqlalchemy import Connection

from lacuna.models.artifact import Artifact
from lacuna.models.feedback import FeedbackWeights, Pairs, Scale
from lacuna.models.imputer.model import Imputer
from lacuna.models.recommender.model import Recommender
from lacuna.serving import ratings
from lacuna.serving.pipeline import stored_lists
from lacuna.serving.state.catalogue import Items
from lacuna.serving.state.current import MOST_CHANGES, Models, State
from lacuna.serving.state.histories import Users
from lacuna.serving.state.vectors import ItemVectors, encode
from lacuna.settings import Settings
from lacuna.store import changes, datasets, versions
from lacuna.store.database import Database
from lacuna_client.errors import Corrupt, LacunaError, Unavailable

LAYOUT = 5  # of the file; one of another layout is built again
TEXT_BATCH = 1_024
LARGE_ROWS = 250_000

log = structlog.get_logger()


def current_state(db: Database) -> State:
    """The state now: from this machine's snapshot if that will do, else from a new one."""
    with FileLock(db.settings.home / "snapshot.lock"):
        with db.read() as connection:
            usable = _usable(db.settings, connection)
            large = changes.read_head(connection).rows_changed > LARGE_ROWS
        if usable and not (state := _open(db)).outdated:
            return state
        if not large:
            build(db)
        # A long build in a thread would hold the GIL against requests, and leave its memory behind.
        elif subprocess.call(
            [sys.executable, "-P", "-m", __name__], env=os.environ | db.settings.environment()
        ):
            raise Unavailable("The serving snapshot could not be built.")
        return _open(db)


def build(db: Database) -> None:
    with db.read() as connection:
        head = changes.read_head(connection)
        recommender, recommender_version = _first_sound(db, versions.active(connection, "recommender"))
        imputer, imputer_version = _first_sound(db, versions.active(connection, "imputer"))
        models = _models(recommender, imputer, recommender_version, imputer_version)
        meaning = _meaning(db.settings, recommender)
        catalogue = datasets.read_items(connection)
        items = Items.of(catalogue, models.recommender.items if models.recommender else ())
        vectors = ItemVectors.of(items, models.recommender)
        unplaced = [item for item in catalogue if items.ids.number(item.item_id) in vectors.unplaced]
        del catalogue
        item_ids = list(items.ids)
        user_ids, rows = datasets.read_feedback(connection, item_ids, meaning.kind_weights)
    scale = meaning.scale or rows.scale()
    pairs = Pairs.of(rows, scale)
    del rows

    if models.recommender:
        _place(vectors, unplaced, models.recommender)
        strengths = pairs.matrix(pairs.strengths, (len(user_ids), len(items.ties)))
        tastes = models.recommender.user_vectors(strengths, vectors.by_factors.rows)
    else:
        tastes = np.empty((len(user_ids), 0), np.float32)
        vectors.popularity[:] = np.bincount(pairs.items[pairs.strengths > 0], minlength=len(items.ties))
    snapshot = Artifact(
        {
            "made_by": _maker(db.settings),
            "made_at": time.time(),
            "position": head.position,
            "active": [head.recommender, head.imputer],
            "served": models.versions,
            "kind_weights": meaning.kind_weights,
            "scale": scale,
            "scale_is_fixed": meaning.scale is not None,
        }
    )
    snapshot.nest("items", items.packed).nest("vectors", vectors.packed)
    snapshot.nest("users", Users.of(user_ids, pairs, items.ties, tastes).packed)
    del pairs, tastes

    state = State(snapshot, models)
    snapshot.nest("stored_lists", stored_lists.compute(state))
    if imputer:
        snapshot.nest(
            "raters", ratings.numbering(state, user_ids, item_ids, imputer.arrays["rating_checksums"])
        )
    partial = _path(db.settings).with_suffix(".partial")
    snapshot.save(partial)
    with partial.open("rb") as file:
        os.fsync(file.fileno())  # a snapshot has no checksum, so it must be whole before it has its name
    partial.replace(_path(db.settings))


def _place(vectors: ItemVectors, unplaced: list[datasets.Item], model: Recommender) -> None:
    try:
        for first in range(0, len(unplaced), TEXT_BATCH):
            batch = unplaced[first : first + TEXT_BATCH]
            vectors.place(batch, encode(batch, model))
    except LacunaError as error:  # all else can be served, and each process goes on trying
        log.warning("new items are not encoded", error=str(error))


def _first_sound(db: Database, active: versions.Version | None) -> tuple[Artifact | None, int | None]:
    """The active version or, if that is corrupt, the one that served before it."""
    with db.read() as connection:
        candidates = [active, *versions.before(connection, active)] if active else []
    for version in candidates:
        try:
            return versions.load(db, version), version.id
        except Corrupt as error:
            log.error("version refused", error=str(error))
    return None, None


def _models(recommender: Artifact | None, imputer: Artifact | None, *ids: int | None) -> Models:
    return Models(
        Recommender(recommender) if recommender else None, Imputer(imputer) if imputer else None, *ids
    )


def _meaning(settings: Settings, recommender: Artifact | None) -> FeedbackWeights:
    configured = datasets.configured_weights(settings)
    if not recommender:
        return configured
    kind_weights, scale = recommender.manifest["meaning"]
    return FeedbackWeights(kind_weights, Scale(*scale) if scale else configured.scale)


def _path(settings: Settings) -> Path:
    return settings.home / "snapshot.safetensors"


def _maker(settings: Settings) -> str:
    return f"{package_version('lacuna-recsys')} {LAYOUT} {datasets.configured_weights(settings)}"


def _usable(settings: Settings, connection: Connection) -> bool:
    if not _path(settings).exists():
        return False
    manifest, head = Artifact.load(_path(settings)).manifest, changes.read_head(connection)
    return (
        manifest["made_by"] == _maker(settings)
        and manifest["active"] == [head.recommender, head.imputer]
        and changes.reaches(connection, position := changes.Position(*manifest["position"]))
        and changes.lists_all(connection, position.revision, within=MOST_CHANGES)
    )


def _open(db: Database) -> State:
    snapshot = Artifact.load(_path(db.settings), writable=True)
    served = snapshot.manifest["served"]
    with db.read() as connection:
        recommender, imputer = [
            versions.load(db, versions.get(connection, id_)) if id_ else None for id_ in served
        ]
        state = State(snapshot, _models(recommender, imputer, *served))
        state.advance(connection)
    return state


if __name__ == "__main__":
    from lacuna import logs

    logs.configure()
    build(Database(Settings()))
