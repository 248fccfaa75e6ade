"""Filled matrices as products of two thin ones. Every member of the ensemble ends up as one."""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from lacuna.models.arrays import Floats, Numbers
from lacuna.models.artifact import Artifact
from lacuna.models.imputer.model import products

BLOCK = 16_384

Counts = tuple[NDArray[np.int64], NDArray[np.int64]]


class LowRank(NamedTuple):
    """left @ right.T"""

    left: Floats
    right: Floats

    @classmethod
    def restore(cls, artifact: Artifact) -> Self:
        return cls(artifact.arrays["left"], artifact.arrays["right"])

    def artifact(self) -> Artifact:
        return Artifact(arrays=self._asdict())

    def at(self, rows: Numbers, columns: Numbers) -> Floats:
        return products(self.left, self.right, rows, columns)

    def times(self, weight: float) -> "LowRank":
        return LowRank(self.left, self.right * np.float32(weight))

    def transposed(self) -> "LowRank":
        return LowRank(self.right, self.left)


def counts(values: csr_array) -> Counts:
    """The ratings in each row, and in each column."""
    return np.diff(values.indptr), np.bincount(values.indices, minlength=values.shape[1])


def truncated_sum(terms: Iterable[LowRank], rank: int, values: csr_array) -> LowRank:
    """The sum of the terms, cut to `rank` factors whenever it has grown to twice that.

    Rows and columns with more of `values` are asked about more, so their errors weigh more.
    """
    weights = [np.sqrt(count + 1, dtype=np.float32) for count in counts(values)]
    pending: list[LowRank] = []
    for term in terms:
        if sum(held.left.shape[1] for held in pending) >= 2 * rank:
            pending = [_truncate(pending, rank, weights)]
        pending.append(term)
    return _truncate(pending, rank, weights)


def _truncate(terms: list[LowRank], rank: int, weights: list[Floats]) -> LowRank:
    """The weighted SVD, from the two Gram matrices alone: with A, B their roots and Aᵀ B = P S Qᵀ."""
    left, right = terms[0] if len(terms) == 1 else map(np.hstack, zip(*terms, strict=True))
    a, b = root(_gram(left, weights[0])), root(_gram(right, weights[1]))
    p, s, qt = np.linalg.svd(a.T @ b)
    kept = np.clip(np.count_nonzero(s > 1e-4 * s[0]), 1, rank)
    shrink = 1 / np.sqrt(s[:kept] + 1e-30)
    return LowRank(
        left @ (b @ qt[:kept].T * shrink).astype(np.float32),
        right @ (a @ p[:, :kept] * shrink).astype(np.float32),
    )


def _gram(factors: Floats, weights: Floats) -> NDArray[np.float64]:
    total = np.zeros((factors.shape[1],) * 2)
    for start in range(0, len(factors), BLOCK):
        block = factors[start : start + BLOCK] * np.sqrt(weights[start : start + BLOCK, None])
        total += block.T @ block
    return total / float(weights.sum())


def root(symmetric: NDArray[np.floating]) -> NDArray[np.float64]:
    """R with R Rᵀ equal to a positive semi-definite matrix."""
    eigenvalues, vectors = np.linalg.eigh(symmetric)
    return np.asarray(vectors * np.sqrt(eigenvalues.clip(min=0)), np.float64)


def population(factors: Floats) -> tuple[Floats, Floats]:
    """The rows' mean, and a root of their covariance: the prior for a row that is folded in."""
    mean = factors.mean(0, dtype=np.float64).astype(np.float32)
    return mean, root(_gram(factors - mean, np.ones(len(factors), np.float32))).astype(np.float32)
