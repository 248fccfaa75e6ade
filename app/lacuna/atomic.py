"""Files that are whole or absent, and scratch folders that are swept even if their process is killed."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_PREFIX = ".lacuna-scratch-"


@contextmanager
def replacing(path: Path, *, private: bool = False) -> Iterator[Path]:
    """Where to write a file that takes the place of `path` if the block ends without error."""
    path = path.resolve()  # a link stays a link
    with scratch(path.parent) as folder:
        yield (draft := folder / path.name)
        if private:
            draft.chmod(0o600)
        elif path.exists():
            shutil.copymode(path, draft)
        with _opened(draft) as descriptor:
            os.fsync(descriptor)  # or a power cut could leave an empty file in the old one's place
        draft.replace(path)


@contextmanager
def scratch(parent: Path) -> Iterator[Path]:
    """A private folder that lasts for the block. Its lock, which dies with the process, marks it in use."""
    sweep(parent)
    with tempfile.TemporaryDirectory(prefix=_PREFIX, dir=parent) as name, _opened(Path(name)) as descriptor:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield Path(name)


def sweep(parent: Path) -> None:
    """Remove the scratch folders that killed processes left in `parent`."""
    for folder in parent.glob(f"{_PREFIX}*"):
        with suppress(OSError), _opened(folder) as descriptor:
            if any(folder.iterdir()):  # an empty one may be about to be locked
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                shutil.rmtree(folder)


@contextmanager
def _opened(path: Path) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
