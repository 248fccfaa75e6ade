"""Which items have each tag: packed for the snapshot, with live changes laid over it."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import chain
from typing import NamedTuple

import numpy as np

from lacuna.models.arrays import Mask, Numbers
from lacuna.models.artifact import Artifact
from lacuna.models.vocabulary import Vocabulary

Tags = tuple[str, ...]


class TagFilter(NamedTuple):
    one_of_each: tuple[Tags, ...]  # none is empty
    none_of: Tags


class TagIndex:
    def __init__(self, packed: Artifact) -> None:
        self._names = Vocabulary(packed.part("names"))
        self._starts, self._members = packed.arrays["starts"], packed.arrays["members"]
        self._changed: dict[int, frozenset[str]] = {}

    @staticmethod
    def pack(tags: Iterable[Tags]) -> Artifact:
        """`tags` are each item's, in the order of their numbers."""
        members = defaultdict(list)
        for number, own in enumerate(tags):
            for tag in set(own):
                members[tag].append(number)
        arrays = {
            "starts": np.cumsum([0, *map(len, members.values())]),
            "members": np.fromiter(chain.from_iterable(members.values()), np.int32),
        }
        return Artifact(arrays=arrays).nest("names", Vocabulary.of(members).artifact)

    def put(self, number: int, tags: Tags) -> None:
        self._changed[number] = frozenset(tags)

    def count(self, tag: str) -> int:
        """The items that had it when they were packed."""
        return len(self._packed(tag))

    def mask(self, wanted: TagFilter, size: int) -> Mask:
        def any_of(tags: Tags) -> Mask:
            mask = np.zeros(size, bool)
            for tag in tags:
                mask[self._packed(tag)] = True
            return mask

        mask = ~any_of(wanted.none_of)
        for tags in wanted.one_of_each:
            mask &= any_of(tags)
        self.patch(mask, wanted, self._changed)
        return mask

    def patch(self, mask: Mask, wanted: TagFilter, numbers: Iterable[int]) -> None:
        """Bring a mask up to date for these items."""
        for number in numbers:
            if (own := self._changed.get(number)) is not None:
                mask[number] = own.isdisjoint(wanted.none_of) and not any(
                    map(own.isdisjoint, wanted.one_of_each)
                )

    def _packed(self, tag: str) -> Numbers:
        number = self._names.number(tag)
        members: Numbers = self._members[
            slice(*self._starts[number : number + 2]) if number >= 0 else slice(0)
        ]
        return members
