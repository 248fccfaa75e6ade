"""Items that the training had no rating of: placed by their text, and then by their ratings so far."""

from collections.abc import Iterator
from weakref import WeakKeyDictionary

import numpy as np

from lacuna.models.arrays import Floats, Mask, Numbers
from lacuna.models.imputer.model import Belief, Side
from lacuna.models.imputer.priors import TextPrior
from lacuna.models.imputer.terms import terms_of
from lacuna.serving.ratings.pairs import Budget, in_training, ratings_in
from lacuna.serving.state.current import State
from lacuna.serving.texts import stored_items
from lacuna.store.database import Database

MOST_RATERS = 500  # of one item: more would hardly move it
TEXT_BATCH = 100
REMEMBERED_TEXTS = 20_000

# By the hash of the text, so that an item's is read from the store once, and again only when it is edited.
_by_text: WeakKeyDictionary[TextPrior, dict[int, Floats | None]] = WeakKeyDictionary()


def place(db: Database, state: State, items: Numbers, budget: Budget) -> tuple[Side, Mask]:
    """The items' factors, and which of them rest on anything."""
    model = state.imputer
    assert model.any_item
    placed, known = model.by_item.take(np.full(len(items), -1)), np.zeros(len(items), bool)
    for row, (item, belief) in enumerate(zip(items.tolist(), _beliefs(db, state, items), strict=True)):
        budget.check()
        raters, ratings = _ratings(state, item)
        placed.factors[row], placed.spread[row] = model.new_item(belief or model.any_item, raters, ratings)
        known[row] = belief is not None or len(raters) > 0
    return placed, known


def _beliefs(db: Database, state: State, items: Numbers) -> Iterator[Belief | None]:
    if not (prior := state.imputer.text_prior):
        yield from [None] * len(items)
        return
    for batch in np.split(items, range(TEXT_BATCH, len(items), TEXT_BATCH)):
        with state.lock:
            hashes, ids = state.items.text_hashes[batch].tolist(), [state.items.ids[item] for item in batch]
        remembered = _by_text.setdefault(prior, {})
        if missing := {key: id_ for key, id_ in zip(hashes, ids, strict=True) if key not in remembered}:
            stored = stored_items(db, list(missing.values()))
            means = prior.of_texts([terms_of(item.title, item.description, item.tags) for item in stored])
            remembered.update(zip(missing, means, strict=True))
        if len(remembered) > REMEMBERED_TEXTS:
            _by_text[prior] = {}
        for mean in map(remembered.__getitem__, hashes):
            yield None if mean is None else Belief(mean, prior.root, prior.spread)


def _ratings(state: State, item: int) -> tuple[Numbers, Floats]:
    """Its raters under the imputer's numbers, in an order that every process shares, and what they gave."""
    with state.lock:
        users = np.fromiter(state.users.logs.holders([item]), np.int32)
        users = users[state.users.rerated[users]]  # as anyone is who has rated a new item
        users = users[np.argsort(state.users.by_vector.ties[users])[:MOST_RATERS]]
        histories, ties = list(map(state.users.history, users.tolist())), state.items.ties
    own = np.array([item], np.int32)
    ratings = np.array([ratings_in(history, own, ties)[0] for history in histories], np.float32)
    return in_training(state, "users", users[~np.isnan(ratings)]), ratings[~np.isnan(ratings)]
