"""Values inside records, as columns with dotted names: properties.product_id, or items[].item_id."""

import json
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

import polars as pl

from lacuna.files.columns import key
from lacuna.files.grid import Grid
from lacuna.files.json_records import padded, text_columns
from lacuna.files.spool import Spool

EACH = "[]"  # in the name of a column that comes from an order's list of lines

_LISTS = ("items", "products", "lineitems")
_Flat = dict[str, Any]


def containers(grid: Grid) -> list[int]:
    """The columns that may hold objects. Delimited text has them as JSON, under a few usual headers."""
    return [
        at
        for at, name in enumerate(grid.names)
        if grid.types.get(name, pl.String).is_nested() or key(name) in (*_LISTS, "properties")
    ]


def unnest(grid: Grid, opened: list[int], wanted: Callable[[str], bool], by_line: bool) -> None:
    """Add the wanted paths within the `opened` columns to `grid`.

    With `by_line`, a record that lists products becomes a row for each, numbered from 1 in `part`.
    """
    paths: list[str] = []
    wanted = cache(wanted)

    def walk(path: str, value: Any, flat: _Flat, lines: list[_Flat] | None) -> None:
        if isinstance(value, dict):
            for name, inner in value.items():
                if wanted(deeper := f"{path}.{name}"):
                    flat[deeper] = inner
                walk(deeper, inner, flat, lines)
        elif isinstance(value, list) and lines is not None and key(path.rpartition(".")[2]) in _LISTS:
            for line in value:
                lines.append({})
                walk(path + EACH, line, lines[-1], None)

    def spread(batch: pl.DataFrame) -> pl.DataFrame:
        rows: list[tuple[int, int | None, _Flat]] = []
        for row, cells in enumerate(batch.select(map(str, opened)).iter_rows()):
            flat: _Flat = {}
            lines: list[_Flat] = []
            for at, cell in zip(opened, cells, strict=True):
                if cell and cell.lstrip("[ \n").startswith("{"):
                    with suppress(ValueError, RecursionError):  # then it is only text
                        walk(grid.names[at], json.loads(cell), flat, lines if by_line else None)
            rows += [(row, n, flat | line) for n, line in enumerate(lines, 1)] or [(row, None, flat)]
        numbers, parts, records = zip(*rows, strict=True)
        columns = text_columns(records, paths, grid.types, first=len(grid.names))
        return batch[list(numbers)].with_columns(*columns, part=pl.Series(parts, dtype=pl.Int64))

    spooled = Spool(map(spread, grid.batches))  # to the end, since the last record may bring a new path
    grid.names += paths
    grid.batches = padded(spooled, grid.cells)
