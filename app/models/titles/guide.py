"""What the titles of a subject's neighbours say about its own."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from app.models.crae.words import END, WILDCARD
from app.models.data import Floats
from app.models.titles.decoder import Words
from app.models.titles.library import Library, rank_weights

SHORTLIST = 192  # words that one title may be made of; a place in it fits in a byte
NOWHERE = 255

Places = NDArray[np.uint8]


@dataclass(frozen=True)
class Guide:
    """For each subject, a shortlist of words, and its neighbours' titles as places in that list.

    END and the wildcard keep their numbers as places. The wildcard stands for all that is left out.
    """

    shortlist: Words  # (subjects, SHORTLIST)
    expected: Floats  # (subjects, SHORTLIST): how often a neighbour's title has the word
    text: Places  # (subjects, length): the titles run together, with END before and after each
    weights: Floats  # (subjects, length): the say of the neighbour whose word comes next

    @classmethod
    def of(cls, library: Library, neighbours: Words) -> Self:
        subjects, shares = len(neighbours), rank_weights(neighbours.shape[1])
        length = int((library.lengths[neighbours] + 1).sum(axis=1).max()) + 2
        guide = cls(
            np.full((subjects, SHORTLIST), WILDCARD),
            np.zeros((subjects, SHORTLIST), np.float32),
            np.full((subjects, length), WILDCARD, np.uint8),
            np.zeros((subjects, length), np.float32),
        )
        guide.text[:, 0] = END
        for subject, items in enumerate(neighbours):
            ranks, words = library.unpack(items)
            distinct, which = np.unique(np.append(words, WILDCARD), return_inverse=True)
            counts = np.bincount(which[:-1], shares[ranks], len(distinct))
            kept = np.append([END, WILDCARD], 2 + np.argsort(-counts[2:])[: SHORTLIST - 2])
            places = np.full(len(distinct), WILDCARD)
            places[kept] = np.arange(len(kept))
            guide.shortlist[subject, : len(kept)] = distinct[kept]
            guide.expected[subject, : len(kept)] = counts[kept]
            guide.text[subject, 1 : len(words) + 1] = places[which[:-1]]
            guide.weights[subject, : len(words)] = shares[ranks]
        return guide

    def continuations(self, last: Places, before: Places) -> tuple[NDArray[np.intp], Floats, Floats]:
        """The words that follow each beam's last word in its guide, given (subjects, beams) of each.

        Returns them as flat indices into (subjects, beams, SHORTLIST), with their weighted counts after
        the last word and after the last two. A beam whose last word is NOWHERE has none.
        """
        length, text = self.text.shape[1], self.text.ravel()
        beam, at = np.divmod(np.flatnonzero(self.text[:, None] == last[:, :, None]), length)
        at += beam // last.shape[1] * length
        weights = self.weights.ravel()[at]
        cells, which = np.unique(beam * SHORTLIST + text[at + 1], return_inverse=True)
        pairs = np.bincount(which, weights)
        triples = np.bincount(which, weights * (text[at - 1] == before.ravel()[beam]))
        return cells, pairs.astype(np.float32), triples.astype(np.float32)

    def has_title(self, subject: int, title: Places) -> bool:
        return bytes([END, *title, END]) in self.text[subject].tobytes()
