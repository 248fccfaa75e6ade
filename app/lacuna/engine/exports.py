"""Answers for every user or item, a block at a time, from the same code that answers one."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Literal

import numpy as np
import polars as pl

from lacuna.cores import CORES
from lacuna.models.retrieval.index import Ranked
from lacuna.serving import ratings
from lacuna.serving.pipeline import rankings
from lacuna.serving.state import snapshots
from lacuna.serving.state.current import State
from lacuna.store.database import Database
from lacuna_client.errors import NotTrained

Progress = Callable[[str, float], object]

BLOCK_ROWS = 200_000
BLOCK_TITLES = 4_096


def settled_state(db: Database) -> State:
    """The state now, with no new text left to encode. Nothing changes it afterwards, so it needs no lock."""
    state = snapshots.current_state(db)
    while state.place_new_texts(db):
        pass
    return state


def recommendations(
    state: State, m: int, tags: tuple[str, ...], progress: Progress
) -> Iterator[pl.DataFrame]:
    users, allowed = state.users, state.items.matching(tags, (), ())
    item_ids, known = pl.Series(list(state.items.ids), dtype=pl.String), _known_users(state)

    def best(numbers: np.ndarray) -> list[Ranked]:
        histories = map(users.history, numbers.tolist())
        return [rankings.personal(state, history).top(allowed, history.items, m) for history in histories]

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


def untitled(state: State) -> list[int]:
    return [
        number
        for number in np.flatnonzero(state.items.present).tolist()
        if not state.items.titles[number].strip()
    ]


def titles(db: Database, state: State, numbers: list[int], progress: Progress) -> Iterator[pl.DataFrame]:
    from lacuna.serving.titles import descriptions, item_prompt

    titler, schema = state.titler, {"item_id": pl.String, "title": pl.String}
    yield pl.DataFrame(schema=schema)
    for start in range(0, len(numbers), BLOCK_TITLES):
        progress("writing titles", start / len(numbers))
        block = numbers[start : start + BLOCK_TITLES]
        ids = [state.items.ids[number] for number in block]
        made = titler.generate(list(map(partial(item_prompt, state), block, descriptions(db, ids))))
        rows = [(item_id, best[0].title) for item_id, best in zip(ids, made, strict=True) if best]
        yield pl.DataFrame(rows, schema, orient="row")


def factors(state: State, of: Literal["items", "users"]) -> Iterator[pl.DataFrame]:
    if not state.models.recommender:
        raise NotTrained("recommender")
    if of == "items":
        ids, rows, numbers = state.items.ids, state.items.by_factors.rows, np.flatnonzero(state.items.present)
    else:
        ids, rows, numbers = state.users.ids, state.users.by_taste.rows, _known_users(state)
    for block in np.array_split(numbers, 1 + len(numbers) // 10_000):
        yield pl.DataFrame(
            {f"{of[:-1]}_id": pl.Series([ids[n] for n in block], dtype=pl.String), "factors": rows[block]}
        )


def imputed(state: State, pairs: Iterable[pl.DataFrame], sources: Counter[str]) -> Iterator[pl.DataFrame]:
    """Each frame of pairs with its ratings. `sources` counts where they came from."""
    for frame in pairs:
        found = ratings.impute(state, frame["user_id"].to_list(), frame["item_id"].to_list())
        sources.update(found.sources)
        columns = pl.DataFrame(list(found), ["rating", "low", "high", "source"], orient="col")
        yield frame.select("user_id", "item_id").hstack(columns)


def _known_users(state: State) -> np.ndarray:
    users = state.users
    deleted = [number for number, history in users.changed.items() if not len(history.items)]
    return np.delete(np.arange(len(users.ids)), deleted)
