"""Each field's value from its cells, and what can be wrong with it."""

import csv
import json
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import orjson
import polars as pl

from lacuna.files.dates import NO_TIME, parse_times
from lacuna.files.json_records import as_text
from lacuna.files.numbers import parse_numbers, without_unit
from lacuna_client import limits
from lacuna_client.types.items import check_attributes

NULLS = ["NULL", "\\N"]  # as databases dump a missing value
ABSENT = [*NULLS, "null", "NA", "N/A", "n/a", "None", "NaT", "<NA>"]  # in columns that hold no text
TRUTH = dict.fromkeys(["true", "t", "yes", "y", "1"], True) | dict.fromkeys(
    ["false", "f", "no", "n", "0"], False
)
NUMBERS = ("rating", "weight", "quantity", "value", "unit_price")

_LENGTHS = {
    "kind": limits.KIND_LENGTH,
    "title": limits.TITLE_LENGTH,
    "description": limits.DESCRIPTION_LENGTH,
}
_QUOTED = r"""(?:"([^"\\]*)"|'([^'\\]*)')"""
# As JSON, Python or PostgreSQL writes it.
_TAG_LIST = r"""(?s)^\[\s*(?:["'{].*|[0-9][0-9, ]*)?\]$|^\{[^{}]*\}$"""
_NESTED = "is a list or an object, not text"

Faults = dict[str, pl.Series]
"""For each cause of rejection, the rows that it applies to."""
Parsed = tuple[pl.Series, Faults]


@dataclass(frozen=True)
class Spelling:
    """What the whole file has settled. Columns are given by the names of their cells."""

    decimal: str
    dates: str
    epoch: bool
    exact: bool  # text means itself, as in JSON, Parquet and our own exports
    tag_marks: dict[str, str]
    floated: list[str]  # the ids whose every value is a whole number spelled as 12.0
    nested: list[str]  # those that hold lists or objects


def floated_ids(columns: Iterable[pl.Series]) -> bool:
    return all(cells.str.contains(r"^[0-9]+\.0+$").all() for cells in columns)


def tag_mark(header: str, columns: Iterable[pl.Series]) -> str:
    """A comma, as shops write tags, if some cell has one and none has a |. RecBole puts spaces."""
    mark = " " if header.endswith(":token_seq") else "|"
    for cells in columns:
        joined = cells.filter(~cells.str.contains(_TAG_LIST))
        if joined.str.contains("|", literal=True).any():
            return "|"
        if joined.str.contains(",").any():
            mark = ","
    return mark


def parse(field: str, cells: pl.Series, spelling: Spelling) -> Parsed:
    """One column's values, and the cells that are none."""
    column = cells.name
    if column in spelling.floated:
        cells = cells.str.replace(r"\.0+$", "")
    if not spelling.exact and field not in ("user_id", "item_id", "timestamp", *NUMBERS):
        cells = cells.replace(ABSENT if field.endswith("_id") else NULLS, None)
    if field not in ("title", "description"):  # JSON and Parquet can clear these with "", as HTTP can
        cells = cells.replace("", None)
    match field:
        case "tags":
            return _tags(cells, spelling.tag_marks[column])
        case "attributes":
            return each(cells, _object)
        case "description" if column in spelling.nested:
            return each(cells, _paragraphs)
        case "hidden":
            flags = cells.str.to_lowercase().replace_strict(TRUTH, default=None, return_dtype=pl.Boolean)
            return flags, {"is not true or false": _unread(cells, flags)}
        case "timestamp":
            times = parse_times(cells, spelling.dates, spelling.epoch)
            if (unread := _unread(cells, times)).any():
                unread &= ~cells.str.contains(NO_TIME)
            return times, {"is not a date or an epoch time": unread}
        case _ if field in NUMBERS:
            bare = without_unit(cells)[0] if field in ("quantity", "value", "unit_price") else cells
            numbers = parse_numbers(bare, spelling.decimal)
            return numbers, {"is not a number": _unread(cells, numbers) | numbers.is_nan()}
    faults = {_NESTED: cells.str.contains(r"^[\[{]")} if column in spelling.nested else {}
    if field == "kind":
        cells = cells.str.strip_chars().str.to_lowercase().replace("", None)
    return cells, faults


def combine(field: str, columns: Sequence[pl.Series]) -> pl.Series:
    """The tags of all, the descriptions in turn, and of anything else the first that is given."""
    given = pl.coalesce(columns)
    if field == "tags":
        tags = pl.concat_list(pl.lit(column).fill_null([]) for column in columns)
        given = pl.when(given.is_not_null()).then(tags.list.unique(maintain_order=True))
    elif len(columns) == 1:
        return columns[0]
    elif field == "description":
        given = pl.when(given.is_not_null()).then(pl.concat_str(columns, separator="\n\n", ignore_nulls=True))
    return pl.select(given).to_series()


def check(field: str, values: pl.Series) -> Faults:
    """The limits, which are those of a request."""
    if field == "tags":
        longest = values.list.eval(pl.element().str.len_chars()).list.max()
        return {
            f"has more than {limits.TAGS:,} tags": values.list.len() > limits.TAGS,
            f"has a tag longer than {limits.ID_LENGTH} characters": longest > limits.ID_LENGTH,
            "holds a NUL character": values.list.join("").str.contains("\0", literal=True),
        }
    if field in NUMBERS:
        beyond = {f"is beyond ±{limits.MAGNITUDE:g}": values.abs() > limits.MAGNITUDE}
        return beyond | ({"is negative": values < 0} if field == "weight" else {})
    if length := limits.ID_LENGTH if field.endswith("_id") else _LENGTHS.get(field):
        return {
            f"is longer than {length:,} characters": values.str.len_chars() > length,
            "holds a NUL character": values.str.contains("\0", literal=True),
        }
    return {}


def each(cells: Iterable[Any], convert: Callable[[Any], str]) -> Parsed:
    """Convert cell by cell. A ValueError's message is the cause of rejection."""
    values: list[str | None] = []
    causes: dict[int, str] = {}
    for at, cell in enumerate(cells):
        try:
            values.append(None if cell is None else convert(cell))
        except ValueError as error:
            values.append(None)
            causes[at] = str(error)
    column = pl.Series(values, dtype=pl.String)
    found = column.clear(len(values)).scatter([*causes], [*causes.values()])
    return column, {cause: found == cause for cause in set(causes.values())}


def dump_attributes(attributes: dict[str, Any]) -> str:
    return _dump(check_attributes(attributes))


def _unread(cells: pl.Series, values: pl.Series) -> pl.Series:
    unread = values.is_null() & cells.is_not_null()
    return unread & ~cells.is_in(ABSENT) if unread.any() else unread


def _tags(cells: pl.Series, mark: str) -> Parsed:
    listed = cells.str.contains(_TAG_LIST).fill_null(False)
    tags = cells.str.split(mark).list.eval(pl.element().str.strip_chars())
    faults: Faults = {}
    if listed.any():
        arrays, faults = each(cells.set(~listed, None), _tag_list)
        tags = arrays.str.json_decode(pl.List(pl.String)).zip_with(listed, tags)
    return tags.list.filter(pl.element() != ""), faults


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
    tags = [tag.get("name", tag) if isinstance(tag, dict) else tag for tag in tags]  # as in shops' APIs
    if any(isinstance(tag, dict | list) for tag in tags):
        raise ValueError("is not a list of texts")
    return _dump([as_text(tag) for tag in tags])


def _paragraphs(cell: str) -> str:
    try:
        parts = json.loads(cell) if cell.startswith(("[", "{")) else [cell]
    except (ValueError, RecursionError):
        return cell
    if isinstance(parts, dict) or any(isinstance(part, dict | list) for part in parts):
        raise ValueError(_NESTED)
    return "\n\n".join(filter(None, map(as_text, parts)))


def _object(cell: str) -> str:
    if not isinstance(value := _load(cell), dict):
        raise ValueError("is not a JSON object")
    return dump_attributes(value)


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
