"""Numbers as people write them."""

from collections.abc import Iterable, Sequence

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


def spelled(column: str, unit: Unit, mark: str) -> pl.Expr:
    """A column of plain numbers as the file writes them."""
    number = pl.col(column).str.replace(".", _MARKS[mark][0], literal=True)
    sign = number.str.extract("^(-?)")
    return pl.concat_str(sign, pl.lit(unit[0]), number.str.strip_prefix("-"), pl.lit(unit[1]))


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
    cells = cells.str.strip_chars()
    readings = {
        name: pl.when(cells.str.contains(_spelling(decimal, thousands))).then(
            cells.str.replace_all(rf"[{thousands}\s'’]", "")
            .str.replace_many([decimal, "−"], [".", "-"])
            .cast(pl.Float64, strict=False)
        )
        for name, (decimal, thousands) in _MARKS.items()
    }
    return pl.select(pl.coalesce(readings.pop(mark), *readings.values(), plain)).to_series()
