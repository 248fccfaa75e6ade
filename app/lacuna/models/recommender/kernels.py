"""How the second stage's loops are compiled."""

from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar, cast

import numba

from lacuna.models.retrieval.scan import read_only

P = ParamSpec("P")
R = TypeVar("R")

_SCALARS = {"int": numba.int64, "float": numba.float64, "bool": numba.boolean}


def kernel(arguments: str) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Compile on import, so that no request waits for it.

    `arguments` lists the types: `int`, `float` or `bool`; `f4` for a vector, `f4²` for a matrix; and
    `&f4` for an array that the function writes to.
    """

    def parse(name: str) -> Any:
        return _SCALARS.get(name) or read_only(name.lstrip("&"))[0].copy(readonly=not name.startswith("&"))

    signature = tuple(map(parse, arguments.split()))
    options = {"cache": True, "nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    fast = {"reassoc", "contract", "arcp", "nsz"}  # NaN and infinity keep their meanings
    return cast(Any, numba.njit(signature, fastmath=fast, **options))  # type: ignore[no-any-return]
