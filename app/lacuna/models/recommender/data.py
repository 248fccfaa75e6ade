"""What the recommender learns from."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from lacuna.models.artifact import Artifact
from lacuna.models.matrices import pack_matrix, unpack_matrix
from lacuna.models.vocabulary import Strings, Vocabulary


def item_text(title: str, description: str, tags: Sequence[str]) -> str:
    """All that an item says of itself. Tags go before the description, which an encoder may cut short."""
    return ". ".join(part for part in (title.strip(), ", ".join(tags), description.strip()) if part)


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
        packed = pack_matrix(self.users, self.items, self.strengths)
        packed.arrays |= {} if self.timestamps is None else {"timestamps": self.timestamps}
        return packed.nest("texts", Strings.of(map(json.dumps, texts)).artifact)

    @classmethod
    def unpack(cls, packed: Artifact) -> Self:
        users, items, matrix = unpack_matrix(packed)
        catalogue = Catalogue(*map(list, zip(*map(json.loads, Strings(packed.part("texts"))), strict=True)))
        return cls(users, items, catalogue, matrix, packed.arrays.get("timestamps"))
