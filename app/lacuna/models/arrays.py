"""The kinds of array that every model uses, and the few functions on them that all share."""

from collections.abc import Iterable
from hashlib import blake2b

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Numbers = NDArray[np.int32]
Mask = NDArray[np.bool_]

NO_ITEMS: Numbers = np.empty(0, np.int32)
NO_WEIGHTS: Floats = np.empty(0, np.float32)


def fingerprints(strings: Iterable[str]) -> NDArray[np.uint64]:
    """A 64-bit hash of each string, the same in every process."""
    return np.frombuffer(b"".join(blake2b(s.encode(), digest_size=8).digest() for s in strings), np.uint64)


def unit_rows(rows: Floats) -> Floats:
    """Rows scaled to length one. Zero rows stay zero."""
    scaled: Floats = rows / np.maximum(np.linalg.norm(rows, axis=-1, keepdims=True), 1e-12)
    return scaled
