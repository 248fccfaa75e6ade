"""Titles. Decoding is dear, so it is cached and has a small pool of its own."""

from collections import OrderedDict
from collections.abc import Callable
from typing import Annotated, TypeVar

import anyio

from lacuna.api.bodies import Router
from lacuna.api.deps import EngineDep, shared
from lacuna.engine import Engine, titles
from lacuna.serving.titles import cache_key
from lacuna_client.errors import Busy
from lacuna_client.types.titles import FillQuery, GenerateQuery, Subject, Titles

THREADS = 1  # the other cores are for recommendations
MOST_WAITING = 16
CACHED = 2_048

Query = TypeVar("Query", bound=Subject)
router = Router(tags=["Titles"])


class Decoding:
    """Only the event loop touches this, so it needs no lock."""

    def __init__(self) -> None:
        self._threads = anyio.CapacityLimiter(THREADS)
        self._waiting = 0
        self._answers: OrderedDict[bytes, Titles] = OrderedDict()

    async def answer(self, decode: Callable[[Engine, Query], Titles], engine: Engine, query: Query) -> Titles:
        key = cache_key(engine.live.state, query)
        if key not in self._answers:
            if self._waiting >= MOST_WAITING:
                raise Busy("Too many title requests are waiting. Try again shortly.")
            self._waiting += 1
            try:
                self._answers[key] = await anyio.to_thread.run_sync(
                    decode, engine, query, limiter=self._threads
                )
            finally:
                self._waiting -= 1
            if len(self._answers) > CACHED:
                self._answers.popitem(last=False)
        return self._answers[key]


DecodingDep = Annotated[Decoding, shared("decoding")]


@router.post("/titles/generate")
async def generate_titles(engine: EngineDep, decoding: DecodingDep, query: GenerateQuery) -> Titles:
    """Titles for an item or a draft, or a shelf name for a set of items or a user."""
    return await decoding.answer(titles.generate, engine, query)


@router.post("/titles/fill")
async def fill_title(engine: EngineDep, decoding: DecodingDep, query: FillQuery) -> Titles:
    """Completions of a title with blanks. The given words stay as typed."""
    return await decoding.answer(titles.fill, engine, query)
