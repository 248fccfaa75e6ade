"""Beam search for the titles of many subjects at once.

The decoder and the neighbours' titles judge each next word together. Two words may meet only where they
meet in one of those titles, which holds for a title's start and end too. Likelihood alone prefers short,
empty titles, so the words and phrases that the neighbours lead us to expect earn a reward.
"""

import numpy as np
from numpy.typing import NDArray

from app.models.crae.words import END, WILDCARD
from app.models.data import Floats
from app.models.titles.decoder import Decoder, Words, log_softmax
from app.models.titles.guide import NOWHERE, SHORTLIST, Guide, Places
from app.models.titles.library import Library

# In nats. They were chosen on titles hidden from a training set; see docs/titles.md.
DECODER_SHARE = 0.5  # of a word's log-likelihood; the rest is the guide's
TRIPLE_TRUST = 4.0  # what a match of two words counts for, beyond a match of one
SMOOTHING = 0.3  # the decoder's weight inside the guide's own distribution
WORD_REWARD = 10.0
PHRASE_REWARD = 15.0
SPLICE_PENALTY = 0.7  # for three words that no neighbour has in a row
LENGTH_REWARD = 1.5  # for each word up to the length wanted, and against each beyond it
COPY_PENALTY = 20.0  # puts another item's title last
OVERRUN = 4  # words allowed beyond the length wanted
NOISE = 1.5  # the scale of the Gumbel noise that turns the search into sampling

Scores = NDArray[np.float64]


class Search:
    """A step works on the words that the guide allows: flat cells of (subjects, beams, SHORTLIST)."""

    def __init__(
        self, decoder: Decoder, library: Library, guide: Guide, factors: Floats, lengths: Floats, beams: int
    ) -> None:
        self.decoder, self.guide, self.lengths = decoder, guide, lengths
        words = guide.shortlist
        vectors, bias = decoder.output_layer(words)
        self.vectors = np.ascontiguousarray(vectors.swapaxes(1, 2))
        self.bias = np.where(words == WILDCARD, np.float32(-1e9), bias)[:, None]
        self.traits = library.traits.take(words)
        self.stems = np.ascontiguousarray(self.traits["stem"][:, None])
        self.worth = WORD_REWARD * np.sqrt(guide.expected * self.traits["substance"])

        shape = (len(words), beams)
        self.subject = np.arange(len(words))[:, None]
        h, s = decoder.start(factors)
        self.state = h.repeat(beams, axis=0), s.repeat(beams, axis=0)
        self.written: Places = np.full((*shape, 1), END, np.uint8)
        self.uses = np.zeros((*shape, SHORTLIST), np.int8)  # of each word's stem
        self.depth = np.zeros(shape, np.int8)  # open brackets
        self.scores: Scores = np.full(shape, -np.inf)
        self.scores[:, 0] = 0

    def run(self, count: int, rng: np.random.Generator | None) -> list[list[tuple[float, Words]]]:
        """Up to `count` titles for each subject, with their scores."""
        subjects, beams = self.scores.shape
        endings = np.full((subjects, int(self.lengths.max()) + OVERRUN + 1, beams), -np.inf)
        histories = []
        for step in range(endings.shape[1]):
            cells, totals = self._extend(step)
            if rng:  # the same noise for every subject, so that none depends on the others in its batch
                totals += NOISE * (rng.gumbel(size=beams * SHORTLIST) - np.euler_gamma).take(
                    cells, mode="wrap"
                )
            subject, beam, place = np.unravel_index(cells, self.uses.shape)
            ends = (place == END) & (self.depth[subject, beam] == 0)
            endings[subject[ends], step, beam[ends]] = totals[ends]
            histories.append(self.written[:, :, 1:])
            goes_on = (place != END) & (step + 1 <= self.lengths + OVERRUN)[subject]
            self._keep_best(cells[goes_on], totals[goes_on])
        return [self._best(subject, scores, histories, count) for subject, scores in enumerate(endings)]

    def _extend(self, step: int) -> tuple[NDArray[np.intp], Scores]:
        """The cells that may come next, in order, and each one's score with its beam's."""
        subjects, beams = self.scores.shape
        last = self.written[:, :, -1]
        self.state = self.decoder.step(self.state, self.guide.shortlist[self.subject, last].ravel())
        proposals = log_softmax(self.state[0].reshape(subjects, beams, -1) @ self.vectors + self.bias)
        living = np.where(self.scores > -np.inf, last, np.uint8(NOWHERE))
        cells, pairs, triples = self.guide.continuations(living, self.written[:, :, max(step - 1, 0)])

        row, place = np.divmod(cells, SHORTLIST)
        subject = row // beams
        entry = subject * SHORTLIST + place
        traits, uses, proposed = self.traits.take(entry), self.uses.take(cells), proposals.take(cells)
        seen = pairs + TRIPLE_TRUST * triples
        guided = (seen + SMOOTHING * np.exp(proposed)) / (np.bincount(row, seen)[row] + SMOOTHING)
        gains = DECODER_SHARE * proposed + (1 - DECODER_SHARE) * np.log(guided)
        gains += self.worth.take(entry) * (uses == 0)
        gains += PHRASE_REWARD * (pairs + triples) * traits["is_word"]
        gains -= SPLICE_PENALTY * (triples == 0)
        gains += LENGTH_REWARD * np.sign(self.lengths - step)[subject] * (place != END)
        # Both sides of a hyphen must come from one title, or "peer-to-" could go on with "scale".
        joined = self.traits["joins"][self.subject, last].take(row)
        allowed = (uses < traits["max_uses"]) & ~(joined & (triples == 0))
        return cells[allowed], (self.scores.take(row) + gains)[allowed]

    def _keep_best(self, cells: NDArray[np.intp], totals: Scores) -> None:
        """Make each subject's best cells its beams. Where there are too few, the rest are dead."""
        subject, beams = self.subject, self.scores.shape[1]
        owners = cells // (beams * SHORTLIST)
        order = np.append(np.argsort(owners * 1e6 - totals), len(cells))  # by subject, then best first
        bounds = np.searchsorted(owners, np.arange(len(subject) + 1))[:, None]
        ranks = bounds[:-1] + np.arange(beams)
        best = order[np.where(ranks < bounds[1:], ranks, -1)]
        rows, place = np.divmod(np.append(cells, 0)[best], SHORTLIST)
        parent, chosen = rows % beams, self.traits.take(subject * SHORTLIST + place)

        self.depth = self.depth[subject, parent] + chosen["brackets"]
        self.scores = np.where(self.depth >= 0, np.append(totals, -np.inf)[best], -np.inf)
        self.written = np.dstack([self.written[subject, parent], place.astype(np.uint8)])
        self.uses = self.uses[subject, parent] + (self.stems == chosen["stem"][..., None])
        self.state = self.state[0][rows.ravel()], self.state[1][rows.ravel()]

    def _best(
        self, subject: int, scores: Scores, histories: list[Places], count: int
    ) -> list[tuple[float, Words]]:
        """From the scores (steps, beams) of ending at each point."""
        found: list[tuple[float, Words]] = []
        for cell in np.argsort(-scores, axis=None):
            step, beam = divmod(int(cell), scores.shape[1])
            if scores[step, beam] == -np.inf or count == 0:
                break
            title = histories[step][subject, beam]
            copied = self.guide.has_title(subject, title)
            found.append(
                (float(scores[step, beam]) - COPY_PENALTY * copied, self.guide.shortlist[subject, title])
            )
            count -= not copied
        return sorted(found, key=lambda scored: -scored[0])
