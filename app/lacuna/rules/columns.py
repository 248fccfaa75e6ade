"""One attribute of every item, unpacked into arrays that follow live changes."""

from collections.abc import Iterable
from functools import cached_property
from itertools import chain
from math import isnan, nan
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from lacuna.models.arrays import Numbers
from lacuna.models.vocabulary import Strings
from lacuna.rules.values import KIND, LIST, NULL, TEXT, Value

Doubles = NDArray[np.float64]
Keys = NDArray[np.uint64]


class Cells(NamedTuple):
    """Values in columns, each with the row that holds it. A list is a cell, followed by its members."""

    rows: Numbers
    numbers: Doubles
    keys: Keys

    @classmethod
    def of(cls, cells: list[tuple[int, Value]]) -> "Cells":
        return cls(
            np.array([row for row, _ in cells], np.int32),
            np.array([value.number for _, value in cells], np.float64),
            np.array([value.key for _, value in cells], np.uint64),
        )


class Column:
    def __init__(self, packed: Cells, places: Numbers, texts: Strings, size: int) -> None:
        """`packed` is in the order of its rows, and `places` says where in `texts` each cell's text is."""
        self._packed, self._places, self._texts = packed, places, texts
        firsts = np.flatnonzero(np.diff(packed.rows, prepend=-1))
        rows = packed.rows[firsts]
        self.numbers: Doubles = np.full(size, nan)
        self.keys: Keys = np.zeros(size, np.uint64)
        self.numbers[rows], self.keys[rows] = packed.numbers[firsts], packed.keys[firsts]
        self.count = len(firsts)  # of items that have a value
        self.has_lists = bool((self.keys == LIST).any())
        self.log: list[int] = []  # the items whose value has changed, in order
        self._changed: dict[int, Value] = {}
        self._cells: Cells | None = packed

    def __getitem__(self, number: int) -> Value:
        if number in self._changed:
            return self._changed[number]
        key, size = self.keys.item(number), self.numbers.item(number)
        if key & KIND < LIST:
            return Value(nan if isnan(size) else size, key)
        start, end = self._packed.rows.searchsorted(np.array([number, number + 1], np.int32)).tolist()
        first, *members = map(self._packed_value, range(start, end))
        return first._replace(members=tuple(members)) if members else first

    def __setitem__(self, number: int, value: Value) -> None:
        if value == (old := self[number]):
            return
        self.count += (value.key != NULL) - (old.key != NULL)
        self.has_lists |= value.key == LIST
        self.numbers[number], self.keys[number], self._changed[number] = value.number, value.key, value
        self.log.append(number)
        self._cells = None

    def cells(self, numbers: Numbers | None) -> Cells:
        """Of every item; or of these, and then a cell's row is a position among them."""
        if numbers is not None:
            return Cells.of(self._cells_of(numbers))
        if self._cells is None:
            changed = Cells.of(_spread(self._changed.items()))
            kept = ~np.isin(self._packed.rows, list(self._changed))
            self._cells = Cells._make(
                np.append(self._packed[n][kept], changed[n]) for n in range(len(changed))
            )
        return self._cells

    def matching(self, pattern: str, numbers: Numbers | None) -> Numbers:
        """The rows, as in `cells`, that hold a text in which this regular expression is found."""
        cells = _spread(self._changed.items()) if numbers is None else self._cells_of(numbers)
        found = _matches(
            Cells.of(cells), pl.Series([value.text for _, value in cells], dtype=pl.String), pattern
        )
        if numbers is not None:
            return found
        packed = _matches(self._packed, self._packed_texts, pattern)
        return np.append(packed[~np.isin(packed, list(self._changed))], found)

    @cached_property
    def _packed_texts(self) -> pl.Series:
        return pl.Series([self._texts[place] for place in self._places.tolist()], dtype=pl.String)

    def _packed_value(self, cell: int) -> Value:
        size, text = self._packed.numbers.item(cell), self._texts[self._places.item(cell)]
        return Value(nan if isnan(size) else size, self._packed.keys.item(cell), text)

    def _cells_of(self, numbers: Numbers) -> list[tuple[int, Value]]:
        return _spread(enumerate(map(self.__getitem__, numbers.tolist())))


def _spread(values: Iterable[tuple[int, Value]]) -> list[tuple[int, Value]]:
    return [(row, cell) for row, value in values for cell in chain([value], value.members)]


def _matches(cells: Cells, texts: pl.Series, pattern: str) -> Numbers:
    """Polars' expressions take linear time, whatever the pattern."""
    rows: Numbers = cells.rows[texts.str.contains(pattern).to_numpy() & (cells.keys & KIND == TEXT)]
    return rows
