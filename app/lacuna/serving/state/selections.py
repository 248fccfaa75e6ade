"""What a list's tags and rules come to over the catalogue. It is kept, and patched where items change."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import is_
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from lacuna.models.arrays import Floats, Mask, Numbers
from lacuna.models.retrieval.offsets import Boost
from lacuna.models.retrieval.selection import Marked
from lacuna.rules.evaluator import Deferred
from lacuna.rules.kept import Kept
from lacuna.serving.state.catalogue import Items
from lacuna.serving.state.tags import TagFilter

T = TypeVar("T")


@dataclass(slots=True)
class _Entry:
    value: Any
    shown: int  # how much of the log of changed items
    parts: Sequence[NDArray[Any]]  # held, so that their ids stay theirs


class Selections:
    """The parts are arrays by item number that their owners patch in place, so each is known by its id."""

    def __init__(self, items: Items) -> None:
        self._items, self._kept, self._patching = items, Kept[_Entry](), threading.Lock()

    def tagged(self, wanted: TagFilter) -> Mask:
        tags, visible = self._items.tags, self._items.visible

        def patch(mask: Mask, changed: Numbers) -> Mask:
            tags.patch(mask, wanted, changed.tolist())
            return mask

        return self._current(wanted, [visible], lambda: tags.mask(wanted, len(visible)), patch)

    def eligible(self, masks: Sequence[Mask]) -> Marked:
        """The visible items for which every mask holds."""
        parts = [self._items.visible, *masks]

        def patch(old: Marked, changed: Numbers) -> Marked:
            now = np.logical_and.reduce([part[changed] for part in parts])
            if (now == old.mask[changed]).all():
                return old
            old.mask[changed] = now
            return Marked(old.mask)

        return self._current(
            Marked, parts, lambda: Marked(reduce(np.logical_and, masks, parts[0].copy())), patch
        )

    def boost(self, boosts: Sequence[Floats | Deferred]) -> Boost:
        """The sum of several boosts' log-odds."""
        parts = [boost.of_all if isinstance(boost, Deferred) else boost for boost in boosts]

        def make() -> Boost:
            total = reduce(np.add, parts[1:], parts[0].copy())
            return Boost(total, float(total.min()), float(total.max()))

        def patch(old: Boost, changed: Numbers) -> Boost:
            old.log_odds[changed] = now = np.add.reduce([part[changed] for part in parts])
            return Boost(old.log_odds, min(old.least, float(now.min())), max(old.most, float(now.max())))

        return self._current(Boost, parts, make, patch) if all(map(is_, parts, boosts)) else make()

    def _current(
        self,
        kind: object,
        parts: Sequence[NDArray[Any]],
        make: Callable[[], T],
        patch: Callable[[T, Numbers], T],
    ) -> T:
        key, log = (kind, *map(id, parts)), self._items.rules.attributes.log
        entry = self._kept.get(key)
        if not entry:
            entry = _Entry(make(), len(log), parts)
            self._kept.put(key, entry, len(parts) * parts[0].nbytes)
        if entry.shown < len(log):
            with self._patching:
                if changed := log[entry.shown :]:
                    entry.value, entry.shown = patch(entry.value, np.array(changed, np.int32)), len(log)
        value: T = entry.value
        return value
