"""Titles for items, drafts and shelves, and completions of a title with blanks."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from app.errors import Conflict, Invalid
from app.models.artifact import Artifact
from app.models.crae.word_vectors import unit_rows
from app.models.crae.words import is_headline, located, without_full_stop
from app.models.data import Floats
from app.models.titles.blanks import BLANK, Bigrams, Filling
from app.models.titles.decoder import Decoder, Words
from app.models.titles.guide import Guide
from app.models.titles.library import SHORT, Library, capitalised, rank_weights
from app.models.titles.search import Search

MAX_CANDIDATES = 20
MAX_BLANKS = 4
MAX_CHARACTERS = 300
BEAMS = 6
BLOCK = 48  # subjects searched together
SCAN_BLOCK = 96  # subjects whose neighbours are found together
TITLE_LENGTH, SHELF_LENGTH = 0.82, 0.5  # as a share of the neighbours' titles


class Model(Protocol):
    """What a `Titler` needs of a recommender."""

    @property
    def artifact(self) -> Artifact: ...
    @property
    def factors(self) -> Floats: ...
    @property
    def embeddings(self) -> Floats: ...
    def embed(self, texts: Sequence[str]) -> Floats: ...


@dataclass(frozen=True)
class Prompt:
    """What is known of a subject. Any mix will do."""

    factor: Floats | None = None  # an untitled item's v, or a user's u
    embedding: Floats | None = None  # of a description
    items: Sequence[int] = ()  # the numbers of a shelf's items, or of a user's likes; the answer is shorter


class Candidate(NamedTuple):
    title: str
    score: float  # its share among the candidates returned


class Titler:
    """Keeps no state between calls, so threads can share one."""

    def __init__(self, model: Model) -> None:
        network = model.artifact.part("crae")
        self.model = model
        self.library = Library(network)
        if not len(self.library.titled):
            raise Conflict("The recommender was trained on no titles. Give some items a title, and retrain.")
        self.decoder = Decoder(network, len(self.library.lexicon))
        self.factor_scales = 1 / np.maximum(
            np.sqrt(np.einsum("ik,ik->i", model.factors, model.factors)), 1e-12
        )

    @cached_property
    def bigrams(self) -> Bigrams:
        return Bigrams(self.library)

    def generate(
        self, prompts: Sequence[Prompt], n: int = 1, sample: bool = False, seed: int = 0
    ) -> list[list[Candidate]]:
        """Up to n distinct titles for each prompt, best first; none for one that has nothing to go on."""
        _check_count(n)
        answers: list[list[Candidate]] = [[] for _ in prompts]
        known, factors, neighbours = self.locate(prompts)
        brevity = np.array([SHELF_LENGTH if len(prompts[row].items) else TITLE_LENGTH for row in known])
        lengths = brevity * (self.library.lengths[neighbours] @ rank_weights(neighbours.shape[1]))
        order = np.argsort(lengths)  # a block takes as many steps as its longest title
        for first in range(0, len(order), BLOCK):
            block = order[first : first + BLOCK]
            guide = Guide.of(self.library, neighbours[block])
            search = Search(self.decoder, self.library, guide, factors[block], lengths[block], max(BEAMS, n))
            for at, found in zip(
                block, search.run(n, np.random.default_rng(seed) if sample else None), strict=True
            ):
                found = found or [(0, self.library.title(neighbours[at, 0]))]  # the rules left no way through
                answers[known[at]] = _candidates([(s, self.library.spell(words)) for s, words in found], n)
        return answers

    def fill(self, text: str, n: int = 5, prompt: Prompt | None = None) -> list[Candidate]:
        """The text with one word in each blank, best first. A blank is a word made of underscores."""
        _check_count(n)
        if len(text) > MAX_CHARACTERS:
            raise Invalid(f"The title has {len(text)} characters; at most {MAX_CHARACTERS} are allowed.")
        tokens, spans = located(text)
        blanks = [at for at, token in enumerate(tokens) if not token.strip("_")]
        if not 0 < len(blanks) <= MAX_BLANKS:
            raise Invalid(f"The title has {len(blanks)} blanks; it needs 1 to {MAX_BLANKS}, written as ___.")
        cuts = [0, *(edge for at in blanks for edge in spans[at]), len(text)]
        given = [text[start:end] for start, end in zip(cuts[::2], cuts[1::2], strict=True)]
        words = self.library.lexicon.numbers(without_full_stop(tokens))
        for at in blanks:
            words[at] = BLANK
        factor, neighbours = self._locate_text(" ".join(given), prompt or Prompt())
        found = Filling(self.decoder, self.library, self.bigrams, neighbours).run(words, factor, n)
        headline = is_headline(tokens)

        def written(fillers: Words) -> str:
            pieces = given[:1]
            for at, word, rest in zip(blanks, fillers, given[1:], strict=True):
                usual = self.library.lexicon.spellings[word]
                pieces += [
                    capitalised(usual) if at == 0 or (headline and len(usual) > SHORT) else usual,
                    rest,
                ]
            return "".join(pieces)

        return _candidates([(score, written(fillers)) for score, fillers in found], n)

    def locate(self, prompts: Sequence[Prompt]) -> tuple[Words, Floats, Words]:
        """Which prompts have anything to go on; for each of those, a factor and its titled neighbours."""
        factors, embeddings = self.model.factors, self.model.embeddings
        tastes = np.zeros((len(prompts), factors.shape[1]), np.float32)
        meanings = np.zeros((len(prompts), embeddings.shape[1]), np.float32)
        for row, prompt in enumerate(prompts):
            if prompt.factor is not None:
                tastes[row] = unit_rows(prompt.factor)
            if len(prompt.items):
                tastes[row] += unit_rows(unit_rows(factors[np.asarray(prompt.items)]).sum(axis=0))
            if prompt.embedding is not None:
                meanings[row] = unit_rows(prompt.embedding)
        known = np.flatnonzero(tastes.any(axis=1) | meanings.any(axis=1))
        tastes, meanings = unit_rows(tastes[known]), meanings[known]

        neighbours = np.zeros((len(known), self.library.neighbour_count), np.intp)
        for first in range(0, len(known), SCAN_BLOCK):
            block = slice(first, first + SCAN_BLOCK)
            closeness = self._closeness(tastes[block], meanings[block])
            for scores, number in zip(closeness, known[block], strict=True):
                scores[list(prompts[number].items)] += 1  # a shelf's own titles come first
            neighbours[block] = self.library.nearest(closeness)
        for at in np.flatnonzero(meanings.any(axis=1)):  # a description's factor is that of its neighbours
            tastes[at] += unit_rows(rank_weights(neighbours.shape[1]) @ unit_rows(factors[neighbours[at]]))
        return known, tastes, neighbours

    def _closeness(self, tastes: Floats, meanings: Floats) -> Floats:
        """(rows, items): the cosine of factors plus that of embeddings. Each scan is skipped if it can be."""
        if not tastes.any():
            return meanings @ self.model.embeddings.T
        closeness = tastes @ self.model.factors.T
        closeness *= self.factor_scales
        return closeness + meanings @ self.model.embeddings.T if meanings.any() else closeness

    def _locate_text(self, text: str, prompt: Prompt) -> tuple[Floats, Words]:
        """The factor and neighbours of a partly written title; with nothing to go on, of no topic."""
        meaning = self.model.embed([text])[0] if text.strip() else np.zeros_like(self.model.embeddings[0])
        if prompt.embedding is not None:
            meaning = unit_rows(meaning) + unit_rows(prompt.embedding)
        known, factors, neighbours = self.locate([Prompt(prompt.factor, meaning, prompt.items)])
        if len(known):
            return factors[0], neighbours[0]
        return np.zeros_like(self.model.factors[0]), self.library.titled[:1000]


def _check_count(n: int) -> None:
    if not 1 <= n <= MAX_CANDIDATES:
        raise Invalid(f"n is {n}; it must be from 1 to {MAX_CANDIDATES}.")


def _candidates(scored: list[tuple[float, str]], n: int) -> list[Candidate]:
    """The first n distinct titles of a list that runs from best to worst."""
    scores: dict[str, float] = {}
    for score, title in scored:
        if len(scores) < n:
            scores.setdefault(title, score - scored[0][0])
    shares = np.exp(list(scores.values()))
    return list(map(Candidate, scores, (shares / shares.sum()).tolist()))
