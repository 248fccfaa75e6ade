"""The lock on a state. Readers share it, so no request waits for another."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

QUICK_SECONDS = 0.002  # of a reader, for which a writer keeps others waiting
PATIENCE = 8  # the slow readers that a writer lets others pass, before it goes next whatever they cost


class SharedLock:
    """`with lock` reads and `with lock.alone()` writes. A reader may read again, but may not write.

    The usual reader-writer lock would stop the event loop whenever a write waited for a slow request.
    """

    def __init__(self) -> None:
        self._gate, self._left = threading.RLock(), threading.Condition()
        self._readers: dict[int, list[None]] = {}  # each thread's holds
        self._writers: list[None] = []  # those that wait

    def __enter__(self) -> None:
        if holds := self._readers.get(thread := threading.get_ident()):
            holds.append(None)
        else:
            with self._gate:
                self._readers[thread] = [None]

    def __exit__(self, *_: object) -> None:
        (holds := self._readers[thread := threading.get_ident()]).pop()
        if not holds:
            del self._readers[thread]
            if self._writers:
                with self._left:
                    self._left.notify_all()

    @contextmanager
    def alone(self) -> Iterator[None]:
        for wait in [*[QUICK_SECONDS] * PATIENCE, None]:
            with self._gate:
                slow = list(self._readers.values())
                if not slow or self._outwait(slow, wait):
                    yield
                    return
            self._outwait(slow, None)

    def _outwait(self, readers: list[list[None]], seconds: float | None) -> bool:
        with self._left:
            self._writers.append(None)
            done = self._left.wait_for(lambda: not any(readers), seconds)
            self._writers.pop()
        return done
