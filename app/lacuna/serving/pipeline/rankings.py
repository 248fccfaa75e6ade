"""The orders in which items can be listed. Filters and paging are the same for all, in `pages`."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.sparse import csr_array

from lacuna.models.arrays import Floats, Mask, Numbers, unit_rows
from lacuna.models.blocks import largest
from lacuna.models.retrieval.index import TOP, Index, Place, Ranked, UserQuery, taste_offsets
from lacuna.serving.state.current import State
from lacuna.serving.state.histories import NO_HISTORY, History

Source = Literal["personal", "popular", "similar", "search"]

TEXT = np.iinfo(np.int32).max  # in a history, the number of a supplied text
PERSONAL_SHARE = np.float32(0.25)
REASONS = 3

_NO_LINKS = csr_array((1, 1), dtype=np.float32)
_NONE = NO_HISTORY.strengths


@dataclass(slots=True)
class Ranking:
    """Scores are those that `UserQuery` describes, over the rows of `index`."""

    source: Source
    index: Index
    taste: UserQuery
    bias: Floats
    history: Numbers
    links: csr_array

    def top(self, allowed: Mask, excluded: Numbers, m: int, after: Place = TOP) -> Ranked:
        offsets = taste_offsets(self.taste, self.history, self.bias, self.links, allowed, excluded)
        return self.index.top(self.taste.vector, offsets, m, after)

    def reasons(self, numbers: Numbers) -> list[list[tuple[int, float]]]:
        """For each item, the history items that add most to its score, and how much."""
        stored = np.flatnonzero(self.history != TEXT)
        if not len(stored):
            return [[] for _ in numbers]
        history, rows = self.history[stored], self.index.rows
        shares = (rows[numbers] @ rows[history].T) * self.taste.weights[stored]  # items × history
        linked, linking = numbers < self.links.shape[1], history < self.links.shape[0]
        links = self.links[history[linking]][:, numbers[linked]].toarray().T
        shares[np.ix_(linked, linking)] += links * self.taste.link_weights[stored][linking]
        reasons = []
        for row, best in zip(shares, largest(shares, min(REASONS, len(history))), strict=True):
            best = best[np.argsort(-row[best])]
            reasons.append([(int(history[j]), float(row[j])) for j in best if row[j] > 0])
        return reasons


def popular(state: State, popularity: Floats | None = None) -> Ranking:
    counts = state.items.popularity if popularity is None else popularity
    return _plain("popular", state.items.by_offsets, _NONE, counts, 1.0)


def personal(state: State, history: History, embedding: Floats | None = None) -> Ranking:
    """The paper's u·v with the model's added terms. A text counts as one more liked item."""
    model, items = state.models.recommender, state.items
    if not model:
        return popular(state)
    numbers, strengths = history.items, history.strengths
    vectors = items.by_factors.rows.take(numbers, axis=0)
    if embedding is not None:
        vectors = np.concatenate([vectors, model.place(embedding[None])[0]])
        numbers, strengths = np.append(numbers, np.int32(TEXT)), np.append(strengths, np.float32(1))
    if not len(strengths) or strengths.max() <= 0:
        return popular(state)
    taste = model.taste(vectors, strengths)
    if not np.count_nonzero(taste.vector):
        return popular(state)
    return Ranking("personal", items.by_factors, taste, items.bias, numbers, model.links)


def similar(state: State, number: int, history: History) -> Ranking:
    """By the cosine of factors, which hold both what an item says and who likes it."""
    index = state.items.by_factors
    if not index.norms[number]:
        return popular(state)
    return _leaning("similar", index.by_cosine(), unit_rows(index.rows[number]), personal(state, history))


def search(state: State, embedding: Floats, history: History) -> Ranking:
    return _leaning("search", state.items.by_meaning, embedding, personal(state, history))


def _leaning(source: Source, index: Index, query: Floats, user: Ranking) -> Ranking:
    """Cosine to `query`, plus a share of the cosine to the user's history if they are known."""
    if user.source == "personal":
        query = query + PERSONAL_SHARE * unit_rows(user.taste.weights @ index.rows[user.history])
    return _plain(source, index, query, user.bias, 0.0)


def _plain(source: Source, index: Index, query: Floats, bias: Floats, bias_weight: float) -> Ranking:
    return Ranking(
        source, index, UserQuery(query, _NONE, _NONE, bias_weight), bias, NO_HISTORY.items, _NO_LINKS
    )
