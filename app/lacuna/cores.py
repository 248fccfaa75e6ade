"""How a process uses its machine: how many cores it may keep busy, and what native libraries are told."""

import os
import sys
import tempfile
import warnings
from pathlib import Path

from platformdirs import user_cache_path

_AVAILABLE = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
_ASKED = os.environ.get("OMP_NUM_THREADS", "")

# Those that it can run on, or fewer if OMP_NUM_THREADS says so.
CORES = min(_AVAILABLE, int(_ASKED) or _AVAILABLE) if _ASKED.isdecimal() else _AVAILABLE


def environment(threads: int) -> dict[str, str]:
    """The variables that hold a new process to so many threads. BLAS and torch read OpenMP's."""
    return dict.fromkeys(("OMP_NUM_THREADS", "NUMBA_NUM_THREADS", "POLARS_MAX_THREADS"), str(threads))


def prepare() -> None:
    """Call this before NumPy, Numba, Polars or torch is imported."""
    # Idle threads sleep. Spinning, they hold the core that the thread they wait for needs.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "12")  # the logarithm of so many cycles
    # On a processor without AVX2, Polars warns and then dies of an illegal instruction.
    warnings.filterwarnings("error", "Missing required CPU features", RuntimeWarning)
    if "NUMBA_CACHE_DIR" not in os.environ and not any(map(_is_writable, _numba_folders())):
        os.environ["NUMBA_CACHE_DIR"] = _kernels_folder()


def _numba_folders() -> list[Path]:
    """Where Numba looks for somewhere to keep compiled kernels. With none, it refuses to import them."""
    return [Path(__file__).parent, user_cache_path("numba")]


def _is_writable(folder: Path) -> bool:
    return os.access(next(path for path in (folder, *folder.parents) if os.path.exists(path)), os.W_OK)  # noqa: PTH110


def _kernels_folder() -> str:
    home = os.environ.get("LACUNA_HOME")
    return (
        str(Path(home, "kernels").expanduser().absolute())
        if home
        else tempfile.mkdtemp(prefix="lacuna-kernels-")
    )
