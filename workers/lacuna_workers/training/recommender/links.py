"""Item-to-item links: EASE (Steck, 2019) on a degree-normalised matrix, pruned to its strongest entries.

Factors smooth over small communities of items; links keep them. With Z the normalised likes and
H = (ZᵀZ + λI)⁻¹ ZᵀZ, the link from i to j ≠ i is H_ij / (1 − H_jj). Past the most liked items, whose
rows overlap enough for the inverse to matter, its first-order term stands in.
"""

from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import csr_array, diags_array

from lacuna.models.arrays import Floats
from lacuna.models.blocks import in_blocks, largest
from lacuna_workers.training.recommender.neighbours import regress

MAX_ITEMS = 20_000  # the most liked items have exact links
MAX_SIDE = 10_000  # of the one dense matrix, 400 MB
DATED_SIDE = 4_096  # where these links are one source of many, a larger matrix earns nothing
PER_ITEM, PER_TAIL = 512, 48
LONGEST = 1000  # a longer history makes no first-order links, whose cost grows with its square
DAMPING = 0.25  # the power of a user's and an item's degree that Z is divided by
RIDGE = 7  # λ, over the mean eigenvalue of ZᵀZ

Hat = tuple[Callable[[slice], Floats], Floats]  # rows of H, and its diagonal


def fit_links(strengths: csr_array, side: int = MAX_SIDE) -> csr_array:
    """(items, items): what a like of the row's item adds to the score of the column's."""
    items, likes = strengths.shape[1], strengths.maximum(0)
    likes = likes[np.diff(likes.indptr) > 1]
    popularity = likes.sum(axis=0)
    if not (liked := int(np.count_nonzero(popularity))):
        return csr_array((items, items), dtype=np.float32)
    damping = (popularity + 1) ** -DAMPING
    z = csr_array(diags_array(likes.sum(axis=1) ** -DAMPING) @ likes @ diags_array(damping))
    z *= np.sqrt(min(liked, MAX_ITEMS) / (RIDGE * (z.data @ z.data)))  # so that λ is 1
    limit = min(MAX_ITEMS if likes.shape[0] <= side else side, liked)
    head = np.sort(np.argsort(-popularity, kind="stable")[:limit])
    links = _exact(z[:, head], head, damping[head], items)
    return links + _first_order(z, head, damping) if limit < liked else links


def _first_order(z: csr_array, head: NDArray[np.intp], damping: Floats) -> csr_array:
    """The links from and to the other items, with the diagonal of ZᵀZ standing in for the whole."""
    short, gains = z[np.diff(z.indptr) <= LONGEST], np.reciprocal(damping)
    table = regress(short, None, np.ones_like(damping), gains, PER_TAIL, head=0)
    sources = np.repeat(np.arange(len(damping)), np.diff(table.starts))
    exact = np.isin(sources, head) & np.isin(table.targets, head)
    values = np.where(exact, 0, table.values * damping[sources])
    return csr_array((values, table.targets, table.starts), (len(damping),) * 2).sorted_indices()


def _exact(z: csr_array, head: NDArray[np.intp], damping: Floats, items: int) -> csr_array:
    rows, diagonal = _hat_by_users(z) if z.shape[0] < z.shape[1] else _hat_by_items(z)
    limit = len(head)
    count = min(PER_ITEM, limit)
    targets, values = np.empty((limit, count), np.int32), np.empty((limit, count), np.float32)

    def prune(block: slice) -> None:
        weights = np.multiply(rows(block), 1 / ((1 - diagonal) * damping), order="C")
        np.fill_diagonal(weights[:, block], 0)
        strongest = np.sort(largest(np.abs(weights), count))
        targets[block] = head[strongest]
        values[block] = np.take_along_axis(weights, strongest, axis=1) * damping[block, None]

    in_blocks(prune, limit, limit)
    starts = count * np.searchsorted(head, np.arange(items + 1)).astype(np.int32)
    links = csr_array((values.ravel(), targets.ravel(), starts), (items, items))
    links.eliminate_zeros()
    return links


def _hat_by_items(z: csr_array) -> Hat:
    """H = I − (ZᵀZ + I)⁻¹."""
    hat = _ridge_inverse(csr_array(z.T))
    hat *= -1
    hat[np.diag_indices_from(hat)] += 1
    return hat.__getitem__, hat.diagonal()


def _hat_by_users(z: csr_array) -> Hat:
    """H = Zᵀ (ZZᵀ + I)⁻¹ Z, the cheaper form where users are fewer than items."""
    by_item = csr_array(z.T)
    left = by_item @ _ridge_inverse(z)
    return lambda block: (by_item @ left[block].T).T, by_item.multiply(left).sum(axis=1)


def _ridge_inverse(rows: csr_array) -> Floats:
    """(A Aᵀ + I)⁻¹. The product is made in blocks, since as a sparse matrix it can be the larger."""
    columns = csr_array(rows.T)
    gram = np.empty((rows.shape[0], rows.shape[0]), np.float32)
    in_blocks(lambda block: (rows[block] @ columns).toarray(out=gram[block]), *gram.shape)
    gram[np.diag_indices_from(gram)] += 1
    # In place, and by torch: SciPy would hold the GIL for seconds, and stop the job's heartbeat.
    matrix = torch.from_numpy(gram.T)
    torch.cholesky_inverse(torch.linalg.cholesky(matrix, out=matrix), out=matrix)
    return gram
