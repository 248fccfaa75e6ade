"""Item-to-item links: EASE (Steck, 2019) on a degree-normalised matrix, pruned to its strongest entries.

Factors smooth over small communities of items; links keep them. With Z the normalised likes and
H = (ZᵀZ + λI)⁻¹ ZᵀZ, the link from i to j ≠ i is H_ij / (1 − H_jj). Past the most liked items, whose
rows overlap enough for the inverse to matter, its first-order term stands in.
"""

from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import csr_array
from torch import Tensor

from lacuna.models.arrays import Floats
from lacuna_workers.training.device import Sparse, largest, row_blocks, to_device, to_host
from lacuna_workers.training.recommender.neighbours import among, dense_product, first_order, scaled

MAX_ITEMS = 20_000  # the most liked items have exact links
MAX_SIDE = 10_000  # of the one dense matrix, 400 MB
DATED_SIDE = 4_096  # where these links are one source of many, a larger matrix earns nothing
PER_ITEM, PER_TAIL = 512, 48
LONGEST = 1000  # a longer history makes no first-order links, whose cost grows with its square
DAMPING = 0.25  # the power of a user's and an item's degree that Z is divided by
RIDGE = 7  # λ, over the mean eigenvalue of ZᵀZ

Hat = tuple[Callable[[slice], Tensor], Tensor]  # rows of H, and its diagonal


def fit_links(strengths: csr_array, side: int = MAX_SIDE) -> csr_array:
    """(items, items): what a like of the row's item adds to the score of the column's."""
    items, z = strengths.shape[1], strengths.maximum(0)
    z = z[np.diff(z.indptr) > 1]
    popularity = z.sum(axis=0)
    if not (liked := int(np.count_nonzero(popularity))):
        return csr_array((items, items), dtype=np.float32)
    damping = (popularity + 1) ** -DAMPING
    z = scaled(z, z.sum(axis=1) ** -DAMPING, damping)
    z *= np.sqrt(min(liked, MAX_ITEMS) / (RIDGE * (z.data @ z.data)))  # so that λ is 1
    limit = min(MAX_ITEMS if z.shape[0] <= side else side, liked)
    head = np.sort(np.argsort(-popularity, kind="stable")[:limit])
    links = among(head, *_exact(z[:, head], damping[head]), items)
    links.eliminate_zeros()
    links.sort_indices()
    if limit == liked:
        return links
    z = z[np.diff(z.indptr) <= LONGEST]
    return links + _first_order(z, head, damping)


def _first_order(z: csr_array, head: NDArray[np.intp], damping: Floats) -> csr_array:
    """The links from and to the other items, with the diagonal of ZᵀZ standing in for the whole."""
    table = first_order(csr_array(z.T), z, np.ones_like(damping), np.reciprocal(damping), PER_TAIL, head)
    links = csr_array((table.values, table.targets, table.starts), (len(damping),) * 2)
    links.data *= np.repeat(damping, np.diff(links.indptr))
    links.sort_indices()
    return links


def _exact(z: csr_array, damping: Floats) -> tuple[NDArray[np.integer], Floats]:
    """The columns and the values of each row's strongest links, of either sign."""
    rows, diagonal = _hat_by_users(z) if z.shape[0] < z.shape[1] else _hat_by_items(z)
    limit, targets, values = len(damping), [], []
    scales = 1 / ((1 - diagonal) * to_device(damping))
    for block in row_blocks(limit, limit):
        weights = rows(block).contiguous().mul_(scales)
        weights.diagonal(block.start).zero_()
        strongest = largest(weights.abs(), min(PER_ITEM, limit))
        targets.append(strongest.int())
        values.append(weights.gather(1, strongest))
    return to_host(torch.cat(targets)), to_host(torch.cat(values)) * damping[:, None]


def _hat_by_items(z: csr_array) -> Hat:
    """H = I − (ZᵀZ + I)⁻¹."""
    hat = _ridge_inverse(csr_array(z.T)).neg_()
    return hat.__getitem__, hat.diagonal().add_(1).clone()


def _hat_by_users(z: csr_array) -> Hat:
    """H = Zᵀ (ZZᵀ + I)⁻¹ Z, the cheaper form where users are fewer than items."""
    by_item = csr_array(z.T)
    right = Sparse.of(by_item)
    left = right @ _ridge_inverse(z)
    rows = to_device(by_item.tocoo().row)
    diagonal = left.new_zeros(len(left)).index_add_(0, rows, right.values * left[rows, right.columns])
    return lambda block: (right @ left[block].T).T, diagonal


def _ridge_inverse(rows: csr_array) -> Tensor:
    """(A Aᵀ + I)⁻¹, in one buffer. It is symmetric, so LAPACK may read it by columns."""
    gram = dense_product(rows, csr_array(rows.T))
    gram.diagonal().add_(1)
    torch.cholesky_inverse(torch.linalg.cholesky(gram.T, out=gram.T), out=gram.T)
    return gram
