"""Item-to-item tables by ridge regression, at a cost that is linear in the log and in the catalogue.

The weights are (XᵀX + Λ)⁻¹ XᵀY. Among the most frequent items, whose rows overlap enough for it to matter,
XᵀX is inverted whole. For all others its diagonal stands in for it, which leaves normalised counts.
"""

import numpy as np
import torch
from scipy.sparse import csr_array, diags_array

from lacuna.models.arrays import Floats, Numbers
from lacuna.models.blocks import in_blocks, largest
from lacuna.models.kernels import kernel
from lacuna.models.recommender.signals import Table
from lacuna_workers.training.device import pick_device

HEAD, LEAST_ROWS = 4_096, 40  # the inverted matrix's side, and the rows that an item must be in to join it


def regress(
    x: csr_array, y: csr_array | None, ridges: Floats, gains: Floats, keep: int, head: int = HEAD
) -> Table:
    """The `keep` strongest weights from each item, times their targets' `gains`.

    With no `y`, each item is regressed on the others, as in EASE (Steck, 2019).
    """
    by_item, targets, items = csr_array(x.T), x if y is None else y, x.shape[1]
    rows = np.diff(by_item.indptr)
    frequent = np.sort(np.argsort(-rows, kind="stable")[: min(head, np.count_nonzero(rows >= LEAST_ROWS))])
    in_head = np.zeros(items, bool)
    in_head[frequent] = True
    exact = csr_array((items, items), dtype=np.float32)
    if len(frequent):
        weights = _solve(by_item[frequent], None if y is None else y[:, frequent], ridges[frequent])
        weights *= gains[frequent]
        columns = largest(weights, min(keep, len(frequent)))
        starts = columns.shape[1] * np.searchsorted(frequent, np.arange(items + 1))
        values = np.take_along_axis(weights, columns, axis=1)
        exact = csr_array((values.ravel(), frequent[columns].ravel(), starts), (items, items))
    scales = 1 / (by_item.power(2).sum(axis=1) + ridges)

    def prune(block: slice) -> Table:
        counts = by_item[block] @ targets
        sources = np.repeat(np.arange(block.start, block.stop), np.diff(counts.indptr))
        counts.data *= scales[sources] * gains[counts.indices]
        counts.data[(in_head[sources] & in_head[counts.indices]) | (sources == counts.indices)] = 0
        return strongest(counts + exact[block], keep)

    return stack(in_blocks(prune, items))


def scale_rows(matrix: csr_array, scales: Floats) -> csr_array:
    return csr_array(diags_array(scales.astype(np.float32)) @ matrix)


def strongest(matrix: csr_array, keep: int) -> Table:
    """Each row's `keep` largest positive entries, largest first."""
    starts, columns = (part.astype(np.int32, copy=False) for part in (matrix.indptr, matrix.indices))
    return Table(*_strongest(starts, columns, matrix.data.astype(np.float32, copy=False), keep))


def stack(tables: list[Table]) -> Table:
    lengths = np.concatenate([[0], *(np.diff(table.starts) for table in tables)])
    _, targets, values = map(np.concatenate, zip(*tables, strict=True))
    return Table(np.cumsum(lengths, dtype=np.int32), targets, values)


def _solve(by_item: csr_array, y: csr_array | None, ridges: Floats) -> Floats:
    gram = _product(by_item, csr_array(by_item.T))
    gram.diagonal().add_(gram.new_tensor(ridges))
    factor = torch.linalg.cholesky(gram)
    if y is None:
        inverse = torch.cholesky_inverse(factor)
        weights = inverse / -inverse.diagonal()
    else:
        weights = torch.cholesky_solve(_product(by_item, y), factor)
    return np.ascontiguousarray(weights.fill_diagonal_(0).cpu().numpy())


def _product(left: csr_array, right: csr_array) -> torch.Tensor:
    dense = np.empty((left.shape[0], right.shape[1]), np.float32)
    in_blocks(lambda block: (left[block] @ right).toarray(out=dense[block]), *dense.shape)
    return torch.from_numpy(dense).to(pick_device())


@kernel("i4 i4 f4 int")
def _strongest(
    starts: Numbers, columns: Numbers, entries: Floats, keep: int
) -> tuple[Numbers, Numbers, Floats]:
    ends, most = np.zeros(len(starts), np.int32), min(len(entries), keep * len(starts))
    targets, values, count = np.empty(most, np.int32), np.empty(most, np.float32), 0
    for row in range(len(starts) - 1):
        own = entries[starts[row] : starts[row + 1]]
        bar = np.partition(own, len(own) - keep)[len(own) - keep] if len(own) > keep else 0
        kept = np.flatnonzero((own >= bar) & (own > 0))
        for at in kept[np.argsort(-own[kept])][:keep]:
            targets[count], values[count] = columns[starts[row] + at], own[at]
            count += 1
        ends[row + 1] = count
    return ends, targets[:count].copy(), values[:count].copy()
