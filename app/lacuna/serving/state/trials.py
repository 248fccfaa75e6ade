"""How often `explore` has shown each item, summed over all processes, and its likes before that began."""

import threading
from collections.abc import Mapping
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from lacuna.models.arrays import Floats, Numbers
from lacuna.serving.state.catalogue import Items

Trial = tuple[int, float]  # showings, and likes before them


class Tried(NamedTuple):
    numbers: Numbers  # rising
    shown: Floats
    likes_before: Floats

    def of(self, numbers: Numbers) -> tuple[Floats, Floats]:
        """These items' showings and likes before, and zeros for one that has not been tried."""
        found = np.zeros((2, len(numbers)), np.float32)
        if len(self.numbers):
            at = self.numbers.searchsorted(numbers).clip(max=len(self.numbers) - 1)
            found = np.where(self.numbers[at] == numbers, [self.shown[at], self.likes_before[at]], found)
        return found[0], found[1]


class Trials:
    """A showing counts once it has been stored and loaded, so a page that is asked for twice is the same."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._new: dict[str, Trial] = {}
        self.load({})

    def load(self, stored: Mapping[str, Trial]) -> None:
        self._held = stored, WeakKeyDictionary[Items, Tried]()

    def tried(self, items: Items) -> Tried:
        """Hold the state's lock."""
        stored, made = self._held
        if items not in made:
            numbers = items.ids.numbers(stored)
            columns = np.array([*stored.values()], np.float32).reshape(-1, 2)
            order = numbers.argsort()[np.count_nonzero(numbers < 0) :]
            made[items] = Tried(numbers[order], *columns[order].T)
        return made[items]

    def note(self, item_id: str, likes: float) -> None:
        with self._lock:
            shown, likes = self._new.get(item_id, (0, likes))
            self._new[item_id] = shown + 1, likes

    def take(self) -> dict[str, Trial]:
        """The showings since the last call."""
        with self._lock:
            new, self._new = self._new, {}
        return new


class _Uncounted(Trials):
    def note(self, item_id: str, likes: float) -> None:
        pass


NO_TRIALS = _Uncounted()  # for a preview
