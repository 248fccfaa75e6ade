"""Work on a large matrix a block of rows at a time, on every core."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from typing import TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from lacuna.cores import CORES
from lacuna.models.arrays import Floats, Numbers

MOST_ROWS, MOST_CELLS = 512, 2**23

T = TypeVar("T")


def in_blocks(work: Callable[[slice], T], rows: int, width: int = 1) -> list[T]:
    """`work` on each block of a rows × width matrix. The blocks do not depend on the number of cores."""
    size = min(MOST_ROWS, 1 + MOST_CELLS // max(width, 1))
    blocks = [slice(first, min(first + size, rows)) for first in range(0, rows, size)]
    if len(blocks) < 2:
        return list(map(work, blocks))
    # Plain threads over kernels that drop the GIL: unlike Numba's own pool, they survive a fork.
    with one_blas_thread(), ThreadPoolExecutor(CORES) as pool:
        return list(pool.map(work, blocks))


def one_blas_thread() -> AbstractContextManager[object]:
    limit: AbstractContextManager[object] = _libraries().limit(limits=1, user_api="blas")
    return limit


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()


def largest(values: Floats, count: int) -> Numbers:
    """The columns of each row's `count` largest values, in no order."""
    return np.argpartition(values, -count, axis=1)[:, -count:].astype(np.int32)
