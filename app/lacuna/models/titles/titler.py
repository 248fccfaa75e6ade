"""Titles for items, drafts and shelves, and completions of a title with blanks."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import chain

import numpy as np

from lacuna.models.artifact import Artifact
from lacuna.models.blocks import in_blocks
from lacuna.models.recommender.model import Recommender
from lacuna.models.text.words import is_headline, is_word, located, split, without_full_stop
from lacuna.models.titles import shelves
from lacuna.models.titles.blanks import BLANK, Bigrams, Filling
from lacuna.models.titles.candidates import Candidate, best
from lacuna.models.titles.decoder import Decoder
from lacuna.models.titles.extraction.extractor import Extractor
from lacuna.models.titles.extraction.phrases import Phrasebook
from lacuna.models.titles.guide import Guide
from lacuna.models.titles.library import SHORT, Library, capitalised, rank_weights
from lacuna.models.titles.search import Search
from lacuna.models.titles.style import Style
from lacuna.models.titles.subjects import Prompt, Subjects
from lacuna_client.errors import Invalid
from lacuna_client.types.titles import MAX_CANDIDATES, MAX_CHARACTERS

MAX_BLANKS = 4
BEAMS = MAX_CANDIDATES  # so the first titles are the same however many are asked for
BATCH = 48  # subjects searched together
TITLE_LENGTH, SHELF_LENGTH = 0.85, 0.4  # as shares of the neighbours' titles


class Titler:
    """Keeps no state between calls, so threads can share one."""

    def __init__(self, model: Recommender) -> None:
        whole = model.artifact
        self._network = whole.part("crae")
        self._learned = whole.part("extractor") if "extractor" in whole.manifest else Artifact()
        self.library = Library(self._network, self._learned.arrays.get("taken"))
        self.subjects = Subjects(model, self.library)

    @cached_property
    def decoder(self) -> Decoder:
        return Decoder(self._network, len(self.library.lexicon))

    @cached_property
    def bigrams(self) -> Bigrams:
        return Bigrams(self.library)

    @cached_property
    def book(self) -> Phrasebook:
        return Phrasebook.of(self.library)

    @cached_property
    def style(self) -> Style:
        return Style(self.library)

    @cached_property
    def extractor(self) -> Extractor:
        return Extractor(self._learned, self.library, self.book, self.style)

    def generate(
        self, prompts: Sequence[Prompt], n: int = 1, sample: bool = False, seed: int = 0
    ) -> list[list[Candidate]]:
        """Up to n distinct titles for each prompt, best first; none where nothing sound can be said."""
        _check_count(n)
        blocks = in_blocks(
            lambda rows: self._generate(prompts[rows], n, seed if sample else None), len(prompts)
        )
        return list(chain.from_iterable(blocks))

    def why_none(self, prompt: Prompt) -> str:
        """For a prompt that `generate` gave no title."""
        if prompt.shelf:
            return "these items share no phrase or tag that sets them apart"
        if prompt.text.strip():
            return "its description has no phrase that could stand as a new title"
        if not self.library.descriptive:
            return "it has no description, and this catalogue's titles are names, which feedback cannot tell"
        if prompt.factor is None and prompt.embedding is None:
            return "it has no description, and no feedback from a user who liked other items too"
        return "it has no description, and the titles of the items nearest to it share no topic"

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
        prompt, headline = prompt or Prompt(), is_headline(tokens)
        described = self.library.lexicon.numbers(split(prompt.text[:MAX_CHARACTERS]))
        factor, neighbours = self.subjects.locate_words(np.array(words + described), prompt)
        for at in blanks:
            words[at] = BLANK
        filling = Filling(self.decoder, self.library, self.bigrams, neighbours)
        found = filling.run(words, factor, n, open_ended=not any(map(is_word, tokens[blanks[-1] + 1 :])))

        def written(fillers: Iterable[str]) -> str:
            pieces = given[:1]
            for at, word, rest in zip(blanks, fillers, given[1:], strict=True):
                pieces += [capitalised(word) if at == 0 or (headline and len(word) > SHORT) else word, rest]
            return "".join(pieces)

        spellings = self.library.lexicon.spellings
        titles = {written(spellings[word] for word in fillers): chance for chance, fillers in found}
        if quoted := self._quoted(prompt.text, tokens, blanks):
            title = written(word for word, _ in quoted)
            chance = max(titles.pop(title, 0), *titles.values(), min(score for _, score in quoted))
            titles = {title: chance} | titles
        return best(map(Candidate._make, titles.items()), n)

    def _quoted(self, description: str, tokens: list[str], blanks: list[int]) -> list[Candidate]:
        """A word of the description for each blank, if the title's other words point to one."""
        if not description:
            return []
        lower = ["", *(token.lower() for token in tokens), ""]
        fillers = [self.extractor.filler(description, lower[at], lower[at + 2]) for at in blanks]
        return [filler for filler in fillers if filler] if all(fillers) else []

    def _generate(self, prompts: Sequence[Prompt], n: int, seed: int | None) -> list[list[Candidate]]:
        def noise() -> np.random.Generator | None:
            return None if seed is None else np.random.default_rng(seed)

        # A subject's own words are better evidence than its neighbours', so the decoder writes the rest.
        answers = [best(self._from_own_words(prompt, noise()), n) for prompt in prompts]
        if not self.library.descriptive:
            return answers
        rest = np.flatnonzero([not answer for answer in answers])
        known, factors, neighbours = self.subjects.locate([prompts[row] for row in rest.tolist()])
        known = rest[known]
        usual = self.library.general_lengths[neighbours] @ rank_weights(neighbours.shape[1])
        lengths = np.maximum(
            usual * [SHELF_LENGTH if len(prompts[row].items) else TITLE_LENGTH for row in known], 1
        )
        order = np.argsort(lengths)  # a batch takes as many steps as its longest title
        for first in range(0, len(order), BATCH):
            batch = order[first : first + BATCH]
            guide = Guide(self.library, neighbours[batch])
            search = Search(self.decoder, self.library, guide, factors[batch], lengths[batch], BEAMS)
            for row, found in zip(known[batch], search.run(n, noise()), strict=True):
                answers[row] = found
        return answers

    def _from_own_words(self, prompt: Prompt, rng: np.random.Generator | None) -> Iterable[Candidate]:
        if prompt.shelf:
            return shelves.names(prompt.shelf, self.library, self.book, self.style, rng)
        return self.extractor.titles(prompt.text, rng) if prompt.text else ()


def _check_count(n: int) -> None:
    if not 1 <= n <= MAX_CANDIDATES:
        raise Invalid(f"n is {n}; it must be from 1 to {MAX_CANDIDATES}.")
