"""Strings packed into arrays, so that processes share them through one memory map.

Everywhere in Lacuna an *id* is the user's string and a *number* is a row.
"""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Self
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from lacuna.models.artifact import Artifact


class Strings:
    """A read-only list of strings. Nest `.artifact` to store it, and pass that part to restore it."""

    def __init__(self, artifact: Artifact) -> None:
        self.artifact = artifact
        # Indexing a memoryview is several times as fast as indexing an array.
        self._text = artifact.arrays["text"].data
        self._bounds = artifact.arrays["bounds"].data

    @classmethod
    def of(cls, strings: Iterable[str]) -> Self:
        return cls(cls._pack([string.encode() for string in strings]))

    @classmethod
    def _pack(cls, encoded: list[bytes]) -> Artifact:
        bounds = np.cumsum([0, *map(len, encoded)], dtype=np.int64)
        return Artifact(arrays={"text": np.frombuffer(b"".join(encoded), np.uint8), "bounds": bounds})

    def __len__(self) -> int:
        return len(self._bounds) - 1

    def __getitem__(self, number: int) -> str:
        return str(self.encoded(number), "utf-8")

    def __iter__(self) -> Iterator[str]:
        return (str(self._text[start:end], "utf-8") for start, end in pairwise(self._bounds))

    def encoded(self, number: int) -> memoryview:
        return self._text[self._bounds[number] : self._bounds[number + 1]]


class Vocabulary(Strings):
    """Distinct ids, numbered in the order given, with a hash table from id to number."""

    def __init__(self, artifact: Artifact) -> None:
        super().__init__(artifact)
        self._buckets = artifact.arrays["buckets"].data
        self._members = artifact.arrays["members"].data

    @classmethod
    def _pack(cls, encoded: list[bytes]) -> Artifact:
        size = len(encoded) + 1
        bucket = np.array([crc32(key) % size for key in encoded], np.int64)
        packed = super()._pack(encoded)
        packed.arrays["members"] = np.argsort(bucket, kind="stable").astype(np.int32)
        packed.arrays["buckets"] = np.cumsum(np.bincount(bucket + 1, minlength=size + 1), dtype=np.int32)
        return packed

    def __contains__(self, id_: str) -> bool:
        return self.number(id_) >= 0

    def number(self, id_: str) -> int:
        """The id's number, or -1 if it is unknown."""
        key = id_.encode()
        bucket = crc32(key) % len(self._bounds)
        for number in self._members[self._buckets[bucket] : self._buckets[bucket + 1]]:
            if self.encoded(number) == key:
                return number
        return -1

    def numbers(self, ids: Iterable[str]) -> NDArray[np.int32]:
        return np.fromiter(map(self.number, ids), np.int32)
