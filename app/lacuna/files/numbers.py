"""Numbers as people write them."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import polars as pl

from lacuna.files.conventions import Question
from lacuna.files.grid import Grid


def _spelling(decimal: str, thousands: str) -> str:
    grouped = rf"[1-9][0-9]{{0,2}}(?:[{thousands}\s'’][0-9]{{3}})+"
    return rf"^[-+−]?(?:{grouped}|[0-9]*)(?:[{decimal}][0-9]*)?(?:[eE][-+]?[0-9]+)?$"


_MARKS = {"point": (".", ","), "comma": (",", ".")}
_DECIMAL = Question(
    "decimal",
    "whether its mark sets off decimals or thousands",
    unclear=r"^[-+−]?[1-9][0-9]{0,2}[.,][0-9]{3}$",
    proofs={
        "point": r"^[-+−0-9,\s'’]*\.[0-9]+(?:[eE][-+]?[0-9]+)?$|^[-+−0-9]+(?:,[0-9]{3}){2,}$",
        "comma": r"^[-+−0-9.\s'’]*,[0-9]+(?:[eE][-+]?[0-9]+)?$|^[-+−0-9]+(?:\.[0-9]{3}){2,}$",
    },
)
_FULL_WIDTH = dict(zip("０１２３４５６７８９．，－", "0123456789.,-", strict=True))
_WITH_UNIT = r"^-?(?<before>\p{Sc}\s?)?-?[0-9](?:[0-9.,\s'’]*[0-9])?(?<after>\s?[\p{Sc}%])?$"

Unit = tuple[str, str]
"""What a spreadsheet shows before and after each number of a column, such as $ or %."""


class Style(NamedTuple):
    """How a column writes its numbers."""

    before: str = ""
    after: str = ""
    decimal: str = "."
    thousands: str = ""


def without_unit(cells: pl.Series) -> tuple[pl.Series, Unit]:
    """A table's column less its unit, if it has just one, and with accountants' (5) and 5- as -5."""
    if cells.cast(pl.Float64, strict=False).count() == cells.count():
        return cells, ("", "")
    cells = cells.str.replace_many(_FULL_WIDTH).str.replace(r"^\((.+)\)$|^(.*[0-9])-$", "-${1}${2}")
    found = cells.str.extract_groups(_WITH_UNIT).struct.unnest().fill_null("")
    units = found.filter(pl.concat_str(pl.all()) != "").unique()
    if len(units) != 1:
        return cells, ("", "")
    return cells.str.replace(r"\s?[\p{Sc}%]\s?", ""), units.row(0)


def style_of(cells: pl.Series, mark: str) -> Style:
    bare, (before, after) = without_unit(cells)
    decimal, thousands = _MARKS[mark]
    marks = bare.str.extract(
        rf"^[-+−]?[1-9][0-9]{{0,2}}([{thousands}\s'’])[0-9]{{3}}(?:[^0-9]|$)"
    ).drop_nulls()
    return Style(before, after, decimal, marks[0] if len(marks) else "")


def spelled(number: str, style: Style) -> str:
    """A plain number as its column writes them."""
    whole, point, rest = number.removeprefix("-").partition(".")
    whole = re.sub(r"(?<=[0-9])(?=(?:[0-9]{3})+$)", style.thousands, whole)
    return (
        f"{'-' * number.startswith('-')}{style.before}{whole}{style.decimal * bool(point)}{rest}{style.after}"
    )


def decimal_mark(grid: Grid, batches: Iterable[pl.DataFrame], columns: Sequence[int]) -> str:
    """`point` or `comma`."""
    bare = (batch.with_columns(without_unit(batch[str(at)])[0] for at in set(columns)) for batch in batches)
    # Only in files separated by semicolons is 1.234, with nothing else to go by, often a thousand and more.
    return _DECIMAL.settle(grid, bare, columns, hint=None if grid.separator == ";" else ".")


def parse_numbers(cells: pl.Series, mark: str) -> pl.Series:
    """Floats; null where a cell is no number. `mark` decides the cells that read in two ways."""
    plain = cells.cast(pl.Float64, strict=False)
    if mark == "point" and plain.null_count() == cells.null_count():
        return plain
    return plainly(cells, mark).cast(pl.Float64, strict=False)


def plainly(cells: pl.Series, mark: str) -> pl.Series:
    """Numbers with a decimal point, all their digits, and no thousands marks. Other cells are kept."""
    bare = cells.str.strip_chars()
    readings = {
        name: pl.when(bare.str.contains(_spelling(decimal, thousands))).then(
            bare.str.replace_all(rf"[{thousands}\s'’]", "").str.replace_many([decimal, "−"], [".", "-"])
        )
        for name, (decimal, thousands) in _MARKS.items()
    }
    return pl.select(pl.coalesce(readings.pop(mark), *readings.values(), bare).alias(cells.name)).to_series()
