"""Titles for items, drafts and shelves, and completions of a title with blanks."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from app.errors import Conflict, Invalid
from app.models.crae.words import is_headline, located, without_full_stop
from app.models.data import Floats
from app.models.recommender import Recommender
from app.models.titles.blanks import BLANK, Bigrams, Filling
from app.models.titles.decoder import Decoder, Words
from app.models.titles.guide import Guide
from app.models.titles.library import SHORT, Library, capitalised, rank_weights
from app.models.titles.search import Search
from app.models.titles.subjects import Prompt, Subjects

MAX_CANDIDATES = 20
MAX_BLANKS = 4
MAX_CHARACTERS = 300
BEAMS = 6
BLOCK = 48  # subjects searched together
TITLE_LENGTH, SHELF_LENGTH = 0.82, 0.5  # as a share of the neighbours' titles


class Candidate(NamedTuple):
    title: str
    score: float  # its share among the candidates returned


class Titler:
    """Keeps no state between calls, so threads can share one."""

    def __init__(self, model: Recommender, embeddings: Floats | None = None) -> None:
        """`embeddings` are the model's in float32, from a caller that has them so already."""
        network = model.artifact.part("crae")
        self.library = Library(network)
        if not len(self.library.titled):
            raise Conflict("The recommender was trained on no titles. Give some items a title, and retrain.")
        self.decoder = Decoder(network, len(self.library.lexicon))
        self.subjects = Subjects(model, self.library, embeddings)

    @cached_property
    def bigrams(self) -> Bigrams:
        return Bigrams(self.library)

    def generate(
        self, prompts: Sequence[Prompt], n: int = 1, sample: bool = False, seed: int = 0
    ) -> list[list[Candidate]]:
        """Up to n distinct titles for each prompt, best first; none for one that has nothing to go on."""
        _check_count(n)
        answers: list[list[Candidate]] = [[] for _ in prompts]
        known, factors, neighbours = self.subjects.locate(prompts)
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
        factor, neighbours = self.subjects.locate_text(" ".join(given), prompt or Prompt())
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
