"""A text embedding that needs no pretrained model: the sum of its words' co-occurrence vectors."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from hashlib import sha256
from itertools import chain
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from lacuna.models.arrays import Floats, unit_rows
from lacuna.models.artifact import Artifact
from lacuna.models.text.words import is_word, split
from lacuna.models.vocabulary import Vocabulary

MAX_CHARACTERS = 600  # co-occurrence is quadratic in a text's length, and its opening says the most


@dataclass(frozen=True)
class WordVectors:
    words: Vocabulary
    vectors: Floats  # (words, size); the rarer the word, the longer
    centre: Floats  # (size,), what all texts have in common

    def embed(self, texts: Sequence[str]) -> Floats:
        """(texts, size): centred unit rows, and zeros for a text with no known word."""
        return self.embed_bags(bag_matrix(list(map(words_of, texts)), self.words.number, len(self.words)))

    def embed_bags(self, bags: csr_array) -> Floats:
        sums = unit_rows(bags @ self.vectors)
        return unit_rows(sums - self.centre * sums.any(axis=1, keepdims=True))

    @classmethod
    def from_artifact(cls, artifact: Artifact) -> Self:
        return cls(Vocabulary(artifact.part("words")), artifact.arrays["vectors"], artifact.arrays["centre"])

    def to_artifact(self) -> Artifact:
        arrays = {"vectors": self.vectors, "centre": self.centre}
        digest = sha256(b"".join(a.tobytes() for a in (*arrays.values(), self.words.artifact.arrays["text"])))
        return Artifact({"digest": digest.hexdigest()}, arrays).nest("words", self.words.artifact)


def words_of(text: str) -> list[str]:
    """The distinct lower-case words at the start of a text."""
    return list(filter(is_word, dict.fromkeys(split(text[:MAX_CHARACTERS].lower()))))


def bag_matrix(texts: Sequence[Sequence[str]], number: Callable[[str], int], size: int) -> csr_array:
    """(texts, size), with a one where a text has a word. `number` is −1 for a word to leave out."""
    rows = np.repeat(np.arange(len(texts)), list(map(len, texts)))
    numbers = {word: number(word) for word in set(chain.from_iterable(texts))}
    columns = np.fromiter(map(numbers.__getitem__, chain.from_iterable(texts)), np.int32)
    known = columns >= 0
    return csr_array((np.ones(known.sum(), np.float32), (rows[known], columns[known])), (len(texts), size))
