"""Shared, mapped data with one process's changes laid over it."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from lacuna.models.arrays import Floats, Numbers
from lacuna.models.artifact import Artifact
from lacuna.models.retrieval.cells import Cells
from lacuna.models.retrieval.index import Index
from lacuna.models.vocabulary import Strings, Vocabulary

REMEMBERED = 2**15  # lookups in a packed table, each of which costs ten of a dictionary's

Key = TypeVar("Key")
Value = TypeVar("Value")


class _Remembered(dict[Key, Value]):
    """Forgets all when it is full. Unlike `lru_cache`, it touches no other entry on a hit."""

    def __init__(self, look_up: Callable[[Key], Value], size: int) -> None:
        self._look_up, self._size = look_up, size

    def __missing__(self, key: Key) -> Value:
        if len(self) >= self._size:
            self.clear()
        value = self[key] = self._look_up(key)
        return value


class Texts:
    """Strings by number, which may be replaced or added to."""

    def __init__(self, packed: Strings, remembered: int = REMEMBERED) -> None:
        self._packed = packed
        self._packed_texts = _Remembered(packed.__getitem__, remembered)
        self.packed_count = len(packed)
        self._changed: dict[int, str] = {}

    def __getitem__(self, number: int) -> str:
        if number in self._changed:
            return self._changed[number]
        return self._packed_texts[number] if number < self.packed_count else ""

    def __setitem__(self, number: int, text: str) -> None:
        self._changed[number] = text


class Ids(Texts):
    """A vocabulary that grows. A number never goes to another id, though an id may get another number."""

    def __init__(self, packed: Vocabulary) -> None:
        super().__init__(packed)
        self._packed_number = _Remembered(packed.number, REMEMBERED).__getitem__
        self._added: dict[str, int] = {}

    def __len__(self) -> int:
        return self.packed_count + len(self._changed)

    def __iter__(self) -> Iterator[str]:
        return chain(self._packed, self._changed.values())

    def number(self, id_: str) -> int:
        """The id's number, or -1 if it is unknown."""
        return self._added[id_] if id_ in self._added else self._packed_number(id_)

    def numbers(self, ids: Iterable[str]) -> Numbers:
        return np.fromiter(map(self.number if self._added else self._packed_number, ids), np.int32)

    def add(self, id_: str) -> int:
        number = self._added[id_] = len(self)
        self[number] = id_
        return number


def with_room(columns: Artifact, rows: int) -> Artifact:
    """Every array padded to `rows` and some to spare, so that new rows are written in place."""
    return padded(columns, (rows + rows // 32 + 96) // 32 * 32)  # whole cache lines of codes


def padded(columns: Artifact, capacity: int) -> Artifact:
    """Every array lengthened with zeros."""

    def pad(name: str, array: NDArray[Any]) -> NDArray[Any]:
        axis = _row_axis(name)
        longer = np.zeros((*array.shape[:axis], capacity, *array.shape[axis + 1 :]), array.dtype)
        longer.swapaxes(0, axis)[: array.shape[axis]] = array.swapaxes(0, axis)
        return longer

    return Artifact(columns.manifest, {name: pad(name, array) for name, array in columns.arrays.items()})


def _row_axis(name: str) -> int:
    return 1 if name.endswith("codes") else 0


_COLUMNS = "rows", "codes", "steps", "errors", "norms"


def pack_index(index: Index) -> Artifact:
    return Artifact(arrays={name: getattr(index, name) for name in _COLUMNS})


def unpack_index(packed: Artifact, ties: NDArray[np.uint64], cells: Cells | None) -> Index:
    rows, codes, steps, errors, norms = map(packed.arrays.__getitem__, _COLUMNS)
    return Index(rows, ties, codes, steps, errors, norms, cells)


def put_rows(index: Index, numbers: Numbers, rows: Floats) -> None:
    changed = Index.of(rows)
    for name in _COLUMNS:
        into, new = (getattr(of, name).swapaxes(0, _row_axis(name)) for of in (index, changed))
        into[numbers] = new
    if index.cells:
        index.cells.loosen(numbers)
