"""Titles. Decoding is dear, so it is cached and has a small pool of its own."""

from collections import OrderedDict
from collections.abc import Callable
from typing import Annotated, TypeVar

import anyio
from fastapi import APIRouter

from lacuna.api.deps import LiveDep, shared
from lacuna.serving import titles
from lacuna.serving.state.current import State
from lacuna.serving.state.live import Live
from lacuna.serving.titles import FillQuery, GenerateQuery, Subject, Titles
from lacuna.store.database import Database
from lacuna_client.errors import Busy

THREADS = 1  # the other cores are for recommendations
MOST_WAITING = 16
CACHED = 2_048

Query = TypeVar("Query", bound=Subject)
router = APIRouter(tags=["Titles"])


class Decoding:
    """Only the event loop touches this, so it needs no lock."""

    def __init__(self) -> None:
        self._threads = anyio.CapacityLimiter(THREADS)
        self._waiting = 0
        self._answers: OrderedDict[bytes, Titles] = OrderedDict()

    async def answer(
        self, decode: Callable[[Database, State, Query], Titles], live: Live, query: Query
    ) -> Titles:
        state = live.state
        key = titles.cache_key(state, query)
        if key not in self._answers:
            if self._waiting >= MOST_WAITING:
                raise Busy("Too many title requests are waiting. Try again shortly.")
            self._waiting += 1
            try:
                self._answers[key] = await anyio.to_thread.run_sync(
                    decode, live.db, state, query, limiter=self._threads
                )
            finally:
                self._waiting -= 1
            if len(self._answers) > CACHED:
                self._answers.popitem(last=False)
        return self._answers[key]


DecodingDep = Annotated[Decoding, shared("decoding")]


@router.post("/titles/generate")
async def generate_titles(live: LiveDep, decoding: DecodingDep, query: GenerateQuery) -> Titles:
    """Titles for an item or a draft, or a shelf name for a set of items or a user."""
    return await decoding.answer(titles.generate, live, query)


@router.post("/titles/fill")
async def fill_title(live: LiveDep, decoding: DecodingDep, query: FillQuery) -> Titles:
    """Completions of a title with blanks. The given words stay as typed."""
    return await decoding.answer(titles.fill, live, query)
