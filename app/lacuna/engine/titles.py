"""Titles for items, drafts and shelves. Nothing here writes to the catalogue."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
import polars as pl

from lacuna.engine import Engine
from lacuna.engine.progress import Progress
from lacuna.models.titles import Candidate
from lacuna.serving.state.current import State
from lacuna.serving.texts import stored_items
from lacuna.serving.titles import item_prompt, prompt_for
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


def export(engine: Engine, progress: Progress, skipped: Counter[str]) -> Iterator[pl.DataFrame]:
    """A title for each item that has none. `skipped` counts the reasons for giving none."""
    engine.live.settle()  # a new item's text may be all that is known of it
    state = engine.live.state
    titler, schema = state.titler, {"item_id": pl.String, "title": pl.String}
    present = np.flatnonzero(state.items.present).tolist()
    numbers = [number for number in present if not state.items.titles[number].strip()]
    yield pl.DataFrame(schema=schema)
    for start in range(0, len(numbers), BLOCK_TITLES):
        progress("writing titles", start / len(numbers))
        block = numbers[start : start + BLOCK_TITLES]
        items = stored_items(engine.db, [state.items.ids[number] for number in block])
        prompts = [item_prompt(state, n, item.description) for n, item in zip(block, items, strict=True)]
        made = list(zip(items, prompts, titler.generate(prompts), strict=True))
        skipped.update(titler.why_none(prompt) for _, prompt, best in made if not best)
        yield pl.DataFrame(
            [(item.item_id, best[0].title) for item, _, best in made if best], schema, orient="row"
        )


def _answer(state: State, candidates: list[Candidate]) -> Titles:
    titles = [ScoredTitle(title=title, score=score) for title, score in candidates]
    return Titles(titles=titles, model_version=state.models.recommender_version)
