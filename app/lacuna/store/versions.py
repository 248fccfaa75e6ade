"""Published models: immutable, numbered, and one of each kind active."""

import time
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, delete, insert, or_, select, true, update

from lacuna.models.artifact import Artifact
from lacuna.store import blobs, jobs
from lacuna.store.database import Database
from lacuna.store.schema import head, versions
from lacuna_client.errors import Conflict, Corrupt, NoSuch
from lacuna_client.types.admin import Comparison, Difference, Model, Version

_ACTIVE = or_(*map(versions.c.id.is_not_distinct_from, head.c["recommender", "imputer"]))
_VERSIONS = select(versions, _ACTIVE.label("active")).join(head, true()).order_by(versions.c.id.desc())


def listed(connection: Connection, model: Model | None = None) -> list[Version]:
    """Newest first."""
    query = _VERSIONS.where(versions.c.model == model) if model else _VERSIONS
    return [Version(**row) for row in connection.execute(query).mappings()]


def get(connection: Connection, version_id: int) -> Version:
    for version in listed(connection):
        if version.id == version_id:
            return version
    raise NoSuch("version", version_id)


def active(connection: Connection, model: Model) -> Version | None:
    return next((version for version in listed(connection, model) if version.active), None)


def compare(connection: Connection, *ids: int) -> Comparison:
    first, second = (get(connection, version_id) for version_id in ids)
    if first.model != second.model:
        raise Conflict(
            f"Version {first.id} is the {first.model}, but version {second.id} is the {second.model}."
        )
    both = (first.summary, second.summary)
    metrics = [
        Difference(
            metric=name,
            values=[s.metrics[name] for s in both],
            baselines=[s.baseline.get(name) for s in both],
        )
        for name in first.summary.metrics
        if name in second.summary.metrics
    ]
    return Comparison(versions=list(ids), metrics=metrics)


def publish(connection: Connection, model: Model, *, held_back: str | None, keep: int, **columns: Any) -> int:
    """Add a version, activate it unless it is held back, and drop those that expire."""
    current = active(connection, model)
    if current and current.rows_changed > columns["rows_changed"]:
        held_back = f"Version {current.id} learned from newer data."
    if current and jobs.is_overruled(connection, model):
        held_back = f"Version {current.id} was chosen while this one was training."
    row = insert(versions).values(model=model, held_back=held_back, created_at=time.time(), **columns)
    version_id: int = connection.execute(row.returning(versions.c.id)).scalar_one()
    if not held_back:
        connection.execute(update(head).values({model: version_id}))
    expired = delete(versions).where(versions.c.id.in_([old.id for old in _expired(connection, model, keep)]))
    blobs.drop(connection, list(connection.scalars(expired.returning(versions.c.blob))))
    return version_id


def _expired(connection: Connection, model: Model, keep: int) -> list[Version]:
    """All but the newest, the active one and its rollback target. Keeping one version spares no target."""
    serving = active(connection, model)
    spared = [serving, *before(connection, serving)][: min(keep, 2)] if serving else []
    return [version for version in listed(connection, model)[keep:] if version not in spared]


def activate(db: Database, version_id: int) -> Version:
    """Switch to a stored version, once it has proved sound. No later rollback returns to a newer one,
    and a training that has begun does not undo the switch.
    """
    with db.read() as connection:
        version = get(connection, version_id)
    load(db, version)
    with db.write() as connection:
        newer = update(versions).where(versions.c.model == version.model, versions.c.id > version.id)
        connection.execute(
            newer.filter_by(held_back=None).values(held_back=f"Rolled back to version {version.id}.")
        )
        connection.execute(update(versions).filter_by(id=version.id).values(held_back=None))
        connection.execute(update(head).values({version.model: version.id}))
        jobs.overrule(connection, version.model)
        return get(connection, version_id)


def roll_back(db: Database, model: Model, to: int | None = None) -> Version:
    """With `to`, only if that is the version before the active one."""
    with db.read() as connection:
        current = active(connection, model)
        earlier = before(connection, current) if current else []
    if not earlier:
        raise Conflict(f"There is no earlier {model} to roll back to.")
    if to not in (None, earlier[0].id):
        raise Conflict(
            f"The {model} has changed: a rollback would activate version {earlier[0].id}, not {to}."
        )
    return activate(db, earlier[0].id)


def before(connection: Connection, version: Version) -> list[Version]:
    """The versions that served before this one and were not rolled back, newest first."""
    return [
        other for other in listed(connection, version.model) if other.id < version.id and not other.held_back
    ]


def load(db: Database, version: Version) -> Artifact:
    """Map a version and its text encoder from this machine's cache, which is filled from the database."""

    def mapped(blob: str) -> Artifact:
        return Artifact.load(blobs.get(db, blob, _cache(db) / f"{blob}.safetensors"))

    try:
        if not (blob := prune_cache(db).get(version.id)):
            raise Corrupt("It has expired.")
        encoder = version.summary.encoder
        return mapped(blob).nest("text_encoder", mapped(encoder.blob)) if encoder else mapped(blob)
    except Corrupt as error:
        raise Corrupt(f"Version {version.id} is refused. {error}") from error


def prune_cache(db: Database) -> dict[int, str]:
    """Drop this machine's copies of expired versions. Returns the blob of each version that remains."""
    # Listed first, so that a version published meanwhile is not taken for an old one.
    cached = list(_cache(db).glob("[!.]*"))
    with db.read() as connection:
        stored = dict(connection.execute(select(versions.c.id, versions.c.blob)).all())
        named = {*stored.values(), *connection.scalars(select(blobs.ENCODER))}
    for path in cached:
        if path.name.partition(".")[0] not in named:
            path.unlink(missing_ok=True)
    return stored


def _cache(db: Database) -> Path:
    (folder := db.settings.home / "models").mkdir(exist_ok=True)
    return folder
