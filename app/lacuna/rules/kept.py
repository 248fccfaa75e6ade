"""Results that are dear to make, kept while they are in use."""

import threading
from collections import OrderedDict
from collections.abc import Hashable
from typing import Generic, TypeVar

MOST_RESULTS = 256
MOST_BYTES = 2**26

Result = TypeVar("Result")


class Kept(Generic[Result]):
    """The least recently used goes first. Any number of threads may use it, and none waits for a result."""

    def __init__(self) -> None:
        self._results: OrderedDict[Hashable, tuple[Result, int]] = OrderedDict()
        self._bytes, self._lock = 0, threading.Lock()

    def get(self, key: Hashable) -> Result | None:
        with self._lock:
            if not (found := self._results.get(key)):
                return None
            self._results.move_to_end(key)
        return found[0]

    def put(self, key: Hashable, result: Result, size: int) -> None:
        with self._lock:
            self._bytes += size - self._results.pop(key, (None, 0))[1]
            self._results[key] = result, size
            while len(self._results) > MOST_RESULTS or self._bytes > MOST_BYTES:
                self._bytes -= self._results.popitem(last=False)[1][1]
