"""The tables and the active models at one instant, as a file that a machine's processes share.

It is only a cache: it is made from the tables alone, so it depends on no old entry of the change log.
"""

import os
import subprocess
import sys
import time
from collections.abc import Iterable
from importlib.metadata import version as package_version
from pathlib import Path
from typing import BinaryIO
from zlib import crc32

import numpy as np
import structlog
from filelock import FileLock
from safetensors import SafetensorError
from sqlalchemy import Connection

from lacuna import atomic
from lacuna.models import records
from lacuna.models.artifact import Artifact
from lacuna.models.events import pairs_of
from lacuna.models.feedback import FeedbackWeights, Scale
from lacuna.models.imputer.model import Imputer
from lacuna.models.recommender.model import Recommender
from lacuna.models.recommender.trends import Trends
from lacuna.serving import ratings
from lacuna.serving.pipeline import stored_lists
from lacuna.serving.state.catalogue import Items
from lacuna.serving.state.current import Models, State, most_changes
from lacuna.serving.state.histories import Users, with_vectors
from lacuna.serving.state.indexing import cells_of
from lacuna.serving.state.vectors import ItemVectors, encode
from lacuna.settings import Settings
from lacuna.store import changes, datasets, versions
from lacuna.store.database import Database
from lacuna.store.items import deleted_after
from lacuna_client.errors import Corrupt, LacunaError, NotFound, Unavailable
from lacuna_client.types.admin import Version

LAYOUT = 12  # of the file; one of another layout is built again
TEXT_BATCH = 1_024
LARGE_ROWS = 250_000
NO_ROOM = 3  # the exit status of a build that could not save its file
_CHECKSUM_BYTES, _CHUNK_BYTES = 4, 2**20

log = structlog.get_logger()


def current_state(db: Database) -> State:
    """The state now: from this machine's snapshot if that will do, else from a new one."""
    with FileLock(db.settings.home / "snapshot.lock"):
        if (state := _open(db)) and not state.outdated:
            return state
        del state
        with db.read() as connection:
            large = changes.read_head(connection).rows_changed > LARGE_ROWS
        # A long build in a thread would hold the GIL against requests, and leave its memory behind.
        command = [sys.executable, "-P", "-m", __name__]
        if large and subprocess.call(command, env=os.environ | db.settings.environment()) not in (0, NO_ROOM):
            raise Unavailable("The serving snapshot could not be built.")
        if large and (state := _open(db, just_built=True)):
            return state
        state = build(db)
        if not large and _save(db.settings, state.snapshot) and (shared := _open(db, just_built=True)):
            return shared
        with db.read() as connection:  # with no room for the file, this process serves from its own memory
            state.advance(connection)
        return state


def build(db: Database) -> State:
    with db.read() as connection:
        head = changes.read_head(connection)
        recommender, recommender_version = _first_sound(db, versions.active(connection, "recommender"))
        imputer, imputer_version = _first_sound(db, versions.active(connection, "imputer"))
        models = _models(recommender, imputer, recommender_version, imputer_version)
        weights = _feedback_weights(db.settings, recommender)
        catalogue = datasets.read_items(connection)
        learned = models.recommender.items if models.recommender else ()
        items = Items.of(catalogue, _as_learned(connection, learned, recommender_version))
        vectors = ItemVectors.of(items, models.recommender)
        unplaced = [item for item in catalogue if items.ids.number(item.item_id) in vectors.unplaced]
        del catalogue
        item_ids = list(items.ids)
        rated_ids = _as_learned(connection, item_ids, imputer_version)
        user_ids, stored, tally = datasets.read_records(connection, item_ids, weights)
    items.backdate(events := records.view_of(stored))
    pairs, trends = pairs_of(events), Trends.of(events, len(items.ties))
    users = Users.pack(user_ids, stored, pairs, items.ties)
    if models.recommender:
        _place(vectors, unplaced, models.recommender)
    else:
        vectors.popularity[:] = np.bincount(pairs.items[pairs.strengths > 0], minlength=len(items.ties))
    del pairs

    snapshot = Artifact(
        {
            "made_by": _maker(db.settings),
            "made_at": time.time(),
            "position": head.position,
            "arrival": head.arrival,
            "events": len(stored),
            "active": [head.recommender, head.imputer],
            "served": models.versions,
            "kind_weights": weights.kind_weights,
            "scale": weights.scale or tally.scale,
            "tally": None if weights.scale else tally,
        }
    )
    snapshot.nest("items", items.packed).nest("vectors", vectors.packed).nest("trends", trends.pack())
    snapshot.nest("users", with_vectors(users, user_ids, models.recommender, vectors.by_factors.rows))
    snapshot.nest("cells", cells_of(State(snapshot.nest("cells", Artifact()), models)))

    state = State(snapshot, models)
    snapshot.nest("stored_lists", stored_lists.compute(state))
    if imputer:
        snapshot.nest(
            "raters", ratings.numbering(state, user_ids, rated_ids, imputer.arrays["rating_checksums"])
        )
    return state


def _as_learned(connection: Connection, item_ids: Iterable[str], version_id: int | None) -> list[str]:
    """What a version knows of an item is void once that is deleted, so it gets an id that none can have."""
    if not version_id:
        return []
    void = set(deleted_after(connection, versions.get(connection, version_id).rows_changed))
    return [f"\0{number}" if item_id in void else item_id for number, item_id in enumerate(item_ids)]


def _save(settings: Settings, snapshot: Artifact) -> bool:
    """The file ends with the checksum of all before it. False if it could not be written."""
    for leftover in [*settings.home.glob(".tmp*"), _path(settings).with_suffix(".partial")]:
        leftover.unlink(missing_ok=True)  # where release 0.1 was killed as it wrote one
    try:
        with atomic.replacing(_path(settings)) as draft:
            snapshot.save(draft)
            with draft.open("r+b") as file:
                file.write(_checksum(file, draft.stat().st_size))
    except (OSError, SafetensorError) as error:
        log.warning("snapshot not saved", error=str(error))
        _path(settings).unlink(missing_ok=True)  # it may hold users who have been erased
        return False
    return True


def _checksum(file: BinaryIO, size: int) -> bytes:
    total = 0
    for start in range(0, size, _CHUNK_BYTES):
        total = crc32(file.read(min(_CHUNK_BYTES, size - start)), total)
    return total.to_bytes(_CHECKSUM_BYTES)


def _place(vectors: ItemVectors, unplaced: list[datasets.Item], model: Recommender) -> None:
    try:
        for first in range(0, len(unplaced), TEXT_BATCH):
            batch = unplaced[first : first + TEXT_BATCH]
            vectors.place(batch, encode(batch, model))
    except LacunaError as error:  # all else can be served, and each process goes on trying
        log.warning("new items are not encoded", error=str(error))


def _first_sound(db: Database, active: Version | None) -> tuple[Artifact | None, int | None]:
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


def _feedback_weights(settings: Settings, recommender: Artifact | None) -> FeedbackWeights:
    configured = datasets.configured_weights(settings)
    if not recommender:
        return configured
    kind_weights, scale = recommender.manifest["meaning"]
    kind_weights = {"view": 1, "cart": 1} | kind_weights  # as a version that names neither was trained
    return FeedbackWeights(kind_weights, Scale(*scale) if scale else configured.scale)


def _path(settings: Settings) -> Path:
    return settings.home / "snapshot.safetensors"


def _maker(settings: Settings) -> str:
    return f"{package_version('lacuna-recsys')} {LAYOUT} {datasets.configured_weights(settings)}"


def _open(db: Database, just_built: bool = False) -> State | None:
    """None if the file is absent, damaged or out of date, or a version that it was made for is corrupt."""
    try:
        with _path(db.settings).open("rb") as file:
            size = os.fstat(file.fileno()).st_size - _CHECKSUM_BYTES
            if size <= 0 or not (just_built or _checksum(file, size) == file.read()):
                return None
        snapshot = Artifact.load(_path(db.settings), writable=True)
        served = snapshot.manifest["served"]
        with db.read() as connection:
            if not (just_built or _usable(snapshot, db.settings, connection)):
                return None
            recommender, imputer = [
                versions.load(db, versions.get(connection, id_)) if id_ else None for id_ in served
            ]
            state = State(snapshot, _models(recommender, imputer, *served))
            state.advance(connection)
    except (FileNotFoundError, Corrupt, NotFound):
        return None
    return state


def _usable(snapshot: Artifact, settings: Settings, connection: Connection) -> bool:
    manifest, head = snapshot.manifest, changes.read_head(connection)
    return (
        manifest["made_by"] == _maker(settings)
        and manifest["active"] == [head.recommender, head.imputer]
        and changes.reaches(connection, position := changes.Position(*manifest["position"]))
        and changes.lists_all(connection, position.revision, within=most_changes(snapshot))
    )


if __name__ == "__main__":
    from lacuna import logs

    logs.configure()
    database = Database(Settings())
    sys.exit(0 if _save(database.settings, build(database).snapshot) else NO_ROOM)
