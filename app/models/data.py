"""What the models learn from, and what a feedback row means to them."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from hashlib import blake2b
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from app.models.artifact import Artifact
from app.models.vocabulary import Strings, Vocabulary

Floats = NDArray[np.float32]
Numbers = NDArray[np.int32]

USUAL_SCALES = [(0, 1), (-1, 1), (1, 5), (0.5, 5), (0, 5), (1, 10), (0, 10), (-10, 10), (0, 20), (0, 100)]
STRAY_SHARE = 0.001


class Scale(NamedTuple):
    low: float
    high: float

    @classmethod
    def holding(cls, ratings: Floats) -> Self:
        """The smallest usual scale that holds all but stray ratings; failing that, their own range."""
        if not len(ratings):
            return cls(1, 5)
        strays = int(STRAY_SHARE * len(ratings))
        for low, high in USUAL_SCALES:
            if np.count_nonzero((ratings < low) | (ratings > high)) <= strays:
                return cls(low, high)
        least, most = float(ratings.min()), float(ratings.max())
        return cls(least, most) if least < most else cls(min(least, 0), max(most, 0))


def strengths(kind_weights: Floats, ratings: Floats, weights: Floats, scale: Scale) -> Floats:
    """How much each row is a like (1 for a plain one) or a dislike. An absent rating or weight is NaN.

    A rating runs from -1 at the bottom of the scale, through 0 at its midpoint, to 1 at the top.
    A weight such as a play count enters by its logarithm, so that one obsession does not drown the rest.
    """
    liking = np.clip((2 * ratings - scale.low - scale.high) / (scale.high - scale.low), -1, 1)
    liking = np.where(np.isnan(ratings), kind_weights, liking * np.abs(kind_weights))
    return np.where(np.isnan(weights), liking, liking * np.log2(1 + weights)).astype(np.float32)


def item_text(title: str, description: str, tags: Sequence[str]) -> str:
    """All that an item says of itself. Tags go before the description, which an encoder may cut short."""
    return ". ".join(part for part in (title.strip(), ", ".join(tags), description.strip()) if part)


def fingerprints(strings: Iterable[str]) -> NDArray[np.uint64]:
    """A 64-bit hash of each string, the same in every process."""
    return np.frombuffer(b"".join(blake2b(s.encode(), digest_size=8).digest() for s in strings), np.uint64)


@dataclass(frozen=True)
class Catalogue:
    """Each item's text, by item number. What is absent is empty."""

    titles: Sequence[str]
    descriptions: Sequence[str]
    tags: Sequence[Sequence[str]]

    @cached_property
    def texts(self) -> list[str]:
        return list(map(item_text, self.titles, self.descriptions, self.tags))


@dataclass(frozen=True)
class Interactions:
    """The recommender's data. Items with no text or no feedback are numbered too."""

    users: Vocabulary
    items: Vocabulary
    catalogue: Catalogue
    strengths: csr_array  # users × items, float32: a like above 0, a dislike below, a stored 0 is only seen
    timestamps: NDArray[np.float64] | None = None  # epoch seconds beside strengths.data; NaN where absent

    def pack(self) -> Artifact:
        texts = zip(self.catalogue.titles, self.catalogue.descriptions, self.catalogue.tags, strict=True)
        packed = _pack(self.users, self.items, self.strengths)
        packed.arrays |= {} if self.timestamps is None else {"timestamps": self.timestamps}
        return packed.nest("texts", Strings.of(map(json.dumps, texts)).artifact)

    @classmethod
    def unpack(cls, packed: Artifact) -> Self:
        users, items, matrix = _unpack(packed)
        catalogue = Catalogue(*map(list, zip(*map(json.loads, Strings(packed.part("texts"))), strict=True)))
        return cls(users, items, catalogue, matrix, packed.arrays.get("timestamps"))


@dataclass(frozen=True)
class Ratings:
    """The imputer's data. Every user and item has a rating."""

    users: Vocabulary
    items: Vocabulary
    values: csr_array  # users × items, float32: a stored 0 is a rating
    scale: Scale

    def pack(self) -> Artifact:
        packed = _pack(self.users, self.items, self.values)
        packed.manifest["scale"] = self.scale
        return packed

    @classmethod
    def unpack(cls, packed: Artifact) -> Self:
        return cls(*_unpack(packed), Scale(*packed.manifest["scale"]))


def _pack(users: Vocabulary, items: Vocabulary, matrix: csr_array) -> Artifact:
    packed = Artifact(arrays={"data": matrix.data, "indices": matrix.indices, "indptr": matrix.indptr})
    return packed.nest("users", users.artifact).nest("items", items.artifact)


def _unpack(packed: Artifact) -> tuple[Vocabulary, Vocabulary, csr_array]:
    users, items = Vocabulary(packed.part("users")), Vocabulary(packed.part("items"))
    parts = tuple(packed.arrays[name] for name in ("data", "indices", "indptr"))
    return users, items, csr_array(parts, (len(users), len(items)), copy=True)  # SciPy sorts in place
