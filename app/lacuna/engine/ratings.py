"""Ratings for pairs of a user and an item."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import polars as pl

from lacuna.engine import Engine
from lacuna.serving import ratings
from lacuna.serving.state.current import State
from lacuna_client.types.ratings import ImputeQuery


def impute(engine: Engine, query: ImputeQuery) -> dict[str, Any]:
    """In the shape of `ImputedRatings`."""
    return ratings.answer(engine.live.state, query)


def is_quick(engine: Engine, query: ImputeQuery) -> bool:
    """Whether the answer takes so little work that the event loop may do it."""
    return ratings.is_quick(engine.live.state, query)


def export(state: State, pairs: Iterable[pl.DataFrame], sources: Counter[str]) -> Iterator[pl.DataFrame]:
    """Each frame of pairs with its ratings. `sources` counts where they came from."""
    for frame in pairs:
        found = ratings.impute(state, frame["user_id"].to_list(), frame["item_id"].to_list())
        sources.update(found.sources)
        columns = pl.DataFrame(list(found), ["rating", "low", "high", "source"], orient="col")
        yield frame.select("user_id", "item_id").hstack(columns)
