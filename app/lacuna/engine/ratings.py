"""Ratings for pairs of a user and an item."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from lacuna.engine import Engine
from lacuna.serving import ratings
from lacuna.serving.state.current import State
from lacuna.store.database import Database
from lacuna_client.types.ratings import ImputeQuery

REQUEST_SECONDS = 1.4  # of processor time
COLUMNS = dict(zip(ratings.Imputed._fields, [*[pl.Float64] * 3, pl.String, pl.String], strict=True))

Answer = dict[str, Any]  # in the shape of `ImputedRatings`


def impute(engine: Engine, query: ImputeQuery) -> Answer:
    state = engine.live.state
    return _answer(engine.db, state, query, _locate(state, query))


def quickly(engine: Engine, query: ImputeQuery) -> Callable[[], Answer] | None:
    """The rest of `impute`, if that is so little work that the event loop may do it."""
    state = engine.live.state
    pairs = _locate(state, query)
    return (
        partial(_answer, engine.db, state, query, pairs)
        if ratings.is_quick(state, pairs, query.ratings)
        else None
    )


def export(engine: Engine, pairs: Iterable[pl.DataFrame], sources: Counter[str]) -> Iterator[pl.DataFrame]:
    """Each frame of pairs with its ratings. `sources` counts where they came from."""
    state = engine.live.state
    for frame in pairs:
        times = frame["timestamp"].cast(pl.Float64).to_numpy() / 1e6
        located = ratings.locate(state, frame["user_id"].to_list(), frame["item_id"].to_list(), times)
        found = ratings.impute(engine.db, state, located, (), ratings.Budget(math.inf))
        sources.update(found.source)
        yield frame.select("user_id", "item_id").hstack(pl.DataFrame(found._asdict(), COLUMNS))


def _locate(state: State, query: ImputeQuery) -> ratings.Pairs:
    moments = [pair.get("timestamp") for pair in query.pairs]
    times = np.array([at.timestamp() if at else np.nan for at in moments]) if any(moments) else None
    user_ids = [pair.get("user_id") for pair in query.pairs]
    return ratings.locate(state, user_ids, [pair["item_id"] for pair in query.pairs], times)


def _answer(db: Database, state: State, query: ImputeQuery, pairs: ratings.Pairs) -> Answer:
    imputed = ratings.impute(db, state, pairs, query.ratings, ratings.Budget(REQUEST_SECONDS))
    rows = [
        {
            "user_id": pair.get("user_id"),
            "item_id": pair["item_id"],
            "rating": rating,
            "low": low,
            "high": high,
            "source": source,
            "unknown": unknown,
        }
        for pair, rating, low, high, source, unknown in zip(query.pairs, *imputed, strict=True)
    ]
    return {"ratings": rows, "model_version": state.models.imputer_version}
