"""How the loops that answer a request are compiled."""

from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar, cast

import numba
import numpy as np

P = ParamSpec("P")
R = TypeVar("R")

_compile: Any = numba.njit
_SCALARS = {"int": numba.int64, "uint": numba.uint64, "float": numba.float64, "bool": numba.boolean}


def read_only(*dtypes: str) -> tuple[Any, ...]:
    """Read-only argument types, so that mapped and fresh arrays share one compiled function."""
    return tuple(
        numba.types.Array(numba.from_dtype(np.dtype(name.rstrip("²"))), 1 + name.endswith("²"), "C", True)
        for name in dtypes
    )


def kernel(arguments: str) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Compile on import, so that no request waits for it.

    `arguments` lists the types: `int`, `uint`, `float` or `bool`; `f4` for a vector, `f4²` for a matrix; and
    `&f4` for an array that the function writes to.
    """

    def parse(name: str) -> Any:
        return _SCALARS.get(name) or read_only(name.lstrip("&"))[0].copy(readonly=not name.startswith("&"))

    signature = tuple(map(parse, arguments.split()))
    fast = {"reassoc", "contract", "arcp", "nsz"}  # NaN and infinity keep their meanings
    decorator = _compile(
        signature, cache=True, nogil=True, error_model="numpy", fastmath=fast, no_cfunc_wrapper=True
    )
    return cast(Callable[[Callable[P, R]], Callable[P, R]], decorator)


def helper(function: Callable[P, R]) -> Callable[P, R]:
    """Compile a function that only kernels call. It may not allocate, and in return counts no references."""
    return cast(
        Callable[P, R],
        _compile(function, _nrt=False, error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True),
    )
