"""Group commit: requests that arrive during one transaction share the next, and its wait for the disk."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from lacuna.serving.state.live import Live
from lacuna.store import changes
from lacuna.store.database import Database

Row = tuple[Any, ...]


@dataclass
class _Group:
    rows: list[Row] = field(default_factory=list)
    keys: set[Row] = field(default_factory=set)
    committed: asyncio.Task[None] = field(init=False)


class Writer:
    """Only the event loop touches this. However many writes wait, they hold one thread."""

    def __init__(
        self, live: Live, upsert: Callable[[Database, pl.DataFrame], int], schema: pl.Schema
    ) -> None:
        self._live, self._upsert, self._schema = live, upsert, schema
        self._key_length = sum(name in ("user_id", "item_id", "kind") for name in schema)
        self._turn = asyncio.Lock()
        self._open: _Group | None = None

    async def store(self, rows: list[Row]) -> None:
        """Returns once the rows are committed, in order of arrival, and this process serves them."""
        group, keys = self._open, {row[: self._key_length] for row in rows}
        # Requests that share a key stay apart, so that each meets the row that the other left.
        if not group or len(group.rows) + len(rows) > changes.MOST_LISTED or not group.keys.isdisjoint(keys):
            group = self._open = _Group()
            group.committed = asyncio.create_task(self._commit(group))
        group.rows += rows
        group.keys |= keys
        await asyncio.shield(group.committed)

    async def _commit(self, group: _Group) -> None:
        async with self._turn:
            if self._open is group:
                self._open = None
            await asyncio.to_thread(self._write, group.rows)

    def _write(self, rows: list[Row]) -> None:
        with self._live.writing() as db:
            self._upsert(db, pl.DataFrame(rows, self._schema, orient="row"))
