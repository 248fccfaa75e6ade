"""A table's records, its numbers and its blanks."""

from dataclasses import dataclass
from pathlib import Path

import polars as pl

from lacuna.files.grid import Grid, read_grid
from lacuna.files.layout import BLANKS, is_units
from lacuna.files.numbers import Style, decimal_mark, parse_numbers, plainly, style_of, without_unit
from lacuna.files.source import open_source
from lacuna_client.errors import Invalid, TooLarge
from lacuna_client.types.tables import TableOptions

_CELLS = 10**7  # a table is held in memory
_SAMPLE_ROWS = 100
_SUBTOTAL = r"(?i)^(?:grand |sub[- ]?)totals?:?$"
_TOTAL = r"(?i)^(?:(?:.+ )?totals?|totals? (?:for|of) .+|sum|average):?$"
_MOST_TOTALS = 0.2  # of the rows. With more, the word is a label like any other


@dataclass(frozen=True)
class Table:
    """`frame` has the records: every column String, numbers spelled plainly, names distinct.

    A cell with no usable value is null there. It is true in `blanks` unless it has to stay as it is.
    """

    frame: pl.DataFrame
    blanks: pl.DataFrame
    lines: pl.Series  # of the records
    rows: pl.DataFrame  # `line` and the cells as they came, of totals and empty rows too
    places: dict[str, int]  # of the frame's columns among those cells
    styles: dict[str, Style]  # of the numeric columns
    grid: Grid
    path: Path
    encoding: str
    packed: bool


def read_table(path: Path, options: TableOptions | None = None) -> Table:
    options = options or TableOptions()
    with open_source(path, options.encoding) as source:
        grid = read_grid(source, options, lambda row: 0)
        rows = _all_rows(grid)
        fixed: dict[int, list[int]] = {}
        if grid.sheet is not None:
            from lacuna.files.tables.sheets import fixed_cells  # openpyxl is slow to load

            fixed = fixed_cells(source.seekable(), grid.sheet, len(grid.names), rows["line"][-1])

    data = _records(grid, rows)
    words = BLANKS if options.blanks is None else ["", *map(str.strip, options.blanks.split(","))]
    known = data.with_columns(pl.col(grid.cells).replace(list(set(words)), None))
    numeric = [at for at, cell in enumerate(grid.cells) if _is_numeric(without_unit(known[cell])[0])]
    if options.blanks is None:
        known = known.with_columns(_with_na_labels(grid, data, known, numeric))
    mark = options.decimal or decimal_mark(grid, [known], numeric)
    values = known.with_columns(_numbers(grid, known, at, mark) for at in numeric)

    places = {
        name: at
        for at, name in enumerate(distinct([name or f"column_{n}" for n, name in enumerate(grid.names, 1)]))
        if grid.names[at] or known[str(at)].count() or not grid.header  # no empty margin
    }
    return Table(
        frame=values.select(pl.col(str(at)).alias(name) for name, at in places.items()),
        blanks=known.select(
            (pl.col(str(at)).is_null() & ~pl.col("line").is_in(fixed.get(at, []))).alias(name)
            for name, at in places.items()
        ),
        lines=data["line"],
        rows=rows,
        places=places,
        styles={name: style_of(known[str(at)], mark) for name, at in places.items() if at in numeric},
        grid=grid,
        path=path,
        encoding=source.encoding,
        packed=source.packed,
    )


def distinct(names: list[str]) -> list[str]:
    found: list[str] = []
    for name in names:
        while name in found:
            name += "_"
        found.append(name)
    return found


def _all_rows(grid: Grid) -> pl.DataFrame:
    batches, cells = [], 0
    for batch in grid.batches:
        for line, fault in batch.select("line", "fault").drop_nulls().head(1).rows():
            raise Invalid(f"{grid.unit.title()} {line} {fault}.")
        batches.append(batch.select(pl.col("line").cast(pl.Int64), *grid.cells))
        cells += len(batch) * len(grid.names)
        if cells > _CELLS:
            raise TooLarge(f"The table has more than {_CELLS:,} cells.")
    if not cells:
        raise Invalid("The table has no rows.")
    return pl.concat(batches)


def _records(grid: Grid, rows: pl.DataFrame) -> pl.DataFrame:
    """Without empty rows, totals, a row of units, or the header again."""
    cells = pl.col(grid.cells)
    if (rows := rows.filter(pl.any_horizontal(cells.is_not_null()))).is_empty():
        raise Invalid("The table has no values.")
    if not grid.keyed:
        first, *below = rows.head(_SAMPLE_ROWS).select(cells.fill_null("")).rows()
        if grid.header and is_units(first, below):
            grid.notes.append(f"Took {grid.unit} {rows['line'][0]} for units, and left it as it is.")
            rows = rows.slice(1)
        again = pl.all_horizontal(
            pl.col(str(at)).eq_missing(name or None) for at, name in enumerate(grid.names)
        )
        named = pl.any_horizontal(cells.str.contains(_TOTAL)).fill_null(False)
        rare = (named.mean() <= _MOST_TOTALS) | (named.sum() == 1)
        total = pl.any_horizontal(cells.str.contains(_SUBTOTAL)).fill_null(False) | (named & rare)
        if len(totals := rows.filter(total)):
            grid.notes.append(
                f"Took {len(totals):,} row(s) for totals, such as {grid.unit} {totals['line'][0]}, "
                "and left them as they are."
            )
        rows = rows.filter(~total & ~again)
    if len(rows) < 2:
        raise Invalid("The table has only one row, so there is nothing to learn from.")
    return rows


def _with_na_labels(
    grid: Grid, data: pl.DataFrame, known: pl.DataFrame, numeric: list[int]
) -> list[pl.Series]:
    """NA is also North America and Namibia. Among labels it is a blank only if it is one among numbers."""
    holding = [at for at, cell in enumerate(grid.cells) if (data[cell] == "NA").any() and known[cell].count()]
    if not holding or set(holding) & set(numeric):
        return []
    names = ", ".join(map(grid.label, holding))
    grid.notes.append(f"Kept NA as a label in {names}. If it means a blank, set --blanks NA.")
    return [known[str(at)].set(data[str(at)] == "NA", "NA") for at in holding]


def _non_numbers(cells: pl.Series) -> pl.Series:
    return cells.is_not_null() & ~parse_numbers(cells, "point").is_finite().fill_null(False)


def _is_numeric(cells: pl.Series) -> bool:
    """Numbers with a few other cells, or with few other words, such as - or unknown. 2, 3, 4, more is not."""
    stray = _non_numbers(cells)
    numbers, others = cells.filter(~stray).drop_nulls(), cells.filter(stray)
    return len(numbers) > 9 * len(others) or numbers.n_unique() >= 5 * others.n_unique() > 0


def _numbers(grid: Grid, known: pl.DataFrame, at: int, mark: str) -> pl.Series:
    stray = _non_numbers(bare := without_unit(known[str(at)])[0])
    for line, text in known.filter(stray).select("line", str(at)).head(1).rows():
        grid.notes.append(
            f"Column {grid.label(at)} has {stray.sum()} cell(s) that are not numbers, such as {text!r} on "
            f"{grid.unit} {line}. They are left as they are. To have them filled, name them with --blanks."
        )
    return plainly(bare, mark).set(stray, None)
