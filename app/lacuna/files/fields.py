"""Each field's value from its cells, and what can be wrong with it."""

import csv
import json
import math
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import orjson
import polars as pl

from lacuna.files.dates import parse_times
from lacuna.files.json_records import as_text
from lacuna.files.numbers import parse_numbers
from lacuna_client import limits

_ABSENT = ["NULL", "null", "\\N", "NA", "N/A", "n/a", "None", "NaT", "<NA>"]  # in columns that hold no text
_ABSENT += ["0000-00-00", "0000-00-00 00:00:00"]  # MySQL's
_TRUTH = dict.fromkeys(["true", "t", "yes", "y", "1"], True) | dict.fromkeys(
    ["false", "f", "no", "n", "0"], False
)
_QUOTED = r"""(?:"([^"\\]*)"|'([^'\\]*)')"""
_TAG_LIST = (
    r"""(?s)^\[\s*(?:["'{].*|[0-9][0-9, ]*)?\]$|^\{[^{}]*\}$"""  # as JSON, Python or PostgreSQL writes it
)

Parsed = tuple[pl.Series, dict[str, pl.Series]]
"""The values, and for each cause of rejection the rows that it applies to."""


@dataclass(frozen=True)
class Spelling:
    """What the whole file has settled."""

    decimal: str
    dates: str
    epoch: bool
    tag_mark: str
    exact: bool  # text means itself, as in JSON, Parquet and our own exports
    floated: list[str]  # the id fields whose every value is a whole number spelled as 12.0


def floated_ids(columns: Iterable[pl.Series]) -> bool:
    return all(cells.str.contains(r"^[0-9]+\.0+$").all() for cells in columns)


def tag_mark(columns: Iterable[pl.Series]) -> str:
    """A comma, as shops write tags, if some cell has one and none has a |."""
    mark = "|"
    for cells in columns:
        joined = cells.filter(~cells.str.contains(_TAG_LIST))
        if joined.str.contains("|", literal=True).any():
            return "|"
        if joined.str.contains(",").any():
            mark = ","
    return mark


def parse(field: str, cells: pl.Series, spelling: Spelling) -> Parsed:
    if field in spelling.floated:
        cells = cells.str.replace(r"\.0+$", "")
    if not spelling.exact and field in ("kind", "title", "description", "tags", "attributes"):
        cells = cells.replace(["NULL", "\\N"], None)  # as databases dump a missing value
    if field not in ("title", "description"):  # JSON and Parquet can clear these with "", as HTTP can
        cells = cells.replace("", None)
    match field:
        case "user_id" | "item_id":
            return cells, {"is empty": cells.is_null()} | _text_faults(cells, limits.ID_LENGTH)
        case "kind":
            kinds = cells.str.normalize("NFKC").str.strip_chars().str.to_lowercase().replace("", None)
            return kinds, _text_faults(kinds, limits.KIND_LENGTH)
        case "title":
            return cells, _text_faults(cells, limits.TITLE_LENGTH)
        case "description":
            return cells, _text_faults(cells, limits.DESCRIPTION_LENGTH)
        case "tags":
            return _tags(cells, spelling.tag_mark)
        case "attributes":
            return _each(cells, _attributes)
        case "hidden":
            flags = cells.str.to_lowercase().replace_strict(_TRUTH, default=None, return_dtype=pl.Boolean)
            return flags, {"is not true or false": _unread(cells, flags)}
        case "timestamp":
            times = parse_times(cells, spelling.dates, spelling.epoch)
            return times, {"is not a date or an epoch time": _unread(cells, times)}
    numbers = parse_numbers(cells, spelling.decimal)
    faults = {
        "is not a number": _unread(cells, numbers) | numbers.is_nan(),
        f"is beyond ±{limits.MAGNITUDE:g}": numbers.abs() > limits.MAGNITUDE,
    }
    return numbers, faults | ({"is negative": numbers < 0} if field == "weight" else {})


def omitted(field: str, spelling: Spelling) -> pl.Expr:
    """A null of the field's type."""
    return pl.lit(None, parse(field, pl.Series([None], dtype=pl.String), spelling)[0].dtype)


def _unread(cells: pl.Series, values: pl.Series) -> pl.Series:
    unread = values.is_null() & cells.is_not_null()
    return unread & ~cells.is_in(_ABSENT) if unread.any() else unread


def _text_faults(text: pl.Series, length: int) -> dict[str, pl.Series]:
    return {
        f"is longer than {length:,} characters": text.str.len_chars() > length,
        "holds a NUL character": text.str.contains("\0", literal=True),
    }


def _tags(cells: pl.Series, mark: str) -> Parsed:
    listed = cells.str.contains(_TAG_LIST).fill_null(False)
    tags = cells.str.split(mark).list.eval(pl.element().str.strip_chars())
    faults: dict[str, pl.Series] = {}
    if listed.any():
        arrays, faults = _each(cells.set(~listed, None), _tag_list)
        tags = arrays.str.json_decode(pl.List(pl.String)).zip_with(listed, tags)
    tags = tags.list.filter(pl.element() != "").list.unique(maintain_order=True)
    longest = tags.list.eval(pl.element().str.len_chars()).list.max()
    return tags, faults | {
        f"has more than {limits.TAGS:,} tags": tags.list.len() > limits.TAGS,
        f"has a tag longer than {limits.ID_LENGTH} characters": longest > limits.ID_LENGTH,
        "holds a NUL character": tags.list.join("").str.contains("\0", literal=True),
    }


def _tag_list(cell: str) -> str:
    if cell.startswith("{"):
        try:
            return _dump(next(csv.reader([cell[1:-1]], escapechar="\\", skipinitialspace=True, strict=True)))
        except csv.Error:
            raise ValueError("is not a list of texts") from None
    try:
        tags = _load(cell)
    except ValueError:
        if not re.fullmatch(rf"\[(?:{_QUOTED}[,\s]*)*\]", cell):
            raise
        tags = [double or single for double, single in re.findall(_QUOTED, cell)]
    if any(isinstance(tag, dict | list) for tag in tags):
        raise ValueError("is not a list of texts")
    return _dump([as_text(tag) for tag in tags])


def _attributes(cell: str) -> str:
    value = _load(cell)
    if not isinstance(value, dict):
        raise ValueError("is not a JSON object")
    _check_nested(value, limits.ATTRIBUTES_DEPTH)
    text = _dump(value)
    if len(text.encode()) > limits.ATTRIBUTES_BYTES:
        raise ValueError(f"is larger than {limits.ATTRIBUTES_BYTES:,} bytes")
    return text


def _check_nested(value: Any, depth: int) -> None:
    if isinstance(value, str) and "\0" in value:
        raise ValueError("holds a NUL character")
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError("holds NaN or Infinity")
    if isinstance(value, dict | list):
        if depth == 0:
            raise ValueError(f"is nested more than {limits.ATTRIBUTES_DEPTH} deep")
        for part in [*value, *value.values()] if isinstance(value, dict) else value:
            _check_nested(part, depth - 1)


def _load(cell: str) -> Any:
    try:
        return json.loads(cell)
    except (ValueError, RecursionError):
        raise ValueError("is not valid JSON") from None


def _dump(value: Any) -> str:
    try:
        return orjson.dumps(value).decode()
    except orjson.JSONEncodeError as error:
        raise ValueError(f"cannot be stored: {error}") from None


def _each(cells: pl.Series, convert: Callable[[str], str]) -> Parsed:
    """Convert cell by cell. A ValueError's message is the cause of rejection."""
    values: list[str | None] = [None] * len(cells)
    causes: list[str | None] = [None] * len(cells)
    for at, cell in enumerate(cells):
        if cell is not None:
            try:
                values[at] = convert(cell)
            except ValueError as error:
                causes[at] = str(error)
    found = pl.Series(causes, dtype=pl.String)
    return pl.Series(values, dtype=pl.String), {cause: found == cause for cause in set(causes) if cause}
