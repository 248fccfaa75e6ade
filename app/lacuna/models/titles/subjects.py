"""From what is known of a subject to the decoder's start, and to the library's titles nearest to it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lacuna.models.arrays import Floats, unit_rows
from lacuna.models.blocks import largest
from lacuna.models.recommender.model import Recommender
from lacuna.models.titles.decoder import Words
from lacuna.models.titles.library import Library, rank_weights
from lacuna.models.titles.shelves import Shelf

MAX_NEIGHBOURS = 160  # a rank fits in a byte
BLOCK = 96  # subjects compared with every title at a time


@dataclass(frozen=True)
class Prompt:
    """What is known of a subject. Any mix will do."""

    factor: Floats | None = None  # an untitled item's v, or a user's u, as the recommender serves it
    embedding: Floats | None = None  # of an item's text
    items: Sequence[int] = ()  # the numbers of a shelf's items, or of a user's likes; the answer is shorter
    text: str = ""  # a description: the title is made of its words
    shelf: Shelf | None = None  # what those items say of themselves


class Subjects:
    """Closeness is the cosine of embeddings plus that of factors. Neighbours are rows of the library.

    Served factors are whitened, which suits ranking but plays down broad topics. Here that is undone.
    """

    def __init__(self, model: Recommender, library: Library) -> None:
        self.model, self.library = model, library
        self.count = min(math.isqrt(2 * len(library.items)) + 4, len(library.items), MAX_NEIGHBOURS)
        self.colouring: Floats = np.linalg.inv(model.artifact.arrays["whitening"])

    @cached_property
    def tastes(self) -> Floats:
        return self._coloured(self.model.factors[self.library.items])

    @cached_property
    def meanings(self) -> Floats:
        return self.model.embeddings[self.library.items].astype(np.float32)

    def locate(self, prompts: Sequence[Prompt]) -> tuple[Words, Floats, Words]:
        """Which prompts have anything to go on; for each of those, a v, and its neighbours in order."""
        tastes = np.zeros((len(prompts), self.model.factors.shape[1]), np.float32)
        meanings = np.zeros((len(prompts), self.model.embeddings.shape[1]), np.float32)
        for taste, meaning, prompt in zip(tastes, meanings, prompts, strict=True):
            if prompt.factor is not None:
                taste += self._coloured(prompt.factor)
            if len(prompt.items):
                taste += self._centre(np.asarray(prompt.items), np.ones(len(prompt.items), np.float32))
            if prompt.embedding is not None:
                meaning += prompt.embedding
        known = np.flatnonzero(tastes.any(axis=1) | meanings.any(axis=1))
        tastes, meanings = unit_rows(tastes[known]), unit_rows(meanings[known])

        neighbours = np.zeros((len(known), self.count), np.intp)
        for first in range(0, len(known), BLOCK):
            block = slice(first, first + BLOCK)
            closeness = self._closeness(tastes[block], meanings[block])
            for scores, number in zip(closeness, known[block], strict=True):
                if len(own := prompts[number].items):
                    scores[np.isin(self.library.items, own)] += 1  # a shelf's own titles come first
            neighbours[block] = self._nearest(closeness)
        for row in np.flatnonzero(meanings.any(axis=1)):  # a text's v is that of its neighbours
            tastes[row] += self._centre(self.library.items[neighbours[row]], rank_weights(self.count))
        return known, tastes, neighbours

    def locate_words(self, words: Words, prompt: Prompt) -> tuple[Floats, Words]:
        """The v and the neighbours of a partly written title; with nothing to go on, of no topic.

        A word means what sets the titles that have it apart, so no request waits for an encoder to load.
        """
        uses = self.library.uses(words)
        meaning = unit_rows((uses - uses.mean()) @ self.meanings)
        if prompt.embedding is not None:
            meaning += unit_rows(prompt.embedding)
        known, factors, neighbours = self.locate([Prompt(prompt.factor, meaning, prompt.items)])
        if len(known):
            return factors[0], neighbours[0]
        return np.zeros_like(self.model.factors[0]), np.arange(0, len(uses), 1 + len(uses) // 1000)

    def _coloured(self, factors: Floats) -> Floats:
        return unit_rows(factors @ self.colouring)

    def _centre(self, items: Words, weights: Floats) -> Floats:
        return unit_rows(weights @ self._coloured(self.model.factors[items]))

    def _closeness(self, tastes: Floats, meanings: Floats) -> Floats:
        """(subjects, titles). A scan that would add only zeros is skipped."""
        if not tastes.any():
            return meanings @ self.meanings.T
        closeness = tastes @ self.tastes.T
        return closeness + meanings @ self.meanings.T if meanings.any() else closeness

    def _nearest(self, closeness: Floats) -> Words:
        best = largest(closeness, self.count)
        order = np.argsort(-np.take_along_axis(closeness, best, axis=1), axis=1)
        return np.take_along_axis(best, order, axis=1)
