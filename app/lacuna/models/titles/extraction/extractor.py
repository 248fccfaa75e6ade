"""Titles for a description, in its own words and in the catalogue's style."""

from collections.abc import Iterator
from itertools import compress, islice

import numpy as np

from lacuna.models.artifact import Artifact
from lacuna.models.text.words import is_word, join
from lacuna.models.titles.candidates import Candidate
from lacuna.models.titles.extraction.composition import compose
from lacuna.models.titles.extraction.passage import Passage
from lacuna.models.titles.extraction.phrases import Phrasebook
from lacuna.models.titles.extraction.tagger import Tagger
from lacuna.models.titles.library import Library, capitalised
from lacuna.models.titles.style import Style
from lacuna_client.types.titles import MAX_CHARACTERS

MOST_DRAFTS = 1_000
LEAST_BYTES = 5  # of content words: less is a placeholder, such as "N/A" or "TODO"


class Extractor:
    def __init__(self, artifact: Artifact, library: Library, book: Phrasebook, style: Style) -> None:
        self.tagger, self.library, self.book, self.style = Tagger(artifact, book), library, book, style

    def titles(self, description: str, rng: np.random.Generator | None) -> Iterator[Candidate]:
        """Best first. No two have the same words, and none is an item's title."""
        passage = Passage(description)
        if len("".join(compress(passage.tokens, passage.is_content)).encode()) < LEAST_BYTES:
            return
        chances, spelled, given = self.tagger.chances(passage), self._spelled(passage), set[frozenset[int]]()
        for draft in islice(compose(passage, chances, self.book, rng), MOST_DRAFTS):
            places = np.concatenate(draft.parts)
            places = places[passage.is_content[places]]
            if (gist := frozenset(passage.stems[places].tolist())) in given:
                continue
            given.add(gist)
            tokens = [
                token
                for joint, part in zip(draft.joints, draft.parts, strict=True)
                for token in (*map(self.style.spell, joint), *spelled[part.start : part.stop])
            ]
            if len(title := join(tokens)) <= MAX_CHARACTERS and not self.library.is_title(tokens):
                yield Candidate(capitalised(title), float(chances[places, 0].mean()))

    def filler(self, description: str, before: str, after: str) -> Candidate | None:
        """The description's word that has these lower-case tokens beside it, or failing that one of them."""
        passage = Passage(description)
        lower = np.array(["", *passage.lower, ""])
        fits = sum(
            (beside == token) * is_word(token)
            for beside, token in ((lower[:-2], before or " "), (lower[2:], after or " "))
        )
        fits = fits * (passage.is_content & ~passage.is_denied & (passage.may_end | bool(after)))
        if not np.any(fits):
            return None
        chances = self.tagger.chances(passage)[:, 0]
        best = np.argmax(fits + chances)
        return Candidate(self._spelled(passage)[best], float(chances[best]))

    def _spelled(self, passage: Passage) -> list[str]:
        shouting = sum(map(str.isupper, passage.tokens)) > 0.7 * passage.has_letters.sum() > 1
        return [
            self.style.spell(token, not shouting and not (opens and token.istitle()))
            for token, opens in zip(passage.tokens, passage.opens_sentence, strict=True)
        ]
