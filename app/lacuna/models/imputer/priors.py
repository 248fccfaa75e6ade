"""What is expected of an item from its text, or of a user from their unrated events, before any rating."""

from collections.abc import Sequence
from itertools import chain

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from lacuna.models.arrays import Floats, Numbers
from lacuna.models.artifact import Artifact
from lacuna.models.vocabulary import Vocabulary

WORDS_SHARE = 0.7  # of the length that a text's tags have


class Prior:
    """Factors are mean + bag @ table + R z, with z ~ N(0, I)."""

    def __init__(self, artifact: Artifact) -> None:
        arrays = artifact.arrays
        self.mean, self.table, self.root = arrays["mean"], arrays["table"], arrays["root"]
        self.weights: Floats = arrays["weights"]  # of each term in a bag
        self.spread: float = artifact.manifest["spread"]

    def of_numbers(self, terms: Numbers) -> Floats:
        """For one bag, as `unit_bags` weighs it."""
        weights = self.weights[terms]
        factors: Floats = self.mean + weights @ self.table[terms] / np.linalg.norm(weights)
        return factors


class TextPrior(Prior):
    def __init__(self, artifact: Artifact) -> None:
        super().__init__(artifact)
        self.terms = Vocabulary(artifact.part("terms"))

    def of_texts(self, texts: Sequence[str]) -> list[Floats | None]:
        """From `terms_of`. None for a text with no term that the rated items had."""
        bags = text_bags(texts, self.terms, self.weights)
        factors = self.mean + bags @ self.table
        return [row if size else None for row, size in zip(factors, np.diff(bags.indptr), strict=True)]


def text_bags(texts: Sequence[str], terms: Vocabulary, weights: Floats) -> csr_array:
    """(texts, terms). Tags and words are scaled apart, so that a long description does not drown the tags."""
    own = [text.split() for text in texts]
    distinct = dict.fromkeys(chain.from_iterable(own), 0)
    number = dict(zip(distinct, terms.numbers(distinct).tolist(), strict=True))

    def bags(of_tags: bool) -> csr_array:
        rows = [[number[t] for t in text if number[t] >= 0 and t.startswith("#") == of_tags] for text in own]
        starts = np.cumsum([0, *map(len, rows)])
        return unit_bags(starts, np.fromiter(chain.from_iterable(rows), np.int32), weights)

    return bags(True) + WORDS_SHARE * bags(False)


def unit_bags(starts: NDArray[np.integer], terms: Numbers, weights: Floats) -> csr_array:
    """Rows of length one, from where each row's terms start."""
    values, sizes = weights[terms], np.diff(starts)
    rows = np.arange(len(sizes)).repeat(sizes)
    values /= np.sqrt(np.bincount(rows, np.square(values)), dtype=np.float32)[rows]
    return csr_array((values, terms, starts), (len(sizes), len(weights)))
