"""A catalogue's texts as the word numbers that the recurrent autoencoder reads."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Self
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from lacuna.models.arrays import Numbers, fingerprints
from lacuna.models.recommender.data import Catalogue
from lacuna.models.text.words import END, WILDCARD, Lexicon, split, without_full_stop

MAX_TOKENS = 48  # of a title, and of what follows it
MAX_CHARACTERS = 12 * MAX_TOKENS
MAX_LEXICON = 100_000
HELD_OUT_ONE_IN = 20
MIN_HELD_OUT = 25  # fewer texts than this cannot tell when to stop


@dataclass(frozen=True)
class Corpus:
    """Item j's text is `words[bounds[j]:bounds[j + 1]]`: its title, END, and perhaps more text and END."""

    lexicon: Lexicon
    words: Numbers
    bounds: NDArray[np.int64]
    hashes: NDArray[np.uint64]  # of each text

    @classmethod
    def of(cls, catalogue: Catalogue, *, titles_only: bool) -> Self:
        titles = [without_full_stop(_tokens(title)) for title in catalogue.titles]
        others: list[list[str]] = [[]] * len(titles)
        if not titles_only:
            pairs = zip(catalogue.titles, catalogue.texts, strict=True)
            others = [_tokens(text.removeprefix(title.strip()).removeprefix(". ")) for title, text in pairs]
        lexicon = Lexicon.of([tokens for tokens in chain(titles, others) if tokens], MAX_LEXICON)
        distinct = list(set(chain.from_iterable(chain(titles, others))))
        number = dict(zip(distinct, lexicon.numbers(distinct), strict=True)).__getitem__
        texts = [
            [*map(number, title), END, *map(number, other), END][: None if other else -1]
            if title or other
            else []
            for title, other in zip(titles, others, strict=True)
        ]
        return cls(
            lexicon,
            np.fromiter(chain.from_iterable(texts), np.int32),
            np.cumsum([0, *map(len, texts)]),
            fingerprints(catalogue.titles if titles_only else catalogue.texts),
        )

    @property
    def digest(self) -> int:
        return crc32(self.hashes.tobytes())

    @cached_property
    def held_out(self) -> NDArray[np.bool_]:
        """Texts that are never trained on. Chosen by hash, so that a warm start has not seen them either."""
        chosen: NDArray[np.bool_] = (self.hashes % HELD_OUT_ONE_IN == 0) & (self.lengths > 0)
        return chosen if MIN_HELD_OUT <= chosen.sum() < len(self.written) / 2 else np.zeros_like(chosen)

    @cached_property
    def lengths(self) -> NDArray[np.int64]:
        return np.diff(self.bounds)

    @property
    def written(self) -> NDArray[np.intp]:
        """The items that have a text."""
        return np.flatnonzero(self.lengths)

    @property
    def training(self) -> NDArray[np.intp]:
        return np.flatnonzero((self.lengths > 0) & ~self.held_out)

    def batches(
        self, items: NDArray[np.intp], size: int, known_words: int
    ) -> Iterator[tuple[NDArray[np.intp], NDArray[np.int64]]]:
        """Up to `size` items of one length at a time, with their words (steps, batch)."""
        lengths = self.lengths[items]
        for length in np.unique(lengths):
            alike = items[lengths == length]
            for batch in np.array_split(alike, -(-len(alike) // size)):
                words = self.words[self.bounds[batch] + np.arange(length)[:, None]].astype(np.int64)
                yield batch, np.where(words < known_words, words, WILDCARD)


def _tokens(text: str) -> list[str]:
    return split(text[:MAX_CHARACTERS])[:MAX_TOKENS]
