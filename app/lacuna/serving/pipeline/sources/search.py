"""The item with the query as its id or SKU, then those that have its words or mean what it means."""

from dataclasses import dataclass

import numpy as np

from lacuna.models.arrays import NO_ITEMS, Floats, Numbers, unit_rows
from lacuna.models.retrieval.offsets import NO_BOOST, Links, Offsets
from lacuna.models.retrieval.ranked import TOP, Place, Ranked
from lacuna.models.retrieval.selection import Selection
from lacuna.serving.pipeline.query import Query
from lacuna.serving.pipeline.ranking import COSINE_ODDS, Impersonal
from lacuna.serving.pipeline.sources.personal import leaning
from lacuna.serving.search import terms, words
from lacuna.serving.state.current import State
from lacuna_client.errors import Unavailable
from lacuna_client.types.lists import SearchQuery, Source

EXACT = 100  # more than words, meaning and boosts can give
MEANING = np.float32(2)  # the cosine's weight beside the words' score
LEAST_COSINE = 0.35  # for an item to match by its meaning alone
BOOST_WEIGHT = float(MEANING / COSINE_ODDS)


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


@dataclass
class Hits(Impersonal):
    query: Query
    matches: words.Matches
    leant: Floats | None  # the query's embedding, towards the user. It orders, but decides no match.
    source: Source = "search"

    def top(
        self, m: int, skip: Numbers = NO_ITEMS, within: Selection | None = None, after: Place = TOP
    ) -> Ranked:
        query, (numbers, scores, enough) = self.query, self.matches
        (allowed, excluded), ties = query.narrowed(within, skip), query.state.items.ties
        worded = Ranked(numbers, scores).take(enough & allowed[numbers])
        if query.embedding is None or self.leant is None:
            boosts = np.float32(BOOST_WEIGHT) * query.boost.log_odds[worded.numbers] if query.boost else 0
            return Ranked(worded.numbers, worded.scores + boosts).best(ties, m, excluded, after)

        index, vector, boost = query.state.vectors.by_embedding, MEANING * self.leant, query.boost or NO_BOOST
        offsets = Offsets(links=Links.to(*worded), boost=boost, boost_weight=BOOST_WEIGHT * bool(query.boost))
        best = index.top(vector, offsets, query.among(worded.numbers), excluded, m, after)

        # The others match if their meaning is close, which takes at least this score.
        least = MEANING * (LEAST_COSINE - np.linalg.norm(self.leant - query.embedding)) - 1e-3
        floor = max(best.bar(m), least + BOOST_WEIGHT * boost.least)
        offsets = offsets._replace(links=Links.to(numbers[~enough], scores[~enough]))
        excluded, depth = np.concatenate([excluded, worded.numbers]), m
        while True:
            near = index.top(vector, offsets, allowed, excluded, depth, after, floor)
            meant = near.take(index.rows[near.numbers] @ query.embedding >= LEAST_COSINE)
            if len(near.numbers) < depth or len(meant.numbers) >= m:
                return best.plus(meant).best(ties, m, NO_ITEMS)
            depth *= 4


def rank(query: Query) -> Hits:
    assert isinstance(query.request, SearchQuery)
    items, text, plain = query.state.items, query.request.q, query.embedding
    matches = words.match(items.words, text, len(items.ties)).raised(words.coded(items.words, text), EXACT)
    if (own := items.ids.number(text)) >= 0:  # of the ids "Ab" and "aB", the one as typed
        matches = matches.raised(np.array([own], np.int32), 2 * EXACT)
    if plain is None:
        return Hits(query, matches, None)
    leant = leaning(query, query.state.vectors.by_embedding, plain)
    return Hits(query, matches, plain if leant is plain else unit_rows(leant))
