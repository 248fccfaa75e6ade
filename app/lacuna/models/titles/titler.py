"""Titles for items, drafts and shelves, and completions of a title with blanks."""

from collections.abc import Sequence
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np

from lacuna.models.arrays import Floats
from lacuna.models.blocks import in_blocks
from lacuna.models.recommender.model import Recommender
from lacuna.models.text.words import is_headline, located, without_full_stop
from lacuna.models.titles.blanks import BLANK, Bigrams, Filling
from lacuna.models.titles.decoder import Decoder, Words
from lacuna.models.titles.guide import Guide
from lacuna.models.titles.library import SHORT, Library, capitalised, rank_weights
from lacuna.models.titles.search import Search
from lacuna.models.titles.subjects import Prompt, Subjects
from lacuna_client.errors import Conflict, Invalid
from lacuna_client.types.titles import MAX_CANDIDATES, MAX_CHARACTERS

MAX_BLANKS = 4
BEAMS = 12
BATCH = 48  # subjects searched together
# As shares of the neighbours' titles. Words beyond what a description bears out would be false claims.
TITLE_LENGTH, SUMMARY_LENGTH, SHELF_LENGTH = 0.86, 0.75, 0.4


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
        blocks = in_blocks(
            lambda rows: self._generate(prompts[rows], n, seed if sample else None), len(prompts)
        )
        return list(chain.from_iterable(blocks))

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

        return _candidates([(score, written(fillers)) for score, fillers in found])

    def _generate(self, prompts: Sequence[Prompt], n: int, seed: int | None) -> list[list[Candidate]]:
        answers: list[list[Candidate]] = [[] for _ in prompts]
        known, factors, neighbours = self.subjects.locate(prompts)
        usual = self.library.lengths[neighbours] @ rank_weights(neighbours.shape[1])
        lengths = np.maximum(usual * [_brevity(prompts[row]) for row in known], 1)
        order = np.argsort(lengths)  # a batch takes as many steps as its longest title
        for first in range(0, len(order), BATCH):
            batch = order[first : first + BATCH]
            guide = Guide(self.library, neighbours[batch], [prompts[row].text for row in known[batch]])
            search = Search(self.decoder, self.library, guide, factors[batch], lengths[batch], max(BEAMS, n))
            noise = None if seed is None else np.random.default_rng(seed)
            for at, found in zip(batch, search.run(n, noise), strict=True):
                found = found or [(0, self.library.title(neighbours[at, 0]))]  # the rules left no way through
                answers[known[at]] = _candidates([(s, self.library.spell(words)) for s, words in found])
        return answers


def _brevity(prompt: Prompt) -> float:
    if len(prompt.items):
        return SHELF_LENGTH
    return TITLE_LENGTH if prompt.embedding is None else SUMMARY_LENGTH


def _check_count(n: int) -> None:
    if not 1 <= n <= MAX_CANDIDATES:
        raise Invalid(f"n is {n}; it must be from 1 to {MAX_CANDIDATES}.")


def _candidates(scored: list[tuple[float, str]]) -> list[Candidate]:
    """From a list that runs from best to worst."""
    shares = np.exp([score - scored[0][0] for score, _ in scored])
    return list(map(Candidate, [title for _, title in scored], (shares / shares.sum()).tolist()))
