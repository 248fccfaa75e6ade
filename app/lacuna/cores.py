"""How many cores a process may keep busy: those it can run on, or fewer if OMP_NUM_THREADS says so."""

import os
import sys

_AVAILABLE = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
_ASKED = os.environ.get("OMP_NUM_THREADS", "")

CORES = min(_AVAILABLE, int(_ASKED) or _AVAILABLE) if _ASKED.isdecimal() else _AVAILABLE


def environment(threads: int) -> dict[str, str]:
    """The variables that hold a new process to so many threads. BLAS and torch read OpenMP's."""
    return dict.fromkeys(("OMP_NUM_THREADS", "NUMBA_NUM_THREADS", "POLARS_MAX_THREADS"), str(threads))
