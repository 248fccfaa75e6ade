"""Filling the blanks of any table."""

from pathlib import Path

import polars as pl

from lacuna.files.numbers import Style
from lacuna.files.tables.reading import Table, read_table
from lacuna.files.tables.writing import Added, check_output, write_table
from lacuna_client.types.tables import TableOptions, TableReport
from lacuna_workers.training.monitor import Monitor
from lacuna_workers.training.tables.filling import fill


def fill_file(source: Path, target: Path, options: TableOptions, monitor: Monitor) -> TableReport:
    """Write `source` to `target` with its blanks filled."""
    return fill_table(read_table(source, options), target, options, monitor)


def fill_table(table: Table, target: Path, options: TableOptions, monitor: Monitor) -> TableReport:
    check_output(target, table)
    filled = fill(table.frame, table.blanks, seed=options.seed, monitor=monitor)
    added = []
    if options.intervals:
        plain = Style(decimal=next(iter(table.styles.values()), Style()).decimal)
        for name, spread in filled.spreads.items():
            added += [
                Added(cells, table.styles.get(name, plain) if len(spread) > 1 else plain) for cells in spread
            ]
    if options.mark:
        names = (pl.when(cells.is_not_null()).then(pl.lit(cells.name)) for cells in filled.fills)
        marks = pl.select(filled=pl.concat_str(names, separator="|", ignore_nulls=True).replace("", None))
        added.append(Added(marks.to_series()))
    write_table(target, table, filled.fills, added)
    return filled.report.model_copy(update={"notes": table.grid.notes})
