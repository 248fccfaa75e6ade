"""How often `explore` has shown each item, summed over all processes, and its likes before that began."""

import threading
from collections.abc import Mapping
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from lacuna.models.arrays import Floats
from lacuna.serving.state.catalogue import Items

Trial = tuple[int, float]  # showings, and likes before them


class Columns(NamedTuple):
    shown: Floats
    likes_before: Floats


class Trials:
    """A showing counts once it has been stored and loaded, so a page that is asked for twice is the same."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._new: dict[str, Trial] = {}
        self.load({})

    def load(self, stored: Mapping[str, Trial]) -> None:
        self._held = stored, WeakKeyDictionary[Items, Columns]()

    def columns(self, items: Items) -> Columns:
        """By item number. Hold the state's lock."""
        stored, made = self._held
        if items not in made or len(made[items].shown) != len(items.ties):
            numbers, columns = items.ids.numbers(stored), np.zeros((2, len(items.ties)), np.float32)
            columns[:, numbers[numbers >= 0]] = np.reshape([*stored.values()], (-1, 2))[numbers >= 0].T
            made[items] = Columns(*columns)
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
