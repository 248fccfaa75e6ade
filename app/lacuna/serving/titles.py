"""Titles from the decoder, for whatever is known of a subject. Nothing here writes to the catalogue."""

from dataclasses import replace
from hashlib import blake2b
from typing import Self

import numpy as np
from pydantic import Field, model_validator
from typing_extensions import TypedDict

from lacuna.models.arrays import Numbers, unit_rows
from lacuna.models.titles import MAX_CANDIDATES, MAX_CHARACTERS, Candidate, Prompt
from lacuna.serving.state.current import State
from lacuna.store import records
from lacuna.store.database import Database
from lacuna_client import limits
from lacuna_client.errors import Invalid
from lacuna_client.types.fields import NO_NUL, Description, Id, Request


class Subject(Request):
    item_id: Id | None = Field(None, description="An item, by its feedback and its text.")
    description: Description | None = Field(None, description="A draft that is not in the catalogue.")
    item_ids: tuple[Id, ...] | None = Field(
        None, min_length=1, max_length=limits.LIST_LENGTH, description="A shelf."
    )
    user_id: Id | None = Field(None, description="A user's taste.")
    n: int = Field(5, ge=1, le=MAX_CANDIDATES, description="How many distinct candidates.")

    def given(self) -> int:
        return sum(
            value is not None for value in (self.item_id, self.description, self.item_ids, self.user_id)
        )


class GenerateQuery(Subject):
    sample: bool = Field(False, description="Draw at random, in place of beam search.")
    seed: int = Field(0, ge=0, lt=2**32, description="For sampling.")

    @model_validator(mode="after")
    def _one_subject(self) -> Self:
        if self.given() != 1:
            raise ValueError("give exactly one of item_id, description, item_ids and user_id")
        return self


class FillQuery(Subject):
    title: str = Field(
        max_length=MAX_CHARACTERS, pattern=NO_NUL, description="Each _ that stands alone is a blank."
    )

    @model_validator(mode="after")
    def _one_subject(self) -> Self:
        if self.given() > 1:
            raise ValueError("give at most one of item_id, description, item_ids and user_id")
        return self


class ScoredTitle(TypedDict):
    title: str
    score: float


class Titles(TypedDict):
    titles: list[ScoredTitle]
    model_version: int | None


def generate(db: Database, state: State, query: GenerateQuery) -> Titles:
    candidates = state.titler.generate([_full_prompt(db, state, query)], query.n, query.sample, query.seed)[0]
    if not candidates:
        raise Invalid(
            "There is nothing to make a title from: the model knows no text for this, "
            "and no feedback from a user who liked other items too."
        )
    return _answer(state, candidates)


def fill(db: Database, state: State, query: FillQuery) -> Titles:
    prompt = _full_prompt(db, state, query) if query.given() else None
    return _answer(state, state.titler.fill(query.title, query.n, prompt))


def cache_key(state: State, query: Subject) -> bytes:
    """A digest of all that the answer depends on, so that a cached one is never stale."""
    prompt = _prompt(state, query) if query.given() and query.description is None else Prompt()
    digest = blake2b(f"{state.models.recommender_version} {query!r} {prompt.items}".encode())
    for vector in (prompt.factor, prompt.embedding):
        digest.update(b"-" if vector is None else vector.tobytes())
    return digest.digest()


def _full_prompt(db: Database, state: State, subject: Subject) -> Prompt:
    if not subject.item_id:
        return _prompt(state, subject)
    return replace(_prompt(state, subject), text=descriptions(db, [subject.item_id])[0])


def descriptions(db: Database, item_ids: list[str]) -> list[str]:
    """They are not held in memory, since nothing else in serving reads them."""
    with db.read() as connection:
        stored = {row.item_id: row.description for row in records.get_items(connection, item_ids)}
    return [stored.get(item_id) or "" for item_id in item_ids]


def _prompt(state: State, subject: Subject) -> Prompt:
    if subject.description is not None:
        return Prompt(embedding=state.embed(subject.description), text=subject.description)
    with state.lock:
        if subject.item_id:
            return item_prompt(state, state.items.find(subject.item_id))
        if subject.item_ids:
            return _shelf_prompt(state, np.array([state.items.find(item_id) for item_id in subject.item_ids]))
        return _shelf_prompt(state, state.users.history(state.users.find(subject.user_id or "")).likes())


def item_prompt(state: State, number: int, description: str = "") -> Prompt:
    items = state.items
    factor = items.by_factors.rows[number].copy() if items.popularity[number] else None
    embedding = items.by_meaning.rows[number].copy() if items.by_meaning.norms[number] else None
    return Prompt(factor, embedding, text=description)


def _shelf_prompt(state: State, numbers: Numbers) -> Prompt:
    """The decoder knows the model's items by number, and later ones by their text."""
    trained = numbers < len(state.recommender.items)
    later = state.items.by_meaning.rows[numbers[~trained]].sum(axis=0)
    return Prompt(embedding=unit_rows(later) if later.any() else None, items=numbers[trained].tolist())


def _answer(state: State, candidates: list[Candidate]) -> Titles:
    titles: list[ScoredTitle] = [{"title": title, "score": float(score)} for title, score in candidates]
    return {"titles": titles, "model_version": state.models.recommender_version}
