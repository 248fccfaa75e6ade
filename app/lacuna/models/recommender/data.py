"""What the recommender learns from."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from lacuna.models.arrays import Floats, Mask, Numbers, fingerprints
from lacuna.models.artifact import Artifact
from lacuna.models.events import EventLog, pairs_of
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

    @cached_property
    def hashes(self) -> NDArray[np.uint64]:
        """Of each text."""
        return fingerprints(self.texts)


@dataclass(frozen=True)
class Interactions:
    """The recommender's data. Items with no text or no feedback are numbered too."""

    users: Vocabulary
    items: Vocabulary
    catalogue: Catalogue
    log: EventLog

    @cached_property
    def strengths(self) -> csr_array:
        """Users × items: a like is above 0, a dislike is below, and a stored 0 is only seen."""
        pairs = pairs_of(self.log)
        return pairs.matrix(pairs.strengths, (len(self.users), len(self.items)))

    @cached_property
    def likes(self) -> Floats:
        """(items,): how many users like each."""
        liked = self.strengths.indices[self.strengths.data > 0]
        return np.bincount(liked, minlength=len(self.items)).astype(np.float32)

    def only(self, kept: Mask) -> Self:
        """With these events alone. Users and items keep their numbers."""
        return replace(self, log=self.log.take(kept))

    def events(self, user: int) -> EventLog:
        return self.log.take(slice(*self.log.users.searchsorted(np.array([user, user + 1], np.int32))))

    def history(self, user: int) -> tuple[Numbers, Floats]:
        """The items that a user has met, and their strengths."""
        own = slice(*self.strengths.indptr[user : user + 2])
        return self.strengths.indices[own].astype(np.int32), self.strengths.data[own]

    def pack(self) -> Artifact:
        texts = zip(self.catalogue.titles, self.catalogue.descriptions, self.catalogue.tags, strict=True)
        return (
            Artifact()
            .nest("users", self.users.artifact)
            .nest("items", self.items.artifact)
            .nest("texts", Strings.of(map(json.dumps, texts)).artifact)
            .nest("log", Artifact(arrays=self.log._asdict()))
        )

    @classmethod
    def unpack(cls, packed: Artifact) -> Self:
        catalogue = Catalogue(*map(list, zip(*map(json.loads, Strings(packed.part("texts"))), strict=True)))
        users, items = Vocabulary(packed.part("users")), Vocabulary(packed.part("items"))
        return cls(users, items, catalogue, EventLog(**packed.part("log").arrays))
