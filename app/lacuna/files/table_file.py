"""Tables to impute: read with their blanks marked, and written back with nothing else changed."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from lacuna.files.formulas import escape
from lacuna.files.grid import Grid, read_grid
from lacuna.files.layout import BLANKS, is_total, is_units
from lacuna.files.numbers import Unit, decimal_mark, parse_numbers, spelled, without_unit
from lacuna.files.source import open_source
from lacuna.files.writing import (
    FORMATS,
    SEPARATORS,
    check_target,
    format_of,
    replacing,
    suffix_of,
    write,
    write_delimited,
)
from lacuna_client.errors import Invalid, TooLarge
from lacuna_client.types.files import ReadOptions

_CELLS = 10**7  # a table is held in memory
_SAMPLE_ROWS = 100


@dataclass(frozen=True)
class Table:
    """`frame` is the data: every column String, blanks null, numbers spelled plainly, names distinct."""

    frame: pl.DataFrame
    notes: list[str]
    _grid: Grid
    _cells: pl.DataFrame  # as they came: the data's rows, then any totals and empty rows
    _units: dict[str, Unit]  # of the numeric columns
    _decimal: str
    _lines: pl.Series
    _path: Path


def read_table(path: Path, options: ReadOptions | None = None) -> Table:
    options = options or ReadOptions()
    with open_source(path, options.encoding) as source:
        grid = read_grid(source, options, lambda row: 0)
        rows = _all_rows(grid)
    for line, fault in rows.select("line", "fault").drop_nulls().head(1).rows():
        raise Invalid(f"{grid.unit.title()} {line} {fault}.")

    first, *below = rows.head(_SAMPLE_ROWS).select(pl.col(grid.cells).fill_null("")).rows()
    if grid.header and is_units(first, below):
        grid.notes.append(f"Took {grid.unit} {rows['line'][0]} for units, and left it as it is.")
        grid.under, rows = [first], rows.slice(1)
    cells = rows.select(grid.cells)
    data = rows if grid.keyed else rows.head(_data_height(cells))
    data = data.with_columns(pl.col(grid.cells).replace(BLANKS, None))
    if len(data) == 1:
        raise Invalid("The table has only one row, so there is nothing to learn from.")
    units: dict[int, Unit] = {}  # of the numeric columns
    for at, cell in enumerate(grid.cells):
        bare, unit = without_unit(data[cell])
        stray = _non_numbers(bare)
        if _is_numeric(bare, stray):
            for line, text in data.filter(stray).select("line", cell).head(1).rows():
                grid.notes.append(
                    f"Column {grid.label(at)} has {stray.sum()} cell(s) that are not numbers, such as "
                    f"{text!r} on {grid.unit} {line}. They are left as they are, and not learned from. "
                    "Empty them to have them filled."
                )
            units[at], data = unit, data.with_columns(bare)
    mark = options.decimal or decimal_mark(grid, [data], list(units))
    data = data.with_columns(_plainly(data[str(at)], mark) for at in units)

    names = dict(zip(grid.cells, _distinct_names(grid), strict=True))
    margins = [
        cell for cell, name in zip(grid.cells, grid.names, strict=True) if not (name or data[cell].count())
    ]
    frame = data.select(
        pl.col(cell).alias(name) for cell, name in names.items() if cell not in margins or not grid.header
    )
    named_units = {names[str(at)]: unit for at, unit in units.items()}
    return Table(frame, grid.notes, grid, cells.rename(names), named_units, mark, data["line"], path)


def check_output(path: Path, table: Table) -> None:
    """Fail now, and not after the imputation, if the table could not be written to `path`."""
    if _separator(path, table) is None and not _copies_workbook(path, table):
        format_of(path)
    check_target(path)


def write_table(path: Path, table: Table, filled: pl.DataFrame) -> None:
    """Write `table` with its blanks taken from `filled`, a frame like `table.frame`."""
    grid, separator = table._grid, _separator(path, table)
    known = table._cells.head(len(filled)).select(pl.col(filled.columns).replace(BLANKS, None))
    fills = filled.select(
        pl.when(cells.is_null()).then(pl.col(cells.name).cast(pl.String)) for cells in known
    )
    # Where the known numbers keep their spelling, the new ones follow it.
    fills = fills.with_columns(
        spelled(name, unit, table._decimal)
        for name, unit in table._units.items()
        if separator or grid.types.get(name) == pl.String
    )
    if separator:
        _write_delimited(path, table, fills, separator)
    elif _copies_workbook(path, table):
        _write_workbook(path, table, fills)
    else:
        # Each cell comes from the first of these that has it. Only typed input keeps its own spellings.
        layers = (known, fills, table._cells) if grid.keyed else (table.frame, known, fills)
        merged = pl.select(pl.coalesce(layer[name] for layer in layers) for name in filled.columns)
        write(path, [pl.DataFrame([_typed(column, grid.types.get(column.name)) for column in merged])])


def _write_workbook(path: Path, table: Table, fills: pl.DataFrame) -> None:
    from lacuna.files.workbook import write_cells  # openpyxl is slow to load

    cells = (
        (line, table._cells.get_column_index(column.name) + 1, text)
        for column in fills
        for line, text in zip(table._lines, column, strict=True)
        if text is not None
    )
    with replacing(path) as file, open_source(table._path, None) as source:
        write_cells(source.seekable(), table._grid.sheet or "", cells, file)


def _write_delimited(path: Path, table: Table, fills: pl.DataFrame, separator: str) -> None:
    grid = table._grid
    padding = len(table._cells) - len(fills)
    cells = table._cells.with_columns(
        fill.extend_constant(None, padding).fill_null(table._cells[fill.name]) for fill in fills
    )
    heading = [row for row in grid.above if not row[0].startswith("sep=")]
    heading += [grid.names, *grid.under] if grid.header or grid.keyed else []
    with replacing(path) as file:
        for part in [*(pl.DataFrame([row], orient="row") for row in heading), cells]:
            # What was text in another format must stay text; delimited cells go back as they came.
            safe = part if grid.separator else part.select(escape(pl.all()).name.keep())
            write_delimited(file, safe, separator)


def _all_rows(grid: Grid) -> pl.DataFrame:
    batches, cells = [], 0
    for batch in grid.batches:
        batches.append(batch.select("line", "fault", *grid.cells))
        cells += len(batch) * len(grid.names)
        if cells > _CELLS:
            raise TooLarge(f"The table has more than {_CELLS:,} cells.")
    if not cells:
        raise Invalid("The table has no rows.")
    return pl.concat(batches)


def _copies_workbook(path: Path, table: Table) -> bool:
    return table._grid.sheet is not None and path.suffix.lower() == ".xlsx"


def _separator(path: Path, table: Table) -> str | None:
    """The table's own, unless the new name asks for another format."""
    suffix = suffix_of(path)
    if suffix == ".xlsx" or (suffix in FORMATS and suffix not in SEPARATORS):
        return None
    if table._grid.separator and (suffix not in SEPARATORS or suffix_of(table._path) in (suffix, "")):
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


def _is_numeric(cells: pl.Series, stray: pl.Series) -> bool:
    """Numbers with a few other cells, or with few other words, such as - or unknown. 2, 3, 4, more is not."""
    numbers, others = cells.filter(~stray).drop_nulls(), cells.filter(stray)
    return len(numbers) > 9 * len(others) or numbers.n_unique() >= 5 * others.n_unique() > 0


def _plainly(cells: pl.Series, mark: str) -> pl.Series:
    """Numbers with a decimal point and no thousands marks. Those already so spelled are left alone."""
    numbers = parse_numbers(cells, mark).set(_non_numbers(cells), None)
    plain = numbers.cast(pl.String).str.strip_suffix(".0").alias(cells.name)
    return cells.zip_with((cells.cast(pl.Float64, strict=False) == numbers).fill_null(False), plain)


def _typed(cells: pl.Series, own: pl.DataType | None) -> pl.Series:
    """A column in the type that it came in, or else in the narrowest that loses nothing: 007 stays text."""
    if isinstance(own, pl.Datetime):
        return (
            cells.str.to_datetime(time_unit=own.time_unit, time_zone=own.time_zone)
            if cells.count()
            else cells
        )
    if own == pl.Date:
        return cells.str.to_date("%Y-%m-%d")
    if own is not None and own != pl.Boolean and not own.is_nested():
        with suppress(pl.exceptions.InvalidOperationError):  # integers that were filled with fractions
            return cells.cast(own)
    if cells.str.contains(r"^\+|^-?0[0-9]|^-?[0-9]{19}").any():
        return cells
    if cells.count() and cells.is_in(["true", "false"]).all():
        return cells == "true"
    for dtype in (pl.Int64, pl.Float64):
        if (numbers := cells.cast(dtype, strict=False)).count() == cells.count():
            return numbers
    return cells


def _distinct_names(grid: Grid) -> list[str]:
    names: list[str] = []
    for at, name in enumerate(grid.names):
        name = name or f"column_{at + 1}"
        while name in names:
            name += "_"
        names.append(name)
    return names
