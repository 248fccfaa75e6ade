"""The recommender's answers for every user or item, a block at a time, from the code that answers one."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import orjson
import polars as pl
from numpy.typing import NDArray

from lacuna.cores import CORES
from lacuna.engine import Engine, lists
from lacuna.engine.progress import Progress
from lacuna.files.rows import read_records
from lacuna.models.arrays import NO_ITEMS, NO_WEIGHTS
from lacuna.models.retrieval.ranked import Ranked
from lacuna.serving.pipeline.entries import reasons
from lacuna.serving.pipeline.run import make_list
from lacuna.serving.state.current import State
from lacuna_client.errors import Invalid, NotTrained
from lacuna_client.types.lists import ListQuery

BLOCK_ROWS, BLOCK_USERS = 200_000, 4_096
_OWN_COLUMNS = {"user_id", "rank", "item_id", "score", "title", "because", "recommendation_id", "variant"}


class Columns(NamedTuple):
    """What an export says of each item, beside its id."""

    titles: bool = False
    attributes: Sequence[str] = ()  # or the one name "all"


def recommendations(
    engine: Engine, request: ListQuery, users: Path | None, columns: Columns, progress: Progress
) -> Iterator[pl.DataFrame]:
    """For the users in a file, known or not, or else for all. A scenario's lists count as served."""
    engine.live.settle()
    state = engine.live.state
    user_ids = _listed_users(users) if users else [state.users.ids[n] for n in _known_users(state).tolist()]
    items, options = _item_columns(state, columns), lists.query_of(engine, request, "personal", None).options
    if request.scenario:  # all rows have the same columns, whatever a variant says
        request = request.model_copy(update={"explain": options.explain})

    def rows(block: Sequence[str]) -> pl.DataFrame:
        queries = [lists.query_of(engine, request, "personal", user_id, state) for user_id in block]
        pages, because = [Ranked(NO_ITEMS, NO_WEIGHTS)], []
        for query in queries:
            page, ranking, _ = make_list(query)
            pages.append(page)
            if options.explain and ranking:
                because += [", ".join(r["item_id"] for r in its) for its in reasons(query, page, ranking)]
        lengths = [len(page.numbers) for page in pages[1:]]
        owners = np.repeat(np.arange(len(block)), lengths)
        numbers, scores = map(np.concatenate, zip(*pages, strict=True))
        ranks = np.arange(len(numbers)) - np.cumsum([0, *lengths])[owners] + 1
        frame = pl.DataFrame(
            {"user_id": pl.Series(block, dtype=pl.String).gather(owners), "rank": ranks.astype(np.int32)}
        )
        listed = items[numbers]
        frame = frame.hstack([listed["item_id"], pl.Series("score", scores), *listed.drop("item_id")])
        if options.explain:
            frame = frame.with_columns(because=pl.Series(because, dtype=pl.String))
        if request.scenario and not request.preview:
            served = [(engine.meter.record(query.arm, query.user_id), query.arm.variant) for query in queries]
            schema = {"recommendation_id": pl.String, "variant": pl.String}
            frame = frame.hstack(pl.DataFrame(served, schema, orient="row")[owners])
        return frame

    yield rows([])
    size = max(min(BLOCK_ROWS // options.m, BLOCK_USERS) // CORES, 1)
    blocks = [user_ids[start : start + size] for start in range(0, len(user_ids), size)]
    with ThreadPoolExecutor(CORES) as pool:
        for first in range(0, len(blocks), CORES):
            progress("ranking", first / len(blocks))
            yield from pool.map(rows, blocks[first : first + CORES])
            engine.meter.flush()


def factors(engine: Engine, of: Literal["items", "users"]) -> Iterator[pl.DataFrame]:
    engine.live.settle()
    state = engine.live.state
    if not state.models.recommender:
        raise NotTrained("recommender")
    if of == "items":
        ids = state.items.ids
        rows = state.vectors.by_factors.rows
        numbers = np.flatnonzero(state.items.present)
    else:
        state.solve_users()
        ids, rows, numbers = state.users.ids, state.users.by_vector.rows, _known_users(state)
    for block in np.array_split(numbers, 1 + len(numbers) // 10_000):
        yield pl.DataFrame(
            {f"{of[:-1]}_id": pl.Series([ids[n] for n in block], dtype=pl.String), "factors": rows[block]}
        )


def _item_columns(state: State, columns: Columns) -> pl.DataFrame:
    """One row for each item number."""
    items, numbers = state.items, range(len(state.items.ids))
    frame = pl.DataFrame({"item_id": list(items.ids)}, {"item_id": pl.String})
    if columns.titles:
        frame = frame.with_columns(
            title=pl.Series([items.titles[n] or None for n in numbers], dtype=pl.String)
        )
    if not columns.attributes:
        return frame
    stored = [orjson.loads(items.attributes[number] or "{}") for number in numbers]
    names = list(dict.fromkeys(name for attributes in stored for name in attributes))
    wanted = names if list(columns.attributes) == ["all"] else list(dict.fromkeys(columns.attributes))
    if unknown := [name for name in wanted if name not in names]:
        raise Invalid(f"--attributes: no item has the attribute {unknown[0]!r}.")
    return frame.hstack(
        [_attribute(name, [attributes.get(name) for attributes in stored]) for name in wanted]
    )


def _attribute(name: str, values: list[object]) -> pl.Series:
    """Of the values' one type; where they have several, or nest, as text."""
    name = f"attributes.{name}" if name in _OWN_COLUMNS else name
    types = set(map(type, values)) - {type(None)}
    if types == {int, float}:
        return pl.Series(name, values, pl.Float64)
    if types in ({str}, {bool}, {int}, {float}):
        return pl.Series(name, values)
    return pl.Series(
        name, [v if v is None or isinstance(v, str) else orjson.dumps(v).decode() for v in values], pl.String
    )


def _listed_users(path: Path) -> list[str]:
    return list(
        dict.fromkeys(id_ for frame in read_records(path, "users").batches for id_ in frame["user_id"])
    )


def _known_users(state: State) -> NDArray[np.intp]:
    users = state.users
    known = np.zeros(len(users.ids), bool)
    known[: len(users.starts) - 1] = np.diff(users.starts) > 0
    known[list(users.changed)] = [len(history.items) > 0 for history in users.changed.values()]
    return np.flatnonzero(known)
