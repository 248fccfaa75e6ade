"""Tables to impute: read with their blanks marked, and written back with nothing else changed."""

import re
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from app.errors import Invalid
from app.files.formulas import escape
from app.files.grid import Grid, read_grid
from app.files.layout import BLANKS, is_total
from app.files.numbers import decimal_mark, parse_numbers
from app.files.options import ReadOptions
from app.files.source import open_source
from app.files.writing import FORMATS, SEPARATORS, replacing, suffix_of, write, write_delimited


@dataclass(frozen=True)
class Table:
    """`frame` is the data: every column String, blanks null, numbers spelled plainly, names distinct."""

    frame: pl.DataFrame
    notes: list[str]
    _grid: Grid
    _cells: pl.DataFrame  # as they came: the data's rows, then any totals and empty rows
    _decimal_commas: list[str]  # the columns that have them
    _suffix: str


def read_table(path: Path, options: ReadOptions | None = None) -> Table:
    options = options or ReadOptions()
    with open_source(path, options.encoding) as source:
        grid = read_grid(source, options, lambda row: 0)
        rows = pl.concat(
            [batch.select("line", "fault", *grid.cells) for batch in grid.batches] or [pl.DataFrame()]
        )
    if rows.is_empty():
        raise Invalid("The table has no rows.")
    for line, fault in rows.select("line", "fault").drop_nulls().head(1).rows():
        raise Invalid(f"{grid.unit.title()} {line} {fault}")

    cells = rows.select(grid.cells)
    data = rows.head(rows.height if grid.keyed else _data_height(cells))
    data = data.with_columns(pl.col(grid.cells).replace(BLANKS, None))
    numeric = [at for at, cell in enumerate(grid.cells) if not _non_numbers(data[cell]).any()]
    mark = options.decimal or decimal_mark(grid, [data], numeric)
    notes = grid.notes + [note for at in range(cells.width) for note in _stray_text(grid, data, at)]
    plain = data.with_columns(_plainly(data[str(at)], mark) for at in numeric).select(grid.cells)
    names = _names(grid)
    commas = [names[at] for at in numeric if mark == "comma"]
    renaming = dict(zip(grid.cells, names, strict=True))
    return Table(plain.rename(renaming), notes, grid, cells.rename(renaming), commas, suffix_of(path))


def check_output(path: Path, table: Table) -> None:
    """Fail now, and not after the imputation, if the table could not be written to `path`."""
    if _separator(path, table) is None and suffix_of(path) not in FORMATS:
        raise Invalid(f"The name {path.name!r} must end in one of {', '.join(FORMATS)}.")
    if not path.parent.is_dir():
        raise Invalid(f"The folder {path.parent} does not exist.")


def write_table(path: Path, table: Table, filled: pl.DataFrame) -> None:
    """Write `table` with its blanks taken from `filled`, a frame like `table.frame`."""
    check_output(path, table)
    grid, separator = table._grid, _separator(path, table)
    fills = filled.select(pl.when(column.is_null()).then(pl.col(column.name)) for column in table.frame)
    fills = fills.cast(pl.String)
    if separator is None:
        write(path, [pl.DataFrame([_typed(known.fill_null(fills[known.name])) for known in table.frame])])
        return
    fills = fills.with_columns(pl.col(table._decimal_commas).str.replace(".", ",", literal=True))
    cells = pl.DataFrame(
        fills[known.name].extend_constant(None, len(known) - fills.height).fill_null(known)
        for known in table._cells
    )
    heading = [*grid.above, grid.names] if grid.header or grid.keyed else []
    parts = [pl.DataFrame([row], orient="row") for row in heading if not re.match("sep=", row[0])] + [cells]
    with replacing(path) as file:
        for part in parts:
            # What was text in another format must stay text; delimited cells go back as they came.
            safe = part if grid.separator else part.select(escape(pl.all()).name.keep())
            write_delimited(file, safe, separator)


def _separator(path: Path, table: Table) -> str | None:
    """The table's own, unless the new name asks for another format."""
    suffix = suffix_of(path)
    if suffix == ".xlsx" or (suffix in FORMATS and suffix not in SEPARATORS):
        return None
    if table._grid.separator and (suffix not in SEPARATORS or table._suffix in (suffix, "")):
        return table._grid.separator
    return SEPARATORS.get(suffix)


def _data_height(cells: pl.DataFrame) -> int:
    """The number of rows above any closing totals and empty rows."""
    filled = cells.select(pl.any_horizontal(pl.all().is_not_null())).to_series().arg_true()
    if len(filled) and is_total(cells.row(filled[-1])):
        filled = filled.head(-1)
    if filled.is_empty():
        raise Invalid("The table has no values.")
    return int(filled[-1]) + 1


def _non_numbers(cells: pl.Series) -> pl.Series:
    return cells.is_not_null() & ~parse_numbers(cells, "point").is_finite().fill_null(False)


def _stray_text(grid: Grid, data: pl.DataFrame, at: int) -> list[str]:
    cells = data[str(at)]
    stray = _non_numbers(cells).arg_true()
    if not 0 < 10 * len(stray) < cells.count():
        return []
    place = f"{grid.unit} {data['line'][stray[0]]}"
    return [
        f"Column {grid.label(at)} is taken as text, since {cells[stray[0]]!r} on {place} is not a number."
    ]


def _plainly(cells: pl.Series, mark: str) -> pl.Series:
    """Numbers with a decimal point and no thousands marks. Those already so spelled are left alone."""
    numbers = parse_numbers(cells, mark)
    spelled = numbers.cast(pl.String).str.strip_suffix(".0")
    return cells.zip_with(cells.cast(pl.Float64, strict=False).eq_missing(numbers), spelled)


def _typed(cells: pl.Series) -> pl.Series:
    """A column as numbers or booleans, if it loses nothing by that: 007 stays text."""
    if cells.is_in(["true", "false"]).all() and cells.count():
        return cells == "true"
    if cells.str.contains(r"^\+|^-?0[0-9]|^-?[0-9]{16}").any() or _non_numbers(cells).any():
        return cells
    return cells.cast(pl.Int64 if cells.str.contains("^-?[0-9]+$").all() else pl.Float64, strict=False)


def _names(grid: Grid) -> list[str]:
    names: list[str] = []
    for at, name in enumerate(grid.names):
        name = name or f"column_{at + 1}"
        while name in names:
            name += "_"
        names.append(name)
    return names
