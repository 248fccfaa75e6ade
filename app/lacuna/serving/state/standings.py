"""Items in order of a count that changes. They are sorted now and then, and later risers stand apart."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lacuna.models.arrays import Numbers, distinct
from lacuna.serving.state.lock import SharedLock

MOST_RISEN = 1_000
STEADY_SECONDS = 3_600  # of the traffic's clock, in which decay hardly changes an order
BLOCK = 2**14  # items counted in one hold of the lock

Count = Callable[[Numbers], NDArray[np.floating[Any]]]


class _Order(NamedTuple):
    numbers: Numbers
    shown: int  # how much of the log
    now: float


class Standings:
    def __init__(self, count: Count, risen: Sequence[int], lock: SharedLock) -> None:
        """`risen` is a log of the items whose counts may have risen, to which the state adds."""
        self._count, self._risen, self._lock = count, risen, lock
        self._order: _Order | None = None

    def first(self, depth: int, size: int, now: float) -> tuple[Numbers, Numbers]:
        """The leading `depth` items with all that have risen, and then a few of the best of the rest."""
        order = self._order or self._sort(size, now)
        risen = np.array(self._risen[order.shown :], np.int32)
        return distinct(np.append(order.numbers[:depth], risen)), order.numbers[depth : depth + 8]

    def refresh(self, size: int, now: float, unasked: bool) -> None:
        """Sort again if it is time. `unasked` sorts even standings that no list has read."""
        if order := self._order:
            unasked = len(self._risen) > order.shown + MOST_RISEN or now > order.now + STEADY_SECONDS
        if unasked:
            self._sort(size, now)

    def _sort(self, size: int, now: float) -> _Order:
        shown, counts = len(self._risen), np.empty(size)
        for first in range(0, size, BLOCK):
            with self._lock:
                counts[first : first + BLOCK] = self._count(
                    np.arange(first, min(first + BLOCK, size), dtype=np.int32)
                )
        self._order = order = _Order(np.argsort(-counts).astype(np.int32), shown, now)
        return order
