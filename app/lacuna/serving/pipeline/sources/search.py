"""The item with the query as its id or SKU, then those that have its words or mean what it means."""

from dataclasses import dataclass
from typing import NamedTuple

import numba
import numpy as np

from lacuna.models.arrays import NO_ITEMS, Floats, Mask, Numbers, unit_rows
from lacuna.models.retrieval.index import INELIGIBLE, TOP, Place, Ranked
from lacuna.models.retrieval.scan import read_only
from lacuna.serving.pipeline.query import Query
from lacuna.serving.pipeline.ranking import COSINE_ODDS, NO_WEIGHTS, Shares
from lacuna.serving.pipeline.sources.personal import leaning
from lacuna.serving.search import meaning, terms, words
from lacuna.serving.state.current import State
from lacuna_client.errors import Unavailable
from lacuna_client.types.lists import SearchQuery, Source

EXACT = 100  # more than words, meaning and boosts can give
MEANING = np.float32(2)  # the cosine's weight beside the words' score
LEAST_COSINE = np.float32(0.35)  # for an item to match by its meaning alone
FIRST_LOOK = 128  # items that are scored in full before the bar is known

_LOWEST = np.finfo(np.float32).min
_RUN = 32


def embed_search(state: State, text: str) -> Floats | None:
    """What a query means once its typos are mended, or None if most of it is no language. Takes the lock."""
    if not (model := state.models.recommender):
        return None
    index, asked = state.items.words, terms.asked(text)[: words.MOST_WORDS]
    spelt = [word for word in asked if not any(map(str.isdigit, word))]
    try:
        strange = [word for word in spelt if not model.knows(word)]
    except Unavailable:  # the encoder, without which ids and words still answer
        return None
    # An encoder makes something of the catalogue's rare words, but all texts in a strange script look alike.
    with state.lock:
        read = {word: words.spelling(index, word) for word in strange if word.isascii()}
    if 2 * sum(not read.get(word) for word in strange) >= len(spelt):
        return None
    if (mended := [read.get(word) or word for word in asked]) != asked:
        text = " ".join(mended)
    embedding: Floats = model.embed([text], "query")[0].astype(np.float32)
    return embedding if embedding.any() else None


class _Meaning(NamedTuple):
    plain: Floats  # the query's embedding, which decides what matches
    leaning: Floats  # and towards the user, which decides the order
    ceilings: Floats  # (items,)


@dataclass(slots=True)
class Hits:
    """A cosine counts up to its ceiling. So a score has a bound, and most items need no more than that."""

    query: Query
    scores: Floats  # (items,): all but the cosine
    by_words: Mask
    meaning: _Meaning | None
    source: Source = "search"

    def top(self, m: int, skip: Numbers = NO_ITEMS, within: Mask | None = None, after: Place = TOP) -> Ranked:
        query, ceilings = self.query, self.meaning.ceilings if self.meaning else np.zeros_like(self.scores)
        allowed = query.allowed if within is None else query.allowed & within
        bounds = _bounds(self.scores, self.by_words, ceilings, allowed, np.append(query.excluded, skip))
        if not self.meaning or not m:
            return query.state.vectors.by_offsets.top(NO_WEIGHTS, bounds, m, after)
        guess = _bar(bounds, FIRST_LOOK + m)
        best = self._best(self.meaning, bounds >= guess, m, after)
        bar = best.scores[-1] if len(best.numbers) == m else _LOWEST
        return best if bar >= guess else self._best(self.meaning, bounds >= bar, m, after)

    def shares(self, numbers: Numbers) -> Shares:
        return NO_ITEMS, np.empty((len(numbers), 0), np.float32)

    def _best(self, sense: _Meaning, among: Mask, m: int, after: Place) -> Ranked:
        rows, numbers = self.query.state.vectors.by_meaning.rows, np.flatnonzero(among).astype(np.int32)
        plain = meaning.cosines(rows, numbers, sense.plain)
        cosines = plain if sense.leaning is sense.plain else meaning.cosines(rows, numbers, sense.leaning)
        scores: Floats = self.scores[numbers]
        scores += MEANING * np.minimum(cosines, sense.ceilings[numbers])
        ties = self.query.state.items.ties[numbers]
        matching = self.by_words[numbers] | (plain >= LEAST_COSINE)
        kept = np.flatnonzero(matching & after.precedes(scores, ties))
        kept = kept[np.lexsort((ties[kept], -scores[kept]))[:m]]
        return Ranked(numbers[kept], scores[kept])


def rank(query: Query) -> Hits:
    assert isinstance(query.request, SearchQuery)
    items, vectors, text = query.state.items, query.state.vectors, query.request.q
    scores, by_words = words.match(items.words, text, len(items.ties))
    exact = words.coded(items.words, text)
    scores[exact], by_words[exact] = EXACT, True
    if (own := items.ids.number(text)) >= 0:  # of the ids "Ab" and "aB", the one as typed
        scores[own], by_words[own] = 2 * EXACT, True
    if query.boost is not None:
        scores += query.boost * np.float32(MEANING / COSINE_ODDS)
    if (plain := query.embedding) is None:
        return Hits(query, scores, by_words, None)
    leant = leaning(query, vectors.by_meaning, plain)
    leant = plain if leant is plain else unit_rows(leant)
    return Hits(query, scores, by_words, _Meaning(plain, leant, meaning.ceilings(vectors.sign_codes, leant)))


def _bar(bounds: Floats, count: int) -> np.float32:
    """A bar that `count` bounds or a few more reach, found from the highest in each of many groups."""
    highest = bounds[: len(bounds) // _RUN * _RUN].reshape(_RUN, -1).max(axis=0)
    return max(np.partition(highest, -count)[-count], _LOWEST) if count <= len(highest) else _LOWEST


@numba.njit(read_only("f4", "?", "f4", "?", "i4"), cache=True, nogil=True)
def _bounds(scores: Floats, by_words: Mask, ceilings: Floats, allowed: Mask, excluded: Numbers) -> Floats:
    """The most that each item can score, or INELIGIBLE if it cannot match."""
    bounds = np.empty(len(scores), np.float32)
    for i in range(len(scores)):
        possible = allowed[i] & (by_words[i] | (ceilings[i] >= LEAST_COSINE))
        bounds[i] = scores[i] + MEANING * ceilings[i] + (np.float32(0) if possible else INELIGIBLE)
    for item in excluded:
        if 0 <= item < len(bounds):
            bounds[item] = INELIGIBLE
    return bounds
