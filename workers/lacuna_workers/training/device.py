"""Where training runs and in what precision, and the few operations on tensors that all of it shares."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import csr_array
from torch import Tensor
from torch.nn.functional import embedding_bag

from lacuna.models import blocks

BLOCK_CELLS, LEAST_ROWS = 2**24, 32  # of a dense block. With fewer rows, a product waits on memory
HEAP_SHARE = 64  # torch's CPU top-k keeps a quick heap for up to one column in so many

_chosen: ContextVar[torch.device | None] = ContextVar("device", default=None)


def pick_device() -> torch.device:
    """The one that this thread is `using`, and otherwise a GPU if there is one."""
    return _chosen.get() or torch.device("cuda" if torch.cuda.is_available() else "cpu")


@contextmanager
def using(device: torch.device | str) -> Iterator[None]:
    token = _chosen.set(torch.device(device))
    try:
        yield
    finally:
        _chosen.reset(token)


def has_bf16(device: torch.device) -> bool:
    """Whether bfloat16 products run in hardware. Emulated, they are slower than float32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device.type == "cpu" and bool(torch.cpu._is_avx512_bf16_supported())


def to_device(array: NDArray[Any]) -> Tensor:
    """On the CPU it shares the array's memory, unless that is strided or read-only."""
    return torch.from_numpy(np.require(array, requirements=["C", "W"])).to(pick_device())


def to_host(tensor: Tensor) -> NDArray[Any]:
    return tensor.detach().cpu().numpy()


class Sparse(NamedTuple):
    """A CSR matrix on the device."""

    starts: Tensor
    columns: Tensor
    values: Tensor

    @classmethod
    def of(cls, matrix: csr_array) -> Self:
        starts, columns = (to_device(a.astype(np.int32, copy=False)) for a in (matrix.indptr, matrix.indices))
        return cls(starts, columns, to_device(matrix.data.astype(np.float32, copy=False)))

    def __matmul__(self, dense: Tensor) -> Tensor:
        weighted: dict[str, Any] = {"mode": "sum", "per_sample_weights": self.values}
        return embedding_bag(self.columns, dense.contiguous(), self.starts[:-1], **weighted)


def row_blocks(rows: int, width: int) -> list[slice]:
    """Of a rows × width matrix that is too large to hold."""
    size = max(LEAST_ROWS, BLOCK_CELLS // max(width, 1))
    return [slice(first, min(first + size, rows)) for first in range(0, rows, size)]


def largest(values: Tensor, count: int) -> Tensor:
    """The columns of each row's `count` largest values, in no order."""
    if values.device.type != "cpu" or HEAP_SHARE * count <= values.shape[1]:
        return values.topk(count, sorted=False).indices
    rows = values.numpy()  # NumPy's vectorised selection is three times as fast here
    found = blocks.in_blocks(lambda block: blocks.largest(rows[block], count), *rows.shape)
    return torch.from_numpy(np.concatenate(found)).long()


def to_unit_rows(rows: Tensor) -> Tensor:
    """In place. Zero rows stay zero."""
    return torch.nn.functional.normalize(rows, out=rows)
