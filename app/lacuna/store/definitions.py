"""Named JSON documents that every process holds in memory, such as scenarios and experiments."""

import secrets
import threading
from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import BaseModel
from sqlalchemy import Connection, delete, func, insert, select

from lacuna.store.database import Database
from lacuna.store.schema import definitions
from lacuna_client.errors import Conflict

MOST = 1_000  # of one kind

Model = TypeVar("Model", bound=BaseModel)

_STAMP = select(func.sum(definitions.c.stamp))


def save(connection: Connection, kind: str, name: str, body: dict[str, Any]) -> None:
    remove(connection, kind, name)
    if connection.execute(select(func.count()).where(definitions.c.kind == kind)).scalar_one() >= MOST:
        raise Conflict(f"There are {MOST:,} {kind}s already. Delete one first.")
    connection.execute(
        insert(definitions).values(kind=kind, name=name, stamp=secrets.randbits(48), body=body)
    )


def remove(connection: Connection, kind: str, name: str) -> bool:
    """Whether there was one."""
    named = delete(definitions).where(definitions.c.kind == kind, definitions.c.name == name)
    return bool(connection.execute(named).rowcount)


def read(connection: Connection, kind: str) -> dict[str, dict[str, Any]]:
    bodies = select(definitions.c.name, definitions.c.body).where(definitions.c.kind == kind)
    return dict(connection.execute(bodies.order_by(definitions.c.name)).all())


class Definitions:
    """One process's copy. Only `refresh` touches the database."""

    def __init__(self, db: Database) -> None:
        self._db, self._refreshing = db, threading.Lock()
        self._stamp: object = None
        self._held: tuple[dict[str, dict[str, Any]], dict[str, dict[str, Any]]] = ({}, {})  # bodies, models
        self.refresh()

    def refresh(self) -> None:
        with self._refreshing, self._db.read() as connection:
            if (stamp := connection.scalar(_STAMP)) != self._stamp:
                kinds = connection.scalars(select(definitions.c.kind).distinct()).all()
                self._stamp, self._held = stamp, ({kind: read(connection, kind) for kind in kinds}, {})

    def parsed(self, kind: str, model: type[Model]) -> Mapping[str, Model]:
        bodies, models = self._held
        if kind not in models:
            models[kind] = {name: model.model_validate(body) for name, body in bodies.get(kind, {}).items()}
        return models[kind]
