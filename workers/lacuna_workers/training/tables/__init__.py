"""Filling the blanks of any table."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from pydantic import BaseModel

from lacuna_client.errors import Invalid, TooLarge
from lacuna_workers.training.monitor import Monitor
from lacuna_workers.training.tables.columns import PREDICTING_LEVELS, Kind, recognise
from lacuna_workers.training.tables.estimation import Estimator

MAX_ROWS, MAX_COLUMNS, MAX_CELLS = 200_000, 200, 2_000_000


class ColumnReport(BaseModel):
    name: str
    kind: Kind
    blanks: int
    filled: int


class Report(BaseModel):
    columns: list[ColumnReport]
    filled: int
    empty: list[str]  # the columns with no value at all

    def describe(self) -> str:
        lines = [f"Filled {self.filled:,} of {sum(column.blanks for column in self.columns):,} blanks."]
        if texts := [column.name for column in self.columns if column.kind == "text" and column.blanks]:
            lines.append(f"Left blank, as free text or ids: {', '.join(texts)}.")
        if self.empty:
            lines.append(f"Left blank, having no value at all: {', '.join(self.empty)}.")
        return "\n".join(lines)


@dataclass(frozen=True)
class Filled:
    table: pl.DataFrame
    report: Report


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
        ColumnReport(
            name=cells.name,
            kind=kind,
            blanks=cells.null_count(),
            filled=cells.null_count() - filled[cells.name].null_count(),
        )
        for cells, kind in zip(table, kinds, strict=True)
    ]
    empty = [column.name for column in columns if column.kind == "empty"]
    report = Report(columns=columns, filled=sum(column.filled for column in columns), empty=empty)
    return Filled(pl.DataFrame(filled), report)
