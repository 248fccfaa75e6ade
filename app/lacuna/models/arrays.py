"""The kinds of array that every model uses, and the few functions on them that all share."""

from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from hashlib import blake2b

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Numbers = NDArray[np.int32]
Mask = NDArray[np.bool_]

NO_ITEMS: Numbers = np.empty(0, np.int32)
NO_WEIGHTS: Floats = np.empty(0, np.float32)


class Zeros:
    """Large arrays of zeros on loan, for work that touches few entries and leaves them zero again."""

    def __init__(self) -> None:
        self._spare = deque[Floats]()

    def borrow(self, *shape: int) -> Floats:
        with suppress(IndexError):
            if (array := self._spare.pop()).shape == shape:
                return array
        return np.zeros(shape, np.float32)

    def give_back(self, array: Floats) -> None:
        self._spare.append(array)


def distinct(numbers: Numbers) -> Numbers:
    """`np.unique`, whose hashing takes ten times as long as a sort."""
    ordered = np.sort(numbers)
    return ordered.compress(np.append(True, ordered[1:] != ordered[:-1])[: len(ordered)])


def fingerprints(strings: Iterable[str]) -> NDArray[np.uint64]:
    """A 64-bit hash of each string, the same in every process."""
    return np.frombuffer(b"".join(blake2b(s.encode(), digest_size=8).digest() for s in strings), np.uint64)


def unit_rows(rows: Floats) -> Floats:
    """Rows scaled to length one. Zero rows stay zero."""
    scaled: Floats = rows / np.maximum(np.linalg.norm(rows, axis=-1, keepdims=True), 1e-12)
    return scaled
