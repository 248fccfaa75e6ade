"""Answers for every user or item, a block at a time, from the same code that answers one."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Literal

import numpy as np
import polars as pl

from lacuna.cores import CORES
from lacuna.models.retrieval.index import Ranked
from lacuna.serving.pipeline.query import Query
from lacuna.serving.pipeline.run import make_list
from lacuna.serving.state import snapshots
from lacuna.serving.state.current import State
from lacuna.store.database import Database
from lacuna_client.errors import NotTrained
from lacuna_client.types.lists import ListQuery

Progress = Callable[[str, float], object]

BLOCK_ROWS = 200_000


def settled_state(db: Database) -> State:
    """The state now, with no new text left to encode. Nothing changes it afterwards, so it needs no lock."""
    state = snapshots.current_state(db)
    while state.place_new_texts(db):
        pass
    return state


def recommendations(state: State, options: ListQuery, progress: Progress) -> Iterator[pl.DataFrame]:
    users, m = state.users, options.m
    item_ids, known = pl.Series(list(state.items.ids), dtype=pl.String), _known_users(state)

    def best(numbers: np.ndarray) -> list[Ranked]:
        return [
            make_list(Query(state, options, "personal", users.ids[user])).page for user in numbers.tolist()
        ]

    yield pl.DataFrame(
        schema={"user_id": pl.String, "rank": pl.Int32, "item_id": pl.String, "score": pl.Float32}
    )
    size = min(BLOCK_ROWS // m, 4_096)
    with ThreadPoolExecutor(CORES) as pool:
        for start in range(0, len(known), size):
            progress("ranking", start / len(known))
            block = known[start : start + size]
            lists = [ranked for share in pool.map(best, np.array_split(block, CORES)) for ranked in share]
            lengths = [len(ranked.numbers) for ranked in lists]
            numbers, scores = map(np.concatenate, zip(*lists, strict=True))
            user_ids = pl.Series([users.ids[user] for user in block]).gather(
                np.repeat(range(len(block)), lengths)
            )
            ranks = np.concatenate([np.arange(1, length + 1, dtype=np.int32) for length in lengths])
            yield pl.DataFrame(
                {"user_id": user_ids, "rank": ranks, "item_id": item_ids.gather(numbers), "score": scores}
            )


def factors(state: State, of: Literal["items", "users"]) -> Iterator[pl.DataFrame]:
    if not state.models.recommender:
        raise NotTrained("recommender")
    if of == "items":
        ids, rows, numbers = (
            state.items.ids,
            state.vectors.by_factors.rows,
            np.flatnonzero(state.items.present),
        )
    else:
        ids, rows, numbers = state.users.ids, state.users.by_taste.rows, _known_users(state)
    for block in np.array_split(numbers, 1 + len(numbers) // 10_000):
        yield pl.DataFrame(
            {f"{of[:-1]}_id": pl.Series([ids[n] for n in block], dtype=pl.String), "factors": rows[block]}
        )


def _known_users(state: State) -> np.ndarray:
    users = state.users
    deleted = [number for number, history in users.changed.items() if not len(history.items)]
    return np.delete(np.arange(len(users.ids)), deleted)
