"""Item-to-item links: EASE (Steck, 2019) on a degree-normalised matrix, pruned to its strongest entries.

Factors smooth over small communities of items; links keep them. With Z the normalised likes and
H = (ZᵀZ + λI)⁻¹ ZᵀZ, the link from i to j ≠ i is H_ij / (1 − H_jj).
"""

from collections.abc import Callable

import numpy as np
import torch
from scipy.sparse import csr_array, diags_array

from lacuna.models.arrays import Floats
from lacuna.models.blocks import in_blocks, largest

MAX_ITEMS = 20_000  # the most liked items have links
MAX_SIDE = 10_000  # of the one dense matrix, 400 MB
PER_ITEM = 512
DAMPING = 0.25  # the power of a user's and an item's degree that Z is divided by
RIDGE = 7  # λ, over the mean eigenvalue of ZᵀZ

Hat = tuple[Callable[[slice], Floats], Floats]  # rows of H, and its diagonal


def fit_links(strengths: csr_array) -> csr_array:
    """(items, items): what a like of the row's item adds to the score of the column's."""
    items, likes = strengths.shape[1], strengths.maximum(0)
    likes = likes[np.diff(likes.indptr) > 1]
    popularity = likes.sum(axis=0)
    limit = min(MAX_ITEMS if likes.shape[0] <= MAX_SIDE else MAX_SIDE, int(np.count_nonzero(popularity)))
    if not limit:
        return csr_array((items, items), dtype=np.float32)
    head = np.sort(np.argsort(-popularity, kind="stable")[:limit])
    damping = (popularity[head] + 1) ** -DAMPING
    z = csr_array(diags_array(likes.sum(axis=1) ** -DAMPING) @ likes[:, head] @ diags_array(damping))
    z *= np.sqrt(limit / (RIDGE * (z.data @ z.data)))  # so that λ is 1
    rows, diagonal = _hat_by_users(z) if z.shape[0] < z.shape[1] else _hat_by_items(z)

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
