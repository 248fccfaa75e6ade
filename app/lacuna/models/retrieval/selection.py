"""Some of an index's rows, as a mask, a list or a test. Another form is made only if it is asked for."""

from collections.abc import Sequence
from functools import cached_property, reduce
from operator import and_
from typing import Protocol

import numpy as np

from lacuna.models.arrays import Mask, Numbers, distinct


class Marked:
    """Its owner may write to the mask, and must then make another `Marked` of it."""

    def __init__(self, mask: Mask) -> None:
        self.mask, self.size = mask, len(mask)
        self.derived: dict[object, object] = {}  # what an index has worked out for these rows

    @cached_property
    def count(self) -> int:
        return int(np.count_nonzero(self.mask))

    @cached_property
    def numbers(self) -> Numbers:
        return np.flatnonzero(self.mask).astype(np.int32)

    def __getitem__(self, numbers: Numbers) -> Mask:
        return self.mask.take(numbers)


class Listed:
    def __init__(self, numbers: Numbers | list[int], size: int) -> None:
        self.numbers: Numbers = distinct(np.asarray(numbers, np.int32))
        self.count, self.size = len(self.numbers), size

    @cached_property
    def mask(self) -> Mask:
        mask = np.zeros(self.size, bool)
        mask[self.numbers] = True
        return mask

    def __getitem__(self, numbers: Numbers) -> Mask:
        if not self.count:
            return np.zeros(len(numbers), bool)
        found: Mask = self.numbers.take(self.numbers.searchsorted(numbers), mode="clip") == numbers
        return found


class Condition(Protocol):
    @property
    def of_all(self) -> Mask: ...

    def __getitem__(self, numbers: Numbers) -> Mask: ...


class Tested:
    """The rows of `base` that meet some conditions, which cost less for a few rows than for all."""

    def __init__(self, base: Marked, conditions: Sequence[Condition]) -> None:
        self.base, self._conditions, self.size = base, conditions, base.size

    @cached_property
    def marked(self) -> Marked:
        return Marked(reduce(and_, (condition.of_all for condition in self._conditions), self.base.mask))

    def __getitem__(self, numbers: Numbers) -> Mask:
        return reduce(and_, (condition[numbers] for condition in self._conditions), self.base[numbers])


Selection = Marked | Listed | Tested


def settled(selection: Selection) -> Marked | Listed:
    return selection.marked if isinstance(selection, Tested) else selection


def untested(selection: Selection) -> Marked | Listed:
    """It holds all of the selection, and perhaps more."""
    return selection.base if isinstance(selection, Tested) else selection


def both(one: Selection, other: Selection | None) -> Selection:
    """It costs only as much as a list, where either is one."""
    if other is None:
        return one
    if isinstance(other, Listed):
        return Listed(other.numbers[one[other.numbers]], one.size)
    return both(other, one) if isinstance(one, Listed) else Marked(settled(one).mask & settled(other).mask)
