"""Work that a process repeats in the background."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import structlog

from lacuna_client.errors import LacunaError

RETRY_SECONDS = 1.0

log = structlog.get_logger()


@contextmanager
def repeating(chore: Callable[[], object], seconds: float) -> Iterator[None]:
    """Call `chore` in its own thread, every so many seconds. A failure is logged once, and retried."""
    stop = threading.Event()

    def repeat() -> None:
        fault = None
        while not stop.wait(max(seconds, RETRY_SECONDS) if fault else seconds):
            try:
                chore()
            except Exception as error:
                if repr(error) != fault:
                    expected = isinstance(error, LacunaError)
                    log.warning("chore failed", chore=thread.name, error=str(error), exc_info=not expected)
                fault = repr(error)
            else:
                if fault:
                    log.info("chore recovered", chore=thread.name)
                fault = None

    thread = threading.Thread(target=repeat, name=chore.__name__, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join(timeout=5)
