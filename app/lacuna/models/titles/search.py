"""Beam search for the titles of many subjects at once.

The decoder and the neighbours' titles judge each next word together. Two words may meet only where they
meet in one of those titles, which holds for a title's start and end too. Likelihood alone prefers short,
empty titles, so the words and phrases that the neighbours lead us to expect earn a reward.
"""

from collections.abc import Iterator

import numpy as np

from lacuna.models.arrays import Floats
from lacuna.models.text.words import END, WILDCARD
from lacuna.models.titles.candidates import Candidate, best
from lacuna.models.titles.decoder import Decoder, log_softmax
from lacuna.models.titles.guide import SHORTLIST, Guide, Places
from lacuna.models.titles.library import LEAST_SURPRISE, Library, surprise

# Rewards and penalties are in nats. They were chosen on titles hidden from a training set.
DECODER_SHARE, GUIDE_SHARE = 0.55, 0.25  # of a word's log-likelihood
SMOOTHING = 0.1  # the say of a shorter context in a longer one's distribution
WORD_REWARD = 8.5
PHRASE_REWARDS = 8.0, 13.0, 18.0  # for two, three and four words
SPLICE_PENALTIES = np.inf, 0.8, 0.3  # for two, three and four words that no neighbour has in a row
ABRUPT = 3  # how many times those count at the end, where a splice reads as cut off
PROMISE = 0.6  # the share of a phrase's reward that keeps its first word in the beam
LENGTH_REWARD = 1.5  # for each word up to the length wanted, and against each beyond it
OVERRUN = 3  # words allowed beyond the length wanted
NOISE = 1.5  # the scale of the Gumbel noise that turns the search into sampling


class Search:
    """Arrays run over (subjects, beams, SHORTLIST), or the first of those. A dead beam scores −∞."""

    def __init__(
        self, decoder: Decoder, library: Library, guide: Guide, factors: Floats, lengths: Floats, beams: int
    ) -> None:
        self.decoder, self.library, self.guide, self.lengths = decoder, library, guide, lengths
        subjects = len(factors)
        vectors, bias = decoder.output_layer(guide.shortlist)
        self.vectors = np.ascontiguousarray(vectors.swapaxes(1, 2))
        self.bias = np.where(guide.shortlist == WILDCARD, np.float32(-50), bias)[:, None]
        self.traits = library.traits[guide.shortlist]
        self.stems, self.max_uses = (self.traits[name][:, None].copy() for name in ("stem", "max_uses"))
        worth = WORD_REWARD * guide.worth * self.traits["substance"]
        self.is_word, self.worth = self.traits["is_word"].astype(np.float32)[:, None], worth[:, None]
        self.promise = sum(
            PROMISE * reward * self.is_word * phrases.best_from(subjects)[:, None]
            for reward, phrases in zip(PHRASE_REWARDS, guide.phrases, strict=True)
        )

        self.subject = np.arange(subjects)[:, None]
        h, s = decoder.start(factors)
        self.state = h.repeat(beams, axis=0), s.repeat(beams, axis=0)
        self.written: Places = np.full((subjects, beams, 1), END, np.uint8)
        self.uses = np.zeros((subjects, beams, SHORTLIST), np.int8)  # of each word's stem
        self.depth = np.zeros((subjects, beams), np.int8)  # open brackets
        self.scores: Floats = np.full((subjects, beams), -np.inf, np.float32)
        self.scores[:, 0] = 0

    def run(self, count: int, rng: np.random.Generator | None) -> list[list[Candidate]]:
        """Up to `count` distinct titles for each subject, best first."""
        endings, histories = [], []
        for step in range(int(self.lengths.max()) + OVERRUN + 1):
            totals = self._extend(step)
            if rng:  # the same noise for every subject, so that none depends on the others in its batch
                totals += NOISE * (rng.gumbel(size=totals.shape[1:]) - np.euler_gamma)
            last = self.traits[self.subject, self.written[:, :, -1]]
            closed = (self.depth == 0) & (last["is_content"] | (last["brackets"] < 0))
            endings.append(np.where(closed, totals[:, :, END], -np.inf))
            histories.append(self.written[:, :, 1:])
            totals[:, :, END] = totals[step + 1 > self.lengths + OVERRUN] = -np.inf
            self._keep_best(totals)
        by_subject = np.stack(endings, axis=1)
        return [
            best(self._sound(subject, scores, histories), count) for subject, scores in enumerate(by_subject)
        ]

    def _extend(self, step: int) -> Floats:
        """Each beam's score with each next word."""
        last = self.written[:, :, -1]
        self.state = self.decoder.step(self.state, self.guide.shortlist[self.subject, last].ravel())
        proposed = log_softmax(self.state[0].reshape(*last.shape, -1) @ self.vectors + self.bias)
        totals: Floats = self.scores[:, :, None] + DECODER_SHARE * proposed + self.worth * (self.uses == 0)
        totals[:, :, END + 1 :] += LENGTH_REWARD * np.sign(self.lengths - step)[:, None, None]
        guided, barred = np.exp(proposed), self.uses >= self.max_uses
        by_length = zip(self.guide.phrases[: step + 1], PHRASE_REWARDS, SPLICE_PENALTIES, strict=False)
        for phrases, reward, penalty in by_length:
            seen, worth = phrases.after(self.written)
            guided = (seen + SMOOTHING * guided) / (seen.sum(axis=-1, keepdims=True) + SMOOTHING)
            gains = np.where(seen > 0, reward * self.is_word * worth, -penalty)
            gains[:, :, END] *= ABRUPT
            totals += gains
            if phrases.length == 3:  # or "peer-to-" could go on with "scale"
                barred |= self.traits["joins"][self.subject, last, None] & (seen == 0)
        totals += GUIDE_SHARE * np.log(guided + 1e-30)
        totals[barred] = -np.inf
        return totals

    def _keep_best(self, totals: Floats) -> None:
        subject, beams = self.subject, self.scores.shape[1]
        hopes = (totals + self.promise * (self.uses == 0)).reshape(len(subject), -1)
        hopes = np.maximum(hopes, -1e6 - np.arange(hopes.shape[1], dtype=np.float32))  # ties slow a partition
        parent, place = np.divmod(np.argpartition(hopes, -beams, axis=1)[:, -beams:], SHORTLIST)
        chosen, rows = self.traits[subject, place], (subject * beams + parent).ravel()
        self.depth = self.depth[subject, parent] + chosen["brackets"]
        self.scores = np.where(self.depth >= 0, totals[subject, parent, place], -np.inf)
        self.written = np.dstack([self.written[subject, parent], place.astype(np.uint8)])
        self.uses = self.uses[subject, parent] + (self.stems == chosen["stem"][..., None])
        self.state = self.state[0][rows], self.state[1][rows]

    def _sound(self, subject: int, scores: Floats, histories: list[Places]) -> Iterator[Candidate]:
        """From the scores (steps, beams) of ending at each point.

        A title must be new, and have words that the neighbours share beyond chance.
        """
        words, shares = self.guide.shortlist[subject], self.guide.shares[subject]
        telling = surprise(shares, self.library.shares[words], self.guide.trials)
        given = set()
        for cell in np.argsort(-scores, axis=None)[: np.isfinite(scores).sum()]:
            step, beam = divmod(int(cell), scores.shape[1])
            title = histories[step][subject, beam]
            content = title[self.traits["is_content"][subject, title]]
            gist = self.traits["stem"][subject, content].tobytes()  # a plural or a hyphen makes no new title
            on_topic = telling[content].sum() >= LEAST_SURPRISE
            if on_topic and gist not in given and not self.library.is_copy(words[title]):
                given.add(gist)
                yield Candidate(self.library.spell(words[title]), float(shares[content].mean()))
