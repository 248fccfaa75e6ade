"""How well each item has the words of a query, allowing for typos, plurals and unfinished words."""

from itertools import pairwise
from math import log2
from typing import NamedTuple

import numba
import numpy as np

from lacuna.models.arrays import Floats, Mask, Numbers
from lacuna.models.retrieval.scan import read_only
from lacuna.serving.search import terms
from lacuna.serving.search.index import GONE, Postings, WordIndex

MOST_WORDS = 32  # of a query; the rest count only towards its meaning
LEAST_COVERAGE = 0.35  # an item matches if it has this share of the query, in which rare words count for more
SHORTEST_CODE = 4  # characters of an unfinished id or SKU

# What a term counts for, where the word as typed counts for 1.
INFLECTED = 0.9
UNFINISHED = 0.7
MISSPELT = 0.7
FAR = 0.5
DOUBTFUL = 0.3  # a typo in a word that the catalogue has as typed. Alone it is no match: mouse is not house


class Matches(NamedTuple):
    scores: Floats  # (items,), from 0 to 1
    enough: Mask  # (items,): those that match by their words alone


class Reading(NamedTuple):
    """One way to read a word of the query."""

    postings: Postings
    credit: float


def match(index: WordIndex, text: str, size: int) -> Matches:
    """A score is the mean over the query's words of the item's best reading, weighted by their rarity."""
    words = terms.asked(text)[:MOST_WORDS]
    totals, best = np.zeros((2, 2, size), np.float32)  # each holds scores, then coverage
    touched, weights = np.empty(size, np.int32), 0.0
    for word in dict.fromkeys(words):
        found = 0
        for postings, credit in _readings(index, word, words):
            found = _read(*postings, index.owners, credit, best, touched, found)
        weight = _rarity(found, index.count)
        _add(best, touched[:found], weight, totals)
        weights += weight
    scores, coverage = totals
    scores *= np.float32(1 / (weights or 1))
    matches = Matches(scores, coverage >= np.float32(LEAST_COVERAGE * (weights or 1)))
    if len(code := terms.code(text)) > SHORTEST_CODE and any(map(str.isdigit, code)):
        numbers = _owners(index, index.postings_under(code))
        matches.scores[numbers], matches.enough[numbers] = np.maximum(scores[numbers], UNFINISHED), True
    return matches


def coded(index: WordIndex, text: str) -> Numbers:
    """The items whose id or SKU is this."""
    return _owners(index, index.postings(terms.code(text)))


def spelling(index: WordIndex, word: str) -> str | None:
    """The word if any item has it, or else the commonest term that it may be a misspelling of."""
    if index.has(word):
        return word
    near = list(filter(index.has, index.lexicon.near(word))) or filter(index.has, index.lexicon.far(word))
    return max(near, key=index.frequency, default=None)


def _readings(index: WordIndex, word: str, words: list[str]) -> list[Reading]:
    known = index.has(word)
    near = list(filter(index.has, index.lexicon.near(word)))
    credits = dict.fromkeys(near, DOUBTFUL if known else MISSPELT)
    if not (known or near):
        credits = dict.fromkeys(index.lexicon.far(word), FAR)
    if len(word) > 2:
        stems = (stem for ending in ("s", "es") if len(stem := word.removesuffix(ending)) > 2)
        credits |= dict.fromkeys([word + "s", word + "es", *stems], INFLECTED)
    credits |= {"".join(pair): INFLECTED for pair in pairwise(words) if word in pair}  # "lip stick"
    credits[word] = 1.0
    readings = [Reading(own, credit) for term, credit in credits.items() for own in index.postings(term)]
    if (word == words[-1] and (len(word) > 1 or not known)) or (len(word) > 2 and not known):
        readings += [Reading(own, UNFINISHED) for own in index.postings_under(word)]
    return readings


def _rarity(found: int, items: int) -> float:
    """The inverse document frequency, in steps, so that a new item seldom moves a score between two pages.

    A word that no item has counts as a middling one. It may be a slip, or a wish that nothing meets.
    """
    steps = round(log2(1 + items / max(found, 1)))
    return steps if found else steps / 2


def _owners(index: WordIndex, postings: list[Postings]) -> Numbers:
    numbers: Numbers = np.concatenate([index.owners[:0], *(index.owners[own.documents] for own in postings)])
    return numbers.compress(numbers != GONE)


@numba.njit(
    (*read_only("i4", "f4", "i4"), numba.float32, numba.float32[:, ::1], numba.int32[::1], numba.int64),
    cache=True,
)
def _read(
    documents: Numbers,
    impacts: Floats,
    owners: Numbers,
    credit: float,
    best: Floats,
    touched: Numbers,
    found: int,
) -> int:
    """Raise `best` to this reading. `touched` lists the `found` items in which it is not zero."""
    for posting, document in enumerate(documents):
        item = owners[document]
        if item != GONE:
            if best[1, item] == 0:
                touched[found] = item
                found += 1
            best[0, item] = max(best[0, item], credit * impacts[posting])
            best[1, item] = max(best[1, item], credit)
    return found


@numba.njit((numba.float32[:, ::1], *read_only("i4"), numba.float32, numba.float32[:, ::1]), cache=True)
def _add(best: Floats, touched: Numbers, weight: float, totals: Floats) -> None:
    """Move one word's best readings into the totals."""
    for item in touched:
        for row in range(2):
            totals[row, item] += weight * best[row, item]
            best[row, item] = 0
