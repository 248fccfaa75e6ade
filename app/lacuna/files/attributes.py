"""Items' attributes from a file's other columns, each in the type that its cells show."""

import json
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any, Literal, NamedTuple

import polars as pl

from lacuna.files.columns import find, only
from lacuna.files.fields import ABSENT, NULLS, TRUTH
from lacuna.files.grid import Grid
from lacuna.files.numbers import parse_numbers, without_unit
from lacuna.files.remarks import shown
from lacuna_client.errors import Invalid

Type = Literal["text", "number", "true or false", "list", "JSON"]

_BLANKS = [*ABSENT, "NaN", "nan", "#N/A"]
_CODE = r"^(?:0|\+|[0-9]{15})[0-9 ]+$"  # digits that a number would not keep: 007, a phone's, a long barcode
_LIST = r"[^\s|]\|[^\s|]"
_JSON = r'(?s)^(?:\[.*\]|\{\s*".*\})$'


class Attribute(NamedTuple):
    name: str
    at: int  # its column
    type: Type


def choose(grid: Grid, option: str, spare: Sequence[int]) -> dict[str, int]:
    """The column of each attribute. `option` lists headers, `name=Header`, or `all` for the `spare` ones."""
    pairs: list[tuple[str, int]] = []
    for choice in filter(None, map(str.strip, option.split(","))):
        name, _, header = map(str.strip, choice.rpartition("="))
        if choice.lower() == "all":
            pairs += [(name_of(grid, at), at) for at in spare]
        elif found := find(grid.names, header):
            pairs.append((name or name_of(grid, found[0]), only(grid.names, found)))
        else:
            raise Invalid(f"--attributes: there is no column {header!r} among {shown(grid.names)}.")
    places: dict[str, int] = {}
    for name, at in pairs:
        if places.setdefault(name, at) != at:
            both = shown([grid.names[places[name]], grid.names[at]])
            raise Invalid(
                f"--attributes: the columns {both} would both be {name}. Name them, as name=Header."
            )
    return places


def name_of(grid: Grid, at: int) -> str:
    """What a filter can name without quotes: `Variant Price` is variant_price. A JSON key keeps its case."""
    name = re.sub(r"\W+", "_", re.sub(r":(token|float)\w*$", "", grid.names[at])).strip("_")
    return (name if grid.keyed else name.lower()) or f"column_{at + 1}"


def type_of(grid: Grid, at: int, batches: Iterable[pl.DataFrame]) -> Type:
    """A column is of numbers if most of it is: one "ask us" must not turn every price into text."""
    if (own := grid.types.get(grid.names[at])) is not None and (own.is_nested() or own == pl.String):
        return "JSON" if own.is_nested() else "text"
    known = numbers = flags = objects = lists = codes = 0
    for batch in batches:
        cells = batch[str(at)].replace(_BLANKS, None).drop_nulls()
        known += len(cells)
        numbers += _numbers(cells, "point").count()
        flags += len(cells.filter(cells.str.to_lowercase().is_in(["true", "false", "yes", "no"])))
        objects += cells.str.extract(_JSON, 0).count()
        lists += cells.str.extract(_LIST, 0).count()
        codes += cells.str.extract(_CODE, 0).count()
    if 2 * numbers > known:
        return "text" if codes and not (own and own.is_numeric()) else "number"
    if known and flags == known:
        return "true or false"
    return "JSON" if 2 * objects > known else "list" if lists else "text"


def remarks(attributes: Sequence[Attribute]) -> list[str]:
    types = ", ".join(f"{attribute.name} ({attribute.type})" for attribute in attributes)
    return [f"Attributes: {types}."] if attributes else []


def values(batch: pl.DataFrame, attributes: Sequence[Attribute], decimal: str) -> list[dict[str, Any]]:
    """Each row's attributes. An empty cell gives none, and one that is not of its type stays text."""
    columns = [_typed(batch[str(attribute.at)], attribute.type, decimal) for attribute in attributes]
    return [
        {attribute.name: value for attribute, value in zip(attributes, row, strict=True) if value is not None}
        for row in zip(*columns, strict=True)
    ]


def _typed(cells: pl.Series, type_: Type, decimal: str) -> list[Any]:
    cells = cells.replace(["", *(_BLANKS if type_ in ("number", "true or false") else NULLS)], None)
    match type_:
        case "number":
            return [
                cell if number is None else int(number) if number % 1 == 0 and abs(number) < 2**53 else number
                for cell, number in zip(cells, _numbers(cells, decimal), strict=True)
            ]
        case "true or false":
            return [cell and TRUTH[cell.lower()] for cell in cells]
        case "list":
            return [cell and [part.strip() for part in cell.split("|") if part.strip()] for cell in cells]
        case "JSON":
            return [cell and _decoded(cell) for cell in cells]
    return cells.to_list()


def _numbers(cells: pl.Series, decimal: str) -> pl.Series:
    numbers = parse_numbers(without_unit(cells)[0], decimal)
    return numbers.set(~numbers.is_finite().fill_null(False), None)


def _decoded(cell: str) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(cell) if cell.startswith(("[", "{")) else cell
    return cell
