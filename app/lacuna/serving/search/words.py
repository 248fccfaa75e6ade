"""How well each item has the words of a query, allowing for typos, plurals and unfinished words."""

from itertools import pairwise
from math import log2
from typing import NamedTuple

import numba
import numpy as np

from lacuna.models.arrays import Floats, Mask, Numbers
from lacuna.models.kernels import read_only
from lacuna.serving.search import terms
from lacuna.serving.search.index import GONE, Postings, WordIndex

MOST_WORDS = 32  # of a query; the rest count only towards its meaning
LEAST_COVERAGE = 0.35  # an item matches if it has this share of the query, in which rare words count for more
SLIGHT_COVERAGE = 0.2  # under this, as with only "the" or "of", its words count for nothing
SHORTEST_CODE = 4  # characters of an unfinished id or SKU

# What a term counts for, where the word as typed counts for 1.
INFLECTED = 0.9
UNFINISHED = 0.7
MISSPELT = 0.7
FAR = 0.5
DOUBTFUL = 0.3  # a typo in a word that the catalogue has as typed. Alone it is no match: mouse is not house

_BEST, _CREDIT, _SCORE, _COVERAGE = range(4)  # an item's tallies: two for one word, and two for all
_TALLIES, _ITEMS = numba.float32[:, ::1], numba.int32[::1]


class Matches(NamedTuple):
    numbers: Numbers  # the distinct items that have more than a slight share of the query
    scores: Floats  # from 0 to 1
    enough: Mask  # whether each matches by its words alone

    def raised(self, numbers: Numbers, score: float) -> "Matches":
        """With these items matching too, by at least this score."""
        if not len(numbers):
            return self
        among, new = np.isin(self.numbers, numbers), np.setdiff1d(numbers, self.numbers)
        return Matches(
            np.append(self.numbers, new),
            np.append(
                np.maximum(self.scores, among * np.float32(score)), np.full(len(new), score, np.float32)
            ),
            np.append(self.enough | among, np.ones(len(new), bool)),
        )


class Reading(NamedTuple):
    """One way to read a word of the query."""

    postings: Postings
    credit: float


def match(index: WordIndex, text: str, size: int) -> Matches:
    """A score is the mean over the query's words of the item's best reading, weighted by their rarity."""
    words = terms.asked(text)[:MOST_WORDS]
    readings = [_readings(index, word, words) for word in dict.fromkeys(words)]
    most = min(size, sum(len(reading.postings.documents) for own in readings for reading in own))
    tallies, (touched, matched) = index.tallies.borrow(size, 4), np.empty((2, most), np.int32)
    count, weights = 0, 0.0
    for own in readings:
        found = 0
        for postings, credit in own:
            found = _read(*postings, index.owners, credit, tallies, touched, found)
        weight = _rarity(found, index.count)
        count = _add(tallies, touched[:found], weight, matched, count)
        weights += weight
    matches = Matches(*_collect(tallies, matched[:count], weights or 1))
    index.tallies.give_back(tallies)
    if len(code := terms.code(text)) > SHORTEST_CODE and any(map(str.isdigit, code)):
        return matches.raised(_owners(index, index.postings_under(code)), UNFINISHED)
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
    steps = round(log2(1 + items / max(found, 1)))  # at least 1 for a word that is found
    return steps if found else steps / 2


def _owners(index: WordIndex, postings: list[Postings]) -> Numbers:
    numbers: Numbers = np.concatenate([index.owners[:0], *(index.owners[own.documents] for own in postings)])
    return numbers.compress(numbers != GONE)


@numba.njit((*read_only("i4", "f4", "i4"), numba.float32, _TALLIES, _ITEMS, numba.int64), cache=True)
def _read(
    documents: Numbers,
    impacts: Floats,
    owners: Numbers,
    credit: float,
    tallies: Floats,
    touched: Numbers,
    found: int,
) -> int:
    """Raise one word's tallies to this reading. `touched` lists the `found` items that have the word."""
    for posting, document in enumerate(documents):
        item = owners[document]
        if item != GONE:
            if tallies[item, _CREDIT] == 0:
                touched[found] = item
                found += 1
            tallies[item, _BEST] = max(tallies[item, _BEST], credit * impacts[posting])
            tallies[item, _CREDIT] = max(tallies[item, _CREDIT], credit)
    return found


@numba.njit((_TALLIES, _ITEMS, numba.float32, _ITEMS, numba.int64), cache=True)
def _add(tallies: Floats, touched: Numbers, weight: float, matched: Numbers, count: int) -> int:
    """Move one word's tallies into the totals. `matched` lists the `count` items that have any word."""
    for item in touched:
        if tallies[item, _COVERAGE] == 0:
            matched[count] = item
            count += 1
        tallies[item, _SCORE] += weight * tallies[item, _BEST]
        tallies[item, _COVERAGE] += weight * tallies[item, _CREDIT]
        tallies[item, _BEST] = tallies[item, _CREDIT] = 0
    return count


@numba.njit((_TALLIES, _ITEMS, numba.float32), cache=True)
def _collect(tallies: Floats, matched: Numbers, weights: float) -> tuple[Numbers, Floats, Mask]:
    """The fields of `Matches`, from the totals. The tallies are left at zero."""
    scores, enough, count = np.empty(len(matched), np.float32), np.empty(len(matched), np.bool_), 0
    for item in matched:
        coverage = tallies[item, _COVERAGE] / weights
        matched[count], scores[count] = item, tallies[item, _SCORE] / weights
        enough[count] = coverage >= LEAST_COVERAGE
        count += coverage >= SLIGHT_COVERAGE
        tallies[item, _SCORE] = tallies[item, _COVERAGE] = 0
    return matched[:count], scores[:count], enough[:count]
