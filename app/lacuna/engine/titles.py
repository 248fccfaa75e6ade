"""Titles for items, drafts and shelves. Nothing here writes to the catalogue."""

from collections.abc import Callable, Iterator

import numpy as np
import polars as pl

from lacuna.engine import Engine
from lacuna.models.titles import Candidate
from lacuna.serving.state.current import State
from lacuna.serving.texts import stored_items
from lacuna.serving.titles import item_prompt, prompt_for
from lacuna.store.database import Database
from lacuna_client.errors import Invalid
from lacuna_client.types.titles import FillQuery, GenerateQuery, ScoredTitle, Titles

BLOCK_TITLES = 4_096


def generate(engine: Engine, query: GenerateQuery) -> Titles:
    state = engine.live.state
    prompt = prompt_for(engine.db, state, query)
    candidates = state.titler.generate([prompt], query.n, query.sample, query.seed)[0]
    if not candidates:
        raise Invalid(f"There is nothing to make a title from: {state.titler.why_none(prompt)}.")
    return _answer(state, candidates)


def fill(engine: Engine, query: FillQuery) -> Titles:
    state = engine.live.state
    return _answer(state, state.titler.fill(query.title, query.n, prompt_for(engine.db, state, query)))


def untitled(state: State) -> list[int]:
    return [
        number
        for number in np.flatnonzero(state.items.present).tolist()
        if not state.items.titles[number].strip()
    ]


def export(
    db: Database, state: State, numbers: list[int], progress: Callable[[str, float], object]
) -> Iterator[pl.DataFrame]:
    titler, schema = state.titler, {"item_id": pl.String, "title": pl.String}
    yield pl.DataFrame(schema=schema)
    for start in range(0, len(numbers), BLOCK_TITLES):
        progress("writing titles", start / len(numbers))
        block = numbers[start : start + BLOCK_TITLES]
        ids = [state.items.ids[number] for number in block]
        texts = (item.description for item in stored_items(db, ids))
        made = titler.generate([item_prompt(state, *known) for known in zip(block, texts, strict=True)])
        rows = [(item_id, best[0].title) for item_id, best in zip(ids, made, strict=True) if best]
        yield pl.DataFrame(rows, schema, orient="row")


def _answer(state: State, candidates: list[Candidate]) -> Titles:
    titles = [ScoredTitle(title=title, score=score) for title, score in candidates]
    return Titles(titles=titles, model_version=state.models.recommender_version)
