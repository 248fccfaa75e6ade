"""Some of an index's rows, given as a mask or as a list. The other form is made only if it is asked for."""

from functools import cached_property

import numpy as np

from lacuna.models.arrays import Mask, Numbers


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
        self.numbers: Numbers = np.unique(np.asarray(numbers, np.int32))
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


Selection = Marked | Listed


def both(one: Selection, other: Selection | None) -> Selection:
    """It costs only as much as a list, where either is one."""
    if other is None:
        return one
    if isinstance(other, Listed):
        return Listed(other.numbers[one[other.numbers]], one.size)
    return both(other, one) if isinstance(one, Listed) else Marked(one.mask & other.mask)
