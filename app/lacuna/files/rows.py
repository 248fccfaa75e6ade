"""Items, feedback, pairs and users from a file: every row checked before any is handed over."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import orjson
import polars as pl

from lacuna.files import attributes, fields
from lacuna.files.attributes import Attribute
from lacuna.files.batches import BASIC, EVENT, BatchReader
from lacuna.files.columns import FEEDBACK, ITEMS, PAIRS, USERS, Places, Shape
from lacuna.files.dates import counts_from_epoch, date_order
from lacuna.files.formulas import unescape
from lacuna.files.grid import Grid, read_grid
from lacuna.files.layout import is_footer, is_total
from lacuna.files.mapping import map_columns
from lacuna.files.numbers import decimal_mark
from lacuna.files.remarks import remarks, shown
from lacuna.files.source import open_source
from lacuna.files.spool import Spool
from lacuna_client.errors import Invalid
from lacuna_client.types.files import ImportOptions, ImportReport, ReadOptions, RowProblem

Entity = Literal["items", "feedback", "pairs", "users"]

_SHAPES: dict[Entity, Shape] = {"items": ITEMS, "feedback": FEEDBACK, "pairs": PAIRS, "users": USERS}
_OWN_HEADERS = (list(ITEMS.spellings), BASIC, EVENT)
_PROBLEMS_SHOWN, _SAMPLE_ROWS, _SAMPLE_LENGTH = 10, 5, 200


@dataclass
class Records:
    """A checked file, in its own order.

    `batches` have the entity's fields, in the types that are stored; null means omitted. Feedback has
    those after `timestamp` only if the file does.
    `rejects` have the line, column and cause of each rejection, then the row's cells.
    """

    report: ImportReport
    batches: Spool
    rejects: Spool


def read_records(
    path: Path,
    entity: Entity,
    options: ReadOptions | None = None,
    *,
    skip_bad: bool = False,
    progress: Callable[[float], object] = lambda fraction: None,
) -> Records:
    """Raises Invalid if a row is bad; with `skip_bad`, only if none is good."""
    if not isinstance(options, ImportOptions):
        options = ImportOptions(**dict(options or ()))
    shape = _SHAPES[entity]
    if options.columns and "=" in options.columns:
        shape = shape.with_headers(options.columns)
    with open_source(path, options.encoding) as source:
        grid = read_grid(source, options, shape.recognise)
        if grid.header and not shape.recognise(grid.names) and options.header is None:
            grid.notes.append(f"Took {grid.unit} {grid.header} for a header. If it is data, set --no-header.")
        exported = grid.names in _OWN_HEADERS  # whose every row must come back as it was
        if not grid.keyed:
            grid.batches = _body(replace(grid, names=list(grid.names)), exported)
        mapping, cells = map_columns(grid, shape, options), Spool()
        for batch in grid.batches:
            cells.append(batch)
            progress(source.fraction / 2)
    if not cells.rows:
        below = f"The file has no rows below its header, on {grid.unit} {grid.header or 1}."
        raise Invalid(" ".join([below, *(note for note in grid.notes if note.startswith("Skipped"))]))

    typed = [
        Attribute(name, at, attributes.type_of(grid, at, cells)) for name, at in mapping.attributes.items()
    ]
    spelling = _spelling(grid, cells, mapping.places, typed, options, exported)
    reader = BatchReader(grid, shape, mapping.places, typed, spelling, options.kind)
    notes = [*grid.notes, *remarks(grid, cells[0], mapping.places, spelling), *attributes.remarks(typed)]
    report = ImportReport(format=grid.format, unit=grid.unit, columns=mapping.columns, notes=notes)
    records = Records(report, Spool(), Spool())
    for batch in cells:
        good, bad = reader.sort_out(batch)
        records.batches.append(good)
        if len(bad):
            records.rejects.append(bad)
        report.read, report.rejected = report.read + len(batch), records.rejects.rows
        first = bad.select("line", "column", "cause").head(_PROBLEMS_SHOWN - len(report.problems))
        report.problems += [RowProblem(**problem) for problem in first.to_dicts()]
        progress(0.5 + report.read / cells.rows / 2)
    if report.rejected and not (skip_bad and records.batches.rows):
        raise _refusal(report, can_skip=entity in ("items", "feedback"))
    if "order_id" in mapping.places and (guests := sum(b["user_id"].null_count() for b in records.batches)):
        report.notes.append(
            f"{guests:,} row(s) have an order but no user. They count for baskets and trends."
        )
    if options.dry_run:  # only then, since a job's account outlives the erasure of a user
        report.sample = _sample(next(batch for batch in records.batches if len(batch)))
    return records


def _body(grid: Grid, exported: bool) -> Iterator[pl.DataFrame]:
    """The rows of data: no empty ones, no header again where files were joined, and no totals or footer."""
    empty = pl.all_horizontal(pl.col(grid.cells).is_null()) & pl.col("fault").is_null()
    cells = [pl.col("0").str.strip_prefix("\ufeff"), *map(pl.col, grid.cells[1:])]
    again = pl.all_horizontal(
        cell.eq_missing(name or None) for cell, name in zip(cells, grid.names, strict=True)
    )
    last = None
    for batch in grid.batches:
        if not (batch := batch.filter(~empty & ~(again & (sum(map(bool, grid.names)) > 1)))).is_empty():
            if last is not None:
                yield last
            last = (
                batch.with_columns(unescape(batch[cell]) for cell in grid.cells) if grid.separator else batch
            )
    if last is None:
        return
    row = last.select(grid.cells).row(-1)
    if not exported and (is_total(row) or is_footer(row)):
        grid.notes.append(
            f"Skipped {grid.unit} {last['line'][-1]}, which closes the table: {shown(filter(None, row))}."
        )
        last = last.head(-1)
    if not last.is_empty():
        yield last


def _spelling(
    grid: Grid, cells: Spool, places: Places, typed: list[Attribute], options: ReadOptions, exported: bool
) -> fields.Spelling:
    def whole(at: int) -> Iterable[pl.Series]:
        return (batch[str(at)] for batch in cells)

    numbers = [at for field in fields.NUMBERS for at in places.get(field, ())]
    numbers += [attribute.at for attribute in typed if attribute.type == "number"]
    times, exact = places.get("timestamp", []), grid.keyed or exported
    ids = [at for field in places if field.endswith("_id") and not exact for at in places[field]]
    return fields.Spelling(
        decimal=options.decimal or decimal_mark(grid, cells, numbers),
        dates=options.dates or date_order(grid, cells, times),
        epoch=counts_from_epoch(column for at in times for column in whole(at)),
        exact=exact,
        tag_marks={
            str(at): "|" if exported else fields.tag_mark(grid.names[at], whole(at))
            for at in places.get("tags", ())
        },
        floated=[str(at) for at in ids if fields.floated_ids(whole(at))],
        nested=[str(at) for at, name in enumerate(grid.names) if grid.types.get(name, pl.String).is_nested()],
    )


def _sample(batch: pl.DataFrame) -> list[dict[str, Any]]:
    rows = batch.head(_SAMPLE_ROWS).with_columns(
        pl.col("^description$").str.head(_SAMPLE_LENGTH),
        pl.col("^timestamp$").cast(pl.Datetime("us")).dt.to_string("%Y-%m-%dT%H:%M:%S%.fZ"),
    )
    return [
        {name: orjson.loads(v) if name == "attributes" else v for name, v in row.items() if v is not None}
        for row in rows.to_dicts()
    ]


def _refusal(report: ImportReport, can_skip: bool) -> Invalid:
    lines = [f"{report.rejected:,} of {report.read:,} rows cannot be read, so none was used."]
    lines += [f"  {problem.describe(report.unit)}" for problem in report.problems]
    if can_skip and report.rejected < report.read:
        lines.append("Mend them, or set --skip-bad to import the rest.")
    return Invalid("\n".join(lines))
