"""Cutting ratings into folds. Every process that knows the seed makes the same cut."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array


def fold_numbers(count: int, folds: int, seed: int) -> NDArray[np.uint8]:
    """Each rating's fold. The sizes differ by one at most, and the first fold is never empty."""
    return np.random.default_rng(seed).permutation(np.resize(np.arange(folds, dtype=np.uint8), count))


def select(values: csr_array, chosen: NDArray[np.bool_]) -> csr_array:
    """The chosen entries of `values.data`, in order. Stored zeros stay."""
    starts = np.concatenate([[0], np.cumsum(chosen)])[values.indptr].astype(np.int32)
    return csr_array((values.data[chosen], values.indices[chosen].astype(np.int32), starts), values.shape)
