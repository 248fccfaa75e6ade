"""From the subject of a title request to what the live state and the store know of it."""

from collections import Counter
from dataclasses import replace
from hashlib import blake2b

import numpy as np

from lacuna.models.arrays import Numbers, unit_rows
from lacuna.models.titles import Prompt, Shelf
from lacuna.serving.state.current import State
from lacuna.serving.texts import stored_items
from lacuna.store.database import Database
from lacuna_client import limits
from lacuna_client.types.titles import Subject

READ_ITEMS = 100  # of a shelf, evenly spaced: their titles and tags stand for the rest
SHELF_TAGS = 8


def cache_key(state: State, query: Subject) -> bytes:
    """A digest of all that the answer depends on, so that a cached one is never stale."""
    digest = blake2b(f"{state.models.recommender_version} {query!r}".encode())
    with state.lock:
        numbers = _numbers(state, query)
        prompt = _from_vectors(state, query, numbers)
        for part in (numbers, state.items.text_hashes[numbers], prompt.factor, prompt.embedding):
            digest.update(b"-" if part is None else part.tobytes())
    return digest.digest()


def prompt_for(db: Database, state: State, subject: Subject) -> Prompt:
    with state.lock:
        numbers = _numbers(state, subject)
        prompt = _from_vectors(state, subject, numbers)
        ids = [state.items.ids[number] for number in numbers[:: 1 + len(numbers) // READ_ITEMS].tolist()]
    if not ids:
        return prompt
    items = stored_items(db, ids)
    if subject.item_id:
        return replace(prompt, text=items[0].description)
    counts = Counter(tag for item in items for tag in item.tags).most_common(SHELF_TAGS)
    with state.lock:
        tags = {tag: (n, state.items.share_tagged(tag)) for tag, n in counts}
    return replace(prompt, shelf=Shelf([item.title for item in items], tags))


def item_prompt(state: State, number: int, description: str = "") -> Prompt:
    vectors = state.vectors
    factor = vectors.by_factors.rows[number].copy() if vectors.popularity[number] else None
    embedding = vectors.by_embedding.rows[number].copy() if vectors.by_embedding.norms[number] else None
    return Prompt(factor, embedding, text=description)


def _numbers(state: State, subject: Subject) -> Numbers:
    """The items that a subject stands for."""
    if subject.user_id:
        likes = state.users.history(state.users.find(subject.user_id)).likes()
        return likes.compress(state.items.present[likes])[: limits.LIST_LENGTH]
    ids = dict.fromkeys([subject.item_id] if subject.item_id else subject.item_ids or ())
    return np.array(list(map(state.items.find, ids)), np.int32)


def _from_vectors(state: State, subject: Subject, numbers: Numbers) -> Prompt:
    if subject.item_id:
        return item_prompt(state, numbers[0])
    # The decoder knows the model's items by number, and later ones by their text.
    trained = numbers < len(state.recommender.items)
    later = state.vectors.by_embedding.rows[numbers[~trained]].sum(axis=0)
    embedding = unit_rows(later) if later.any() else None
    return Prompt(embedding=embedding, items=numbers[trained].tolist(), text=subject.description or "")
