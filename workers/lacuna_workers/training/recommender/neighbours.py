"""Item-to-item tables, at a cost that is linear in the log and in the catalogue.

A ridge regression's weights are (XᵀX + Λ)⁻¹ XᵀY. Among the most frequent items, whose rows overlap enough
for it to matter, XᵀX is inverted whole, on the device. For all others its diagonal stands in for it, which
leaves normalised counts. Products of two sparse matrices are made on the CPU.
"""

from functools import cache
from threading import get_ident
from typing import NamedTuple

import numba
import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import csr_array
from torch import Tensor

from lacuna.models.arrays import Floats, Mask, Numbers
from lacuna.models.blocks import in_blocks
from lacuna.models.recommender.signals import Table
from lacuna_workers.training.device import largest, row_blocks, to_device, to_host

HEAD, LEAST_ROWS = 4_096, 40  # the inverted matrix's side, and the rows that an item must be in to join it


class _Problem(NamedTuple):
    by_item: Table
    y: Table
    exact: Table
    ridges: Floats
    gains: Floats
    in_head: Mask


def regress(
    x: csr_array, y: csr_array | None, ridges: Floats, gains: Floats, keep: int, head: int = HEAD
) -> Table:
    """The `keep` strongest weights from each item, times their targets' `gains`.

    With no `y`, each item is regressed on the others, as in EASE (Steck, 2019).
    """
    by_item, items = csr_array(x.T), x.shape[1]
    rows = np.diff(by_item.indptr)
    frequent = np.sort(np.argsort(-rows, kind="stable")[: min(head, np.count_nonzero(rows >= LEAST_ROWS))])
    exact = csr_array((items, items), dtype=np.float32)
    if len(frequent):
        weights = _solve(by_item[frequent], None if y is None else y[:, frequent], ridges[frequent])
        columns = largest(weights.mul_(to_device(gains[frequent])), min(keep, len(frequent)))
        exact = among(frequent, to_host(columns), to_host(weights.gather(1, columns)), items)
    return first_order(by_item, x if y is None else y, ridges, gains, keep, frequent, exact)


def first_order(
    by_item: csr_array,
    y: csr_array,
    ridges: Floats,
    gains: Floats,
    keep: int,
    head: NDArray[np.intp],
    exact: csr_array | None = None,
) -> Table:
    """Each item i's `keep` largest positive weights x_i · y_j gain_j / (‖x_i‖² + ridge_i), for j ≠ i.

    `by_item` is Xᵀ. Between two items of the `head`, the entries of `exact` stand instead.
    """
    items, in_head = by_item.shape[0], np.zeros(len(gains), bool)
    in_head[head] = True
    exact = csr_array((items, 1)) if exact is None else exact
    ridges, gains = ridges.astype(np.float32), gains.astype(np.float32)
    problem = _Problem(_table(by_item), _table(y), _table(exact), ridges, gains, in_head)
    targets, values = np.zeros((items, keep), np.int32), np.zeros((items, keep), np.float32)
    sums = cache(lambda thread: np.zeros(len(gains), np.float32))
    in_blocks(lambda own: _prune(problem, own.start, sums(get_ident()), targets[own], values[own]), items)
    kept = values > 0
    return Table(np.append(0, kept.sum(axis=1)).cumsum(dtype=np.int32), targets[kept], values[kept])


def strongest(matrix: csr_array, keep: int) -> Table:
    """Each row's `keep` largest positive entries, largest first."""
    (rows, columns), nobody = matrix.shape, np.arange(0)
    ridges, gains = np.ones(rows, np.float32), np.ones(columns, np.float32)
    return first_order(csr_array((rows, 1)), csr_array((1, columns)), ridges, gains, keep, nobody, matrix)


def closest(queries: Tensor, rows: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Each query's `count` largest inner products with the rows, and which rows those are. In no order."""
    values = queries.new_zeros(len(queries), count)
    columns = torch.zeros_like(values, dtype=torch.int32)
    for block in row_blocks(len(queries) if count else 0, len(rows)):
        products = queries[block] @ rows.T
        best = largest(products, count)
        values[block], columns[block] = products.gather(1, best), best
    return values, columns


def dense_product(left: csr_array, right: csr_array) -> Tensor:
    """It is made in blocks, since as a sparse matrix it can be the larger."""
    dense = np.empty((left.shape[0], right.shape[1]), np.float32)
    in_blocks(lambda block: (left[block] @ right).toarray(out=dense[block]), *dense.shape)
    return to_device(dense)


def among(head: NDArray[np.intp], columns: NDArray[np.integer], values: Floats, items: int) -> csr_array:
    """(items, items), from so many entries in each row of a head × head matrix. `head` rises."""
    starts = columns.shape[1] * np.searchsorted(head, np.arange(items + 1)).astype(np.int32)
    return csr_array((values.ravel(), head.astype(np.int32)[columns.ravel()], starts), (items, items))


def scaled(matrix: csr_array, rows: Floats | None = None, columns: Floats | None = None) -> csr_array:
    """Each row and column times its scale."""
    values = matrix.data.astype(np.float32)
    if rows is not None:
        values *= np.repeat(rows.astype(np.float32), np.diff(matrix.indptr))
    if columns is not None:
        values *= columns.astype(np.float32)[matrix.indices]
    return csr_array((values, matrix.indices.copy(), matrix.indptr.copy()), matrix.shape)


def _solve(by_item: csr_array, y: csr_array | None, ridges: Floats) -> Tensor:
    gram = dense_product(by_item, csr_array(by_item.T))
    gram.diagonal().add_(to_device(ridges))
    factor = torch.linalg.cholesky(gram)
    if y is None:
        inverse = torch.cholesky_inverse(factor)
        weights = inverse / -inverse.diagonal()
    else:
        weights = torch.cholesky_solve(dense_product(by_item, y), factor)
    return weights.fill_diagonal_(0).contiguous()


def _table(matrix: csr_array) -> Table:
    parts = zip((matrix.indptr, matrix.indices, matrix.data), ("i4", "i4", "f4"), strict=True)
    return Table(*(np.require(part, kind, ["C", "W"]) for part, kind in parts))


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _prune(problem: _Problem, first: int, sums: Floats, targets: Numbers, values: Floats) -> None:
    """Fill `targets` and `values` for the items from `first` on. `sums` is all zeros before and after."""
    x, y, exact, ridges, gains, in_head = problem
    for item in range(first, first + len(values)):
        best, kept, divisor = targets[item - first], values[item - first], ridges[item]
        for n in range(exact.starts[item], exact.starts[item + 1]):
            if exact.values[n] > kept[-1]:
                _insert(best, kept, exact.targets[n], exact.values[n])
        for n in range(x.starts[item], x.starts[item + 1]):
            row, entry = x.targets[n], x.values[n]
            divisor += entry * entry
            for m in range(y.starts[row], y.starts[row + 1]):
                sums[y.targets[m]] += entry * y.values[m]
        for row in x.targets[x.starts[item] : x.starts[item + 1]]:
            for other in y.targets[y.starts[row] : y.starts[row + 1]]:
                weight, sums[other] = sums[other] * gains[other] / divisor, 0
                if weight > kept[-1] and other != item and not (in_head[item] and in_head[other]):
                    _insert(best, kept, other, weight)


@numba.njit(inline="always")
def _insert(targets: Numbers, values: Floats, target: int, value: float) -> None:
    """Into a list that falls, at the cost of its last entry."""
    at = len(values) - 1
    while at and values[at - 1] < value:
        targets[at], values[at] = targets[at - 1], values[at - 1]
        at -= 1
    targets[at], values[at] = target, value
