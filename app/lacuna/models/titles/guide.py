"""What the titles of a subject's neighbours say about its own: which phrases to expect, and how much."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from lacuna.models.arrays import Floats
from lacuna.models.text.words import END, WILDCARD
from lacuna.models.titles.claims import Keys
from lacuna.models.titles.decoder import Words
from lacuna.models.titles.library import Library, rank_weights, spans

SHORTLIST = 96  # words that one title may be made of; a place in it fits in a byte
DISCOUNT = 0.9  # of one sighting: what a single neighbour says is seldom true of another title
LONGEST = 4  # words in a phrase

Places = NDArray[np.uint8]


@dataclass(frozen=True)
class NGrams:
    """The runs of one length in the neighbours' titles. A key is a subject's number, then a byte a word."""

    length: int
    keys: Keys  # in order
    seen: Floats  # the summed say of the neighbours that have the phrase
    worth: Floats  # the root of the chance that the subject's title has it

    @classmethod
    def of(cls, length: int, runs: Keys, says: Floats) -> Self:
        """From the keys of every run of LONGEST words, in order, and the say of each one's title."""
        keys = runs >> 8 * (LONGEST - length)
        firsts = np.flatnonzero(np.diff(keys, prepend=-1))
        seen, sightings = np.add.reduceat(says, firsts), np.diff(firsts, append=len(keys))
        return cls(length, keys[firsts], seen, np.sqrt(seen * (1 - DISCOUNT / sightings), dtype=np.float32))

    @property
    def places(self) -> Keys:
        """(phrases, length): each word's place in the shortlist."""
        return self.keys[:, None] >> 8 * np.arange(self.length)[::-1] & 0xFF

    def after(self, written: Places) -> tuple[Floats, Floats]:
        """`seen` and `worth` of the phrase that each next word would end, as (subjects, beams, SHORTLIST)."""
        subjects, beams, steps = written.shape
        contexts = np.arange(subjects)[:, None]
        for step in range(steps - self.length + 1, steps):
            contexts = contexts << 8 | written[:, :, step]
        starts, ends = self.keys.searchsorted((contexts.ravel() + np.array([[0], [1]])) << 8)
        rows, found = spans(starts, ends - starts)
        cells = rows * SHORTLIST + (self.keys[found] & 0xFF)
        seen, worth = np.zeros((2, subjects, beams, SHORTLIST), np.float32)
        seen.ravel()[cells], worth.ravel()[cells] = self.seen[found], self.worth[found]
        return seen, worth

    def best_from(self, subjects: int) -> Floats:
        """(subjects, SHORTLIST): the worth of the best phrase that each word can begin."""
        whole = self.places.min(axis=1) > WILDCARD
        best = np.zeros(subjects << 8, np.float32)
        np.maximum.at(best, self.keys[whole] >> 8 * (self.length - 1), self.worth[whole])
        return best.reshape(subjects, -1)[:, :SHORTLIST]


class Guide:
    """For each subject, a shortlist of words, and its neighbours' titles as places in that list.

    END and the wildcard keep their numbers as places. The wildcard stands for all that is left out.
    """

    def __init__(self, library: Library, neighbours: Words) -> None:
        subjects, says = len(neighbours), rank_weights(neighbours.shape[1])
        self.shortlist: Words = np.full((subjects, SHORTLIST), WILDCARD)
        runs = []
        for subject, rows in enumerate(neighbours):
            ranks, at = library.places(rows)
            words = library.general[at]
            distinct, which = np.unique(np.append(words, WILDCARD), return_inverse=True)
            counts = np.bincount(which[:-1], says[ranks], len(distinct))
            kept = np.append([END, WILDCARD], 2 + np.argsort(-counts[2:])[: SHORTLIST - 2])
            self.shortlist[subject, : len(kept)] = distinct[kept]
            places = np.full(len(distinct), WILDCARD, np.uint8)
            places[kept] = np.arange(len(kept))
            text = bytes([END]) + places[which[:-1]].tobytes() + bytes([WILDCARD] * LONGEST)
            # Overlapping big-endian numbers. The title's rank rides in a last byte, through the sort.
            windows = np.ndarray(len(words), f">u{LONGEST}", text, strides=(1,)).astype(np.int64)
            runs.append(np.sort((subject << 8 * LONGEST | windows) << 8 | ranks))
        ranked = np.concatenate(runs)
        keys, weights = ranked >> 8, says[ranked & 0xFF]
        singles, *self.phrases = (NGrams.of(length, keys, weights) for length in range(1, LONGEST + 1))
        for phrases in self.phrases[:2]:  # the search writes no pair, and no compound, that was not seen
            words = self.shortlist[phrases.keys[:, None] >> 8 * phrases.length, phrases.places]
            lines = library.names_line(words[:, 0], words[:, -1])
            lines &= library.traits["joins"][words[:, 1:-1]].all(axis=1)
            phrases.seen[lines] = phrases.worth[lines] = 0
        seen, worth = singles.after(np.empty((subjects, 1, 0), np.uint8))
        self.shares, self.worth = seen[:, 0].clip(max=1), worth[:, 0]  # of each word
        self.trials = 1 / float(says @ says)  # so many neighbours with an equal say would be as sure
