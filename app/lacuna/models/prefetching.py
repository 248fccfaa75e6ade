"""Asking for memory ahead of its use. A list's candidates lie far apart, and most of its time is the wait."""

from typing import Any

import numba
from llvmlite import ir  # type: ignore[import-untyped]
from numpy.typing import NDArray

from lacuna.models.arrays import Numbers
from lacuna.models.kernels import inlined

LINE = 64  # bytes
MOST_ROWS = 12  # of a table, for more would only queue


@numba.extending.intrinsic
def _llvm_prefetch(_, address):  # type: ignore[no-untyped-def]
    def emit(context, builder, signature, arguments):  # type: ignore[no-untyped-def]
        word, pointer = ir.IntType(32), ir.IntType(8).as_pointer()
        kind = ir.FunctionType(ir.VoidType(), [pointer, word, word, word])
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
        hints = word(0), word(3), word(1)  # to read; into every cache; data
        builder.call(function, [builder.inttoptr(arguments[0], pointer), *hints])

    return numba.void(numba.uintp), emit


_prefetch: Any = _llvm_prefetch


@inlined
def prefetch(array: NDArray[Any], start: int, end: int) -> None:
    """Of `array[start:end]`. It is only a hint, so the rows need not exist."""
    for offset in range(start * array.strides[0], end * array.strides[0], LINE):
        _prefetch(array.ctypes.data + numba.uintp(offset))


@inlined
def prefetch_neighbours(entries: NDArray[Any], starts: Numbers, items: Numbers) -> None:
    """The first items' rows in a CSR matrix."""
    for place in range(min(len(items), MOST_ROWS)):
        item = items[place]
        if item < len(starts) - 1:
            prefetch(entries, starts[item], starts[item + 1])
