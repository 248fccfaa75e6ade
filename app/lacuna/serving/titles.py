"""Titles from the decoder, for whatever is known of a subject. Nothing here writes to the catalogue."""

from dataclasses import replace
from hashlib import blake2b

import numpy as np

from lacuna.models.arrays import Numbers, unit_rows
from lacuna.models.titles import Prompt
from lacuna.serving.state.current import State
from lacuna.store import records
from lacuna.store.database import Database
from lacuna_client.types.titles import Subject


def cache_key(state: State, query: Subject) -> bytes:
    """A digest of all that the answer depends on, so that a cached one is never stale."""
    prompt = _prompt(state, query) if query.given() and query.description is None else Prompt()
    digest = blake2b(f"{state.models.recommender_version} {query!r} {prompt.items}".encode())
    for vector in (prompt.factor, prompt.embedding):
        digest.update(b"-" if vector is None else vector.tobytes())
    return digest.digest()


def full_prompt(db: Database, state: State, subject: Subject) -> Prompt:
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
    vectors = state.vectors
    factor = vectors.by_factors.rows[number].copy() if vectors.popularity[number] else None
    embedding = vectors.by_meaning.rows[number].copy() if vectors.by_meaning.norms[number] else None
    return Prompt(factor, embedding, text=description)


def _shelf_prompt(state: State, numbers: Numbers) -> Prompt:
    """The decoder knows the model's items by number, and later ones by their text."""
    trained = numbers < len(state.recommender.items)
    later = state.vectors.by_meaning.rows[numbers[~trained]].sum(axis=0)
    return Prompt(embedding=unit_rows(later) if later.any() else None, items=numbers[trained].tolist())
