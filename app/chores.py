"""Work that a process repeats in the background."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import structlog

from app.errors import LacunaError

RETRY_SECONDS = 1.0

log = structlog.get_logger()


@contextmanager
def repeating(chore: Callable[[], object], seconds: float) -> Iterator[None]:
    """Call `chore` in its own thread, every so many seconds. A failure is logged, and is never the end."""
    stop = threading.Event()

    def repeat() -> None:
        while not stop.wait(seconds):
            try:
                chore()
            except Exception as error:
                expected = isinstance(error, LacunaError)
                log.warning("chore failed", chore=thread.name, error=str(error), exc_info=not expected)
                stop.wait(RETRY_SECONDS)

    thread = threading.Thread(target=repeat, name=chore.__name__, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join(timeout=5)
