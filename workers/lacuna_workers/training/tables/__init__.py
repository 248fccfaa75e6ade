"""Filling the blanks of any table."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from lacuna.files.table_file import check_output, read_table, write_table
from lacuna_client.errors import Invalid, TooLarge
from lacuna_client.types.tables import TableColumn, TableOptions, TableReport
from lacuna_workers.training.monitor import Monitor
from lacuna_workers.training.tables.columns import PREDICTING_LEVELS, recognise
from lacuna_workers.training.tables.estimation import Estimator

MAX_ROWS, MAX_COLUMNS, MAX_CELLS = 200_000, 200, 2_000_000


@dataclass(frozen=True)
class Filled:
    table: pl.DataFrame
    report: TableReport


def fill_file(source: Path, target: Path, options: TableOptions, monitor: Monitor) -> TableReport:
    """Write `source` to `target` with its blanks filled."""
    table = read_table(source, options)
    check_output(target, table)
    filled = fill(table.frame, seed=options.seed, monitor=monitor)
    write_table(target, table, filled.table)
    return filled.report.model_copy(update={"notes": table.notes})


def check_size(rows: int, columns: int) -> None:
    if not rows * columns:
        raise Invalid("The table has no rows.")
    if rows > MAX_ROWS or columns > MAX_COLUMNS or rows * columns > MAX_CELLS:
        raise TooLarge(
            f"The table has {rows:,} rows and {columns:,} columns. The limits are {MAX_ROWS:,} rows, "
            f"{MAX_COLUMNS:,} columns and {MAX_CELLS:,} cells."
        )


def fill(table: pl.DataFrame, *, seed: int, monitor: Monitor) -> Filled:
    """Every column is String, a blank is null, and numbers have a decimal point. Only blanks change."""
    check_size(*table.shape)
    kinds, codings = zip(*map(recognise, table), strict=True)
    usable = [coding for coding in codings if coding is not None]
    filled = {cells.name: cells for cells in table}
    if any(coding.cells.has_nulls() for coding in usable):
        blocks = [coding.targets()[:, :PREDICTING_LEVELS].copy() for coding in usable]
        estimator = Estimator(blocks, seed, lambda done: monitor.report("Fitting mixtures", done / 2))
        for column, coding in enumerate(usable):
            monitor.report("Filling columns", (1 + column / len(usable)) / 2)
            if len(blanks := np.flatnonzero(coding.cells.is_null())):
                fills = coding.write(estimator.estimate(column, coding.targets(), blanks))
                filled[coding.cells.name] = coding.cells.clone().scatter(blanks, fills)

    columns = [
        TableColumn(
            name=cells.name,
            kind=kind,
            blanks=cells.null_count(),
            filled=cells.null_count() - filled[cells.name].null_count(),
        )
        for cells, kind in zip(table, kinds, strict=True)
    ]
    empty = [column.name for column in columns if column.kind == "empty"]
    report = TableReport(columns=columns, filled=sum(column.filled for column in columns), empty=empty)
    return Filled(pl.DataFrame(filled), report)
