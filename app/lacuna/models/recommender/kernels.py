"""How the second stage's loops are compiled."""

from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar, cast

import numba

from lacuna.models.retrieval.scan import read_only

P = ParamSpec("P")
R = TypeVar("R")

_compile: Any = numba.njit
_SCALARS = {"int": numba.int64, "float": numba.float64, "bool": numba.boolean}


def kernel(arguments: str) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Compile on import, so that no request waits for it.

    `arguments` lists the types: `int`, `float` or `bool`; `f4` for a vector, `f4²` for a matrix; and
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
