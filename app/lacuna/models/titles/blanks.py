"""Filling the blanks in a title, from left to right, with the words on both sides as evidence."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from lacuna.models.arrays import Floats, Mask
from lacuna.models.text.words import END, WILDCARD
from lacuna.models.titles.decoder import Decoder, Words
from lacuna.models.titles.library import Library, rank_weights

BLANK = -1
WIDTH = 40  # completions tried at each blank
CARRIED = 8  # of those, how many go on to the next
LOOKAHEAD = 3  # given words after a blank that the decoder judges it by
DISCOUNT = 0.75

# A log-linear blend, fitted by maximum likelihood to titles hidden from a training set.
DECODER, DECODER_AHEAD = 0.42, 0.67
PAIRS, TRIPLES = 0.39, 0.55
TOPIC, TOPIC_PAIRS = 0.28, 0.13
FRAGMENT, FIXED_USES = -8.0, 5  # for "Curious" without "for the", if so many titles never have it so
REPEAT = -2.5  # more than the fit asks, since a repeated word reads worse than a wrong one


class Bigrams:
    """An interpolated Kneser–Ney bigram model of the library's titles. It counts by scanning them."""

    def __init__(self, library: Library) -> None:
        self.size = size = len(library.lexicon)
        self.text = np.append(END, library.text).astype(np.int32)
        firsts, seconds = np.divmod(np.unique(self.text[:-1].astype(np.int64) * size + self.text[1:]), size)
        self.totals = np.maximum(np.bincount(self.text[:-1], minlength=size), DISCOUNT)
        self.reserved = DISCOUNT * np.maximum(np.bincount(firsts, minlength=size), 1) / self.totals
        contexts = np.bincount(seconds, minlength=size) + 0.1
        self.backoff = contexts / contexts.sum()
        self.companions = {offset: _companions(self.text, offset, size) for offset in (-2, -1, 1)}

    def beside(self, word: int, side: int) -> Words:
        """Each word that a title has after (`side` +1) or before (−1) this one, as often as it does."""
        return self.text[_beside(self.text, [word], side)]

    def after(self, word: int) -> NDArray[np.float64]:
        """log P(w | word) for every w."""
        counts = np.bincount(self.beside(word, +1), minlength=self.size)
        return self._log_probability(counts, word, slice(None))

    def before(self, word: int) -> NDArray[np.float64]:
        """log P(word | w) for every w."""
        counts = np.bincount(self.beside(word, -1), minlength=self.size)
        return self._log_probability(counts, slice(None), word)

    def _log_probability(self, counts: Words, first: int | slice, second: int | slice) -> NDArray[np.float64]:
        seen = np.maximum(counts - DISCOUNT, 0) / self.totals[first]
        logs: NDArray[np.float64] = np.log(seen + self.reserved[first] * self.backoff[second])
        return logs


class Filling:
    """One title's search. Its words are numbers, with BLANK for each blank."""

    def __init__(self, decoder: Decoder, library: Library, bigrams: Bigrams, neighbours: Words) -> None:
        self.decoder, self.library, self.traits, self.bigrams = decoder, library, library.traits, bigrams
        ranks, places = library.places(neighbours)
        self.nearby = np.append(END, library.text[places])
        self.weights = np.append(0, rank_weights(len(neighbours))[ranks])
        shares = np.bincount(self.nearby, self.weights, bigrams.size) / self.weights.sum()
        self.topic = TOPIC * np.log1p(shares * len(bigrams.text) / bigrams.totals)
        self.topic[~self.traits["is_word"] | self.traits["is_number"]] = -np.inf

    def run(
        self, words: list[int], factor: Floats, count: int, open_ended: bool
    ) -> list[tuple[float, Words]]:
        """The best `count` sets of words for the blanks, with their chances among all that were tried.

        A title is `open_ended` if its last word is a blank, which then takes no function word.
        """
        titles = np.array([[END, END, *words, END, END]])
        blanks = np.flatnonzero(titles[0] == BLANK)
        scores, state = np.zeros(1), self.decoder.start(factor[None])
        for at in range(2, min(blanks[-1] + LOOKAHEAD + 1, titles.shape[1] - 1)):
            state = self.decoder.step(state, titles[:, at - 1])
            if at in blanks:
                kept = np.argsort(-scores)[: max(CARRIED, count)]
                totals = DECODER * self.decoder.log_probabilities(state[0][kept]) + scores[kept, None]
                totals += self._evidence(titles[0], at, -1)
                guessed = at - 1 in blanks  # the word before
                for total, title in zip(totals, titles[kept], strict=True):
                    total += self._evidence(title, at, +1) + self._novelty(title)
                    total += FRAGMENT * self._fragments(title, at, guessed)
                    total[self._unfounded(title[at - 1], guessed) | self._jarring(title, at)] = -np.inf
                if at == blanks[-1] and open_ended:
                    totals[:, ~self.traits["is_content"]] = -np.inf
                best = np.argpartition(-totals, min(WIDTH, totals.size - 1), axis=None)[:WIDTH]
                parent, word = np.divmod(best[np.isfinite(totals.ravel()[best])], self.bigrams.size)
                if not len(word):
                    return []
                rows = kept[parent]
                titles, scores, state = titles[rows], totals[parent, word], (state[0][rows], state[1][rows])
                titles[:, at] = word
            elif np.isin(at - blanks, range(LOOKAHEAD + 1)).any():
                scores += DECODER_AHEAD * self.decoder.log_probability(state[0], int(titles[0, at]))
        chances = softmax(scores)
        return [(float(chances[row]), titles[row, blanks]) for row in np.argsort(-scores)[:count]]

    def _evidence(self, title: Words, at: int, side: int) -> NDArray[np.float64]:
        """What the two words to the left (`side` +1) or to the right (−1) say for each word at `at`."""
        near, far = title[at - side], title[at - 2 * side]
        if near == BLANK:
            return np.zeros(self.bigrams.size)
        evidence = PAIRS * (self.bigrams.after(near) if side > 0 else self.bigrams.before(near))
        if near != WILDCARD:
            text, places = self.bigrams.text, _beside(self.nearby, [near], side)
            np.add.at(evidence, *_log_counts(text[_beside(text, [near, far], side)], TRIPLES, 1))
            np.add.at(evidence, *_log_counts(self.nearby[places], TOPIC_PAIRS, 100 * self.weights[places]))
        return evidence

    def _unfounded(self, before: int, guessed: bool) -> Mask:
        """The words that make a claim, but for those that go on with one that the user has begun."""
        barred: Mask = self.traits["is_claim"].copy()
        if guessed:
            barred |= self.library.names_line(np.array([before]), np.arange(len(barred)))
        elif self.traits["is_content"][before]:
            barred[self.bigrams.beside(before, +1)] = False
        return barred & self.library.descriptive  # where titles are names, any may be meant

    def _jarring(self, title: Words, at: int) -> Mask:
        """The function words that no title has beside another that stands there, as in "for of"."""
        barred = np.zeros(self.bigrams.size, bool)
        is_function = self.traits["is_word"] & ~self.traits["is_content"]
        for side in (+1, -1):
            if (near := title[at - side]) > WILDCARD and is_function[near]:
                unseen = is_function.copy()
                unseen[self.bigrams.beside(near, side)] = False
                barred |= unseen
        return barred

    def _fragments(self, title: Words, at: int, guessed: bool) -> Mask:
        """The words that would break a fixed phrase: their own, or that of the word just guessed."""
        broken = np.zeros(self.bigrams.size, bool)
        for offset, usual in self.bigrams.companions.items():
            if title[at + offset] != BLANK:
                broken |= (usual != BLANK) & (usual != title[at + offset])
        if guessed and (awaited := self.bigrams.companions[1][title[at - 1]]) != BLANK:
            broken |= np.arange(len(broken)) != awaited
        return broken

    def _novelty(self, title: Words) -> NDArray[np.float64]:
        scores: NDArray[np.float64] = self.topic.copy()
        used = np.isin(self.traits["stem"], self.traits["stem"][title[title > WILDCARD]])
        scores[used] += REPEAT / np.maximum(self.traits["max_uses"][used], 1) ** 2
        return scores


def _beside(text: Words, context: list[int], side: int) -> NDArray[np.intp]:
    """The places after (`side` +1) or before (−1) the context, which is listed nearest word first."""
    places = np.flatnonzero(text == context[0]) + side
    places = places[(places >= 0) & (places < len(text))]
    for distance, word in enumerate(context[1:], 2):
        places = places[text.take(places - distance * side, mode="clip") == word]
    return places


def _companions(text: Words, offset: int, size: int) -> Words:
    """For each word of a fixed phrase, the one that is always so many places on. BLANK for a free word."""
    others, usual = np.roll(text, -offset), np.zeros(size, text.dtype)
    usual[text] = others
    strays = np.bincount(text[usual[text] != others], minlength=size)
    return np.where((np.bincount(text, minlength=size) >= FIXED_USES) & (strays == 0), usual, BLANK)


def _log_counts(
    words: Words, scale: float, weights: NDArray[np.float64] | float
) -> tuple[Words, NDArray[np.float64]]:
    distinct, which = np.unique(words, return_inverse=True)
    return distinct, scale * np.log1p(np.bincount(which, np.broadcast_to(weights, len(words))))
