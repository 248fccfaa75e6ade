"""Group commit: requests that arrive during one transaction share the next, and its wait for the disk."""

import asyncio
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from lacuna.store import changes

Body = TypeVar("Body")


@dataclass
class _Group(Generic[Body]):
    requests: list[Body] = field(default_factory=list)
    keys: set[Hashable] = field(default_factory=set)
    rows: int = 0
    committed: asyncio.Task[None] = field(init=False)


class Writer(Generic[Body]):
    """Only the event loop touches this. However many writes wait, they hold one thread."""

    def __init__(self, write: Callable[[list[Body]], None]) -> None:
        self._write = write
        self._turn = asyncio.Lock()
        self._open: _Group[Body] | None = None

    async def store(self, request: Body, rows: int, keys: set[Hashable]) -> None:
        """Returns once the request is committed, in order of arrival, and this process serves it."""
        group = self._open
        # Requests that share a key stay apart, so that each meets the rows that the other left.
        if not group or group.rows + rows > changes.MOST_LISTED or not group.keys.isdisjoint(keys):
            group = self._open = _Group()
            group.committed = asyncio.create_task(self._commit(group))
        group.requests.append(request)
        group.rows += rows
        group.keys |= keys
        await asyncio.shield(group.committed)

    async def _commit(self, group: _Group[Body]) -> None:
        async with self._turn:
            if self._open is group:
                self._open = None
            await asyncio.to_thread(self._write, group.requests)
