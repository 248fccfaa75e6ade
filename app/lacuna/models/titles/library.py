"""The titles that the model was trained on, as word numbers, and what they show of each word."""

import math
import unicodedata
from collections.abc import Iterable
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from lacuna.models.arrays import Floats
from lacuna.models.artifact import Artifact
from lacuna.models.text.word_vectors import words_of
from lacuna.models.text.words import END, WILDCARD, Lexicon, is_word, join
from lacuna.models.titles.decoder import Words

SHORT = 3  # letters of a word that may come twice in a title, as "of" and "the" do
RECOGNISABLE = 4  # words of a title that is still a copy inside a longer one
TRAITS = np.dtype(
    [
        ("stem", np.uint32),  # shared by "network" and "networks", so that a title has only one
        ("substance", np.float32),  # about 1; little for a short word, and zero for punctuation
        ("is_word", np.bool_),
        ("joins", np.bool_),  # a hyphen or the like, inside a compound
        ("brackets", np.int8),  # opened, less those closed
        ("max_uses", np.int8),
    ],
    align=True,
)


class Library:
    def __init__(self, network: Artifact) -> None:
        self.lexicon = Lexicon.from_artifact(network.part("lexicon"))
        self.words, bounds = network.arrays["words"], network.arrays["bounds"]
        self.starts = bounds[:-1]
        # A title runs to the first END of its item's text.
        ends = np.append(np.flatnonzero(self.words == END), len(self.words))
        self.lengths = np.minimum(ends[np.searchsorted(ends, self.starts)], bounds[1:]) - self.starts
        self.titled = np.flatnonzero(self.lengths)

        self._hashes = {hash(self.title(item).tobytes()) for item in self.titled.tolist()}

        size = len(self.lexicon)
        titles, words = self.unpack(self.titled)
        having = np.bincount(np.unique(titles * size + words) % size, minlength=size)
        # Mean uses in a title that has the word; a rare word's mean is chance.
        uses = np.where(
            having > 0.01 * len(self.titled), np.bincount(words, minlength=size) / np.maximum(having, 1), 1
        )
        self.traits = np.array(list(map(_traits, self.lexicon.keys, uses.tolist())), TRAITS)
        self.traits["max_uses"][WILDCARD] = 0

    def unpack(self, items: Words) -> tuple[NDArray[np.intp], Words]:
        """Which of `items` each word is from, and their titles one after another, each with its END."""
        rows, places = spans(self.starts[items], self.lengths[items] + 1)
        return rows, self.words[places]

    def title(self, item: int) -> Words:
        return self.words[self.starts[item] : self.starts[item] + self.lengths[item]]

    def is_copy(self, words: Words) -> bool:
        """Whether these words are an item's title, or hold one that would be recognised."""
        text, step = words.astype(self.words.dtype).tobytes(), self.words.itemsize
        parts = (
            text[start:end]
            for start in range(0, len(text), step)
            for end in range(start + RECOGNISABLE * step, len(text) + 1, step)
        )
        return not self._hashes.isdisjoint(map(hash, [text, *parts]))

    def spell(self, words: Iterable[int]) -> str:
        return capitalised(join(self.lexicon.spellings[word] for word in words if word != WILDCARD))


def spans(starts: Words, sizes: Words) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The ranges of `sizes` numbers from `starts`, one after another: which range, and the numbers."""
    rows = np.arange(len(starts)).repeat(sizes)
    return rows, np.arange(len(rows)) + (starts + sizes - sizes.cumsum())[rows]


def rank_weights(count: int) -> Floats:
    """Each neighbour's say. It goes by rank, since closeness has no scale that holds across models."""
    weights = 1 / (np.arange(count) + count / 12)
    shares: Floats = (weights / weights.sum()).astype(np.float32)
    return shares


def capitalised(text: str) -> str:
    """With a capital first letter, unless the first word has a case of its own, as "mRNA" has."""
    return text[:1].title() + text[1:] if text.split(" ")[0].split("-")[0].islower() else text


def stems_of(text: str) -> list[int]:
    return list(map(_stem, words_of(text)))


def _stem(key: str) -> int:
    return crc32((key.removesuffix("s")[:6] if len(key) > SHORT else key).encode())


def _traits(key: str, mean_uses: float) -> tuple[int, float, bool, bool, int, int]:
    word = is_word(key)
    substance = word * math.sqrt(len(key) / (6 if len(key) > SHORT else 24))
    max_uses = min(1 + math.ceil(2 * (mean_uses - 1.03)), 9) if len(key) <= SHORT else 1
    return _stem(key), substance, word, key in "-‐–/.", 0 if word else _brackets(key), max_uses


def _brackets(token: str) -> int:
    kinds = [unicodedata.category(character) for character in token]
    depth = sum(kind in ("Ps", "Pi") for kind in kinds) - sum(kind in ("Pe", "Pf") for kind in kinds)
    if token.count('"') % 2:
        depth += 1 if token.endswith(' "') else -1
    return max(-2, min(depth, 2))
