"""What rules know of items, by item number: packed for the snapshot, with live changes laid over it.

The snapshot holds only the values that there are, so a thousand rare attributes cost little. A process
unpacks an attribute when a rule first names it.
"""

from array import array
from collections.abc import Iterable, Iterator
from typing import Any, Protocol

import numpy as np
import orjson
from numpy.typing import NDArray

from lacuna.models.arrays import Numbers
from lacuna.models.artifact import Artifact
from lacuna.models.vocabulary import Strings, Vocabulary
from lacuna.rules.columns import Cells, Column, Doubles
from lacuna.rules.values import value_of

AGE = "age_days"
BUILT_IN = ("item_id", "title", "tags", AGE)  # these hide attributes of the same names
MOST_COLUMNS = 64  # unpacked at once, at 16 bytes an item


class Item(Protocol):
    @property
    def item_id(self) -> str: ...
    @property
    def title(self) -> str: ...
    @property
    def tags(self) -> tuple[str, ...]: ...
    @property
    def attributes(self) -> str: ...  # JSON
    @property
    def first_seen(self) -> float | None: ...  # epoch seconds


class Attributes:
    """It has no lock of its own. Any number of threads may read, or one may write."""

    def __init__(self, packed: Artifact, size: int) -> None:
        """`size` is the length of every column, and so of every mask."""
        self.packed, self.size = packed, size
        self._names, self._texts = Vocabulary(packed.part("names")), Strings(packed.part("texts"))
        self._changed: dict[int, dict[str, Any]] = {}
        self._new_names: set[str] = set()
        self._columns: dict[str, Column] = {}
        self.first_seen: Doubles = packed.arrays["first_seen"]
        self.log: list[int] = []  # the items that have changed, in order
        self.revision = 0  # rises whenever an unpacked column may have changed
        self.generation = 0  # rises whenever all are let go
        self.resize(size)

    @staticmethod
    def pack(items: Iterable[Item | None]) -> Artifact:
        """`items` are in the order of their numbers, with None for a number that has no item."""
        names: dict[str, int] = {}
        owners, rows, numbers, keys = array("i"), array("i"), array("d"), array("Q")
        places, texts, first_seen = array("i"), dict[str, int](), list[float | None]()
        for row, item in enumerate(items):
            first_seen.append(item.first_seen if item else None)
            for name, raw in _fields(item).items():
                owner, value = names.setdefault(name, len(names)), value_of(raw)
                for cell in (value, *value.members):
                    owners.append(owner)
                    rows.append(row)
                    numbers.append(cell.number)
                    keys.append(cell.key)
                    places.append(texts.setdefault(cell.text, len(texts)))
        order = np.argsort(owners, kind="stable")
        cells = {"rows": rows, "numbers": numbers, "keys": keys, "places": places}
        arrays = {name: np.asarray(column)[order] for name, column in cells.items()}
        arrays["starts"] = np.asarray(owners)[order].searchsorted(np.arange(len(names) + 1))
        arrays["first_seen"] = np.array(first_seen, np.float64)
        packed = Artifact(arrays=arrays).nest("names", Vocabulary.of(names).artifact)
        return packed.nest("texts", Strings.of(texts).artifact)

    def resize(self, size: int) -> None:
        if size > len(self.first_seen):
            self.first_seen = np.append(self.first_seen, np.full(size - len(self.first_seen), np.nan))
        self.size = size
        self._forget()

    def put(self, number: int, item: Item | None) -> None:
        """Add or replace an item, or with None remove it."""
        self._changed[number] = fields = _fields(item)
        self._new_names.update(fields)
        self.log.append(number)
        for name, column in self._columns.items():
            if name != AGE:
                column[number] = value_of(fields.get(name))
        if item is None:
            self._date(number, np.nan)
        elif item.first_seen is not None and not self.first_seen[number] <= item.first_seen:
            self._date(number, item.first_seen)
        self.revision += 1

    def backdate(self, numbers: Numbers, timestamps: NDArray[np.float64]) -> None:
        """Take note of events, since an item is as old as its first. NaN is an undated one."""
        earlier = ~(self.first_seen[numbers] <= timestamps) & ~np.isnan(timestamps)
        if earlier.any():
            np.fmin.at(self.first_seen, numbers[earlier], timestamps[earlier])
            if AGE in self._columns:
                for number in np.unique(numbers[earlier]).tolist():
                    self._date(number, self.first_seen[number])
            self.revision += 1

    def __getitem__(self, name: str) -> Column:
        """The column of `age_days` holds the times from which ages are counted."""
        if (column := self._columns.get(name)) is None:
            if len(self._columns) >= MOST_COLUMNS:
                self._forget()
            column = self._columns[name] = self._dates() if name == AGE else self._unpack(name)
        return column

    def __contains__(self, name: str) -> bool:
        """Whether any item has this attribute."""
        if name in BUILT_IN:
            return True
        named = name in self._columns or name in self._new_names or name in self._names
        return named and self[name].count > 0

    def names(self) -> set[str]:
        """Every attribute's name, and perhaps some that the last item to have them has since lost."""
        return {*BUILT_IN, *self._names, *self._new_names}

    def _forget(self) -> None:
        self._columns = {}
        self.revision += 1
        self.generation += 1

    def _date(self, number: int, seconds: float) -> None:
        self.first_seen[number] = seconds
        if AGE in self._columns:
            self._columns[AGE][number] = value_of(float(seconds))
            self.log.append(number)

    def _dates(self) -> Column:
        rows = np.flatnonzero(~np.isnan(self.first_seen)).astype(np.int32)
        cells = Cells(rows, self.first_seen[rows], np.full(len(rows), value_of(0).key, np.uint64))
        return Column(cells, rows[:0], self._texts, self.size)

    def _unpack(self, name: str) -> Column:
        arrays, owner = self.packed.arrays, self._names.number(name)
        own = slice(*arrays["starts"][owner : owner + 2]) if owner >= 0 else slice(0)
        cells = Cells._make(arrays[field][own] for field in Cells._fields)
        column = Column(cells, arrays["places"][own], self._texts, self.size)
        for number, fields in self._changed.items():
            column[number] = value_of(fields.get(name))
        return column


def _fields(item: Item | None) -> dict[str, Any]:
    if item is None:
        return {}
    fields: dict[str, Any] = orjson.loads(item.attributes or "{}")
    if item.attributes.count("{") > 1 or "null" in item.attributes:  # most need no walk
        fields = {name: raw for name, raw in dict(_flattened(fields)).items() if raw is not None}
    for name in BUILT_IN:
        fields.pop(name, None)
    fields["item_id"], fields["tags"] = item.item_id, item.tags
    if item.title:
        fields["title"] = item.title
    return fields


def _flattened(attributes: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """An object's own fields are attributes too, as `size.width`."""
    for name, raw in attributes.items():
        yield prefix + name, raw
        if isinstance(raw, dict):
            yield from _flattened(raw, f"{prefix}{name}.")
