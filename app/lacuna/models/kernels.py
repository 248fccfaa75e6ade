"""How the loops that answer a request are compiled."""

import re
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar, cast

import numba
import numpy as np

P = ParamSpec("P")
R = TypeVar("R")
Plain = tuple[Any, ...]  # a named tuple's values, since a kernel takes no other kind

_compile: Any = numba.njit
_FAST = {"reassoc", "contract", "arcp", "nsz"}  # NaN and infinity keep their meanings
_SCALARS = {"int": numba.int64, "uint": numba.uint64, "float": numba.float64, "bool": numba.boolean}


def read_only(*dtypes: str) -> tuple[Any, ...]:
    """Read-only argument types, so that mapped and fresh arrays share one compiled function."""
    return tuple(
        numba.types.Array(numba.from_dtype(np.dtype(name.rstrip("²"))), 1 + name.endswith("²"), "C", True)
        for name in dtypes
    )


def kernel(arguments: str) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Compile on import, so that no request waits for it.

    `arguments` lists the types: `int`, `uint`, `float` or `bool`; `f4` for a vector, `f4²` for a matrix;
    `&f4` for an array that the function writes to; and `(f4 int)` for a tuple, which must be a plain one.
    """
    signature = _types(arguments)
    decorator = _compile(
        signature, cache=True, nogil=True, error_model="numpy", fastmath=_FAST, no_cfunc_wrapper=True
    )
    return cast(Callable[[Callable[P, R]], Callable[P, R]], decorator)


def _types(names: str) -> tuple[Any, ...]:
    def parse(name: str) -> Any:
        if name.startswith("("):
            return numba.types.Tuple(_types(name[1:-1]))
        return _SCALARS.get(name) or read_only(name.lstrip("&"))[0].copy(readonly=not name.startswith("&"))

    return tuple(map(parse, re.findall(r"\(.*?\)|\S+", names)))


def _internal(function: Callable[P, R], **options: object) -> Callable[P, R]:
    options |= {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(Callable[P, R], _compile(function, error_model="numpy", **options))


def subroutine(function: Callable[P, R]) -> Callable[P, R]:
    """Compile a function that only kernels call."""
    return _internal(function)


def helper(function: Callable[P, R]) -> Callable[P, R]:
    """Likewise one that may not allocate, and in return counts no references."""
    return _internal(function, _nrt=False)


def inlined(function: Callable[P, R]) -> Callable[P, R]:
    """A helper for an inner loop."""
    return _internal(function, _nrt=False, forceinline=True, fastmath=_FAST)
