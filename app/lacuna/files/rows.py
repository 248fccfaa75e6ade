"""Items, feedback and user-item pairs from a file: every row checked before any is handed over."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import polars as pl

from lacuna.files import fields
from lacuna.files.columns import FEEDBACK, ITEMS, PAIRS, Shape
from lacuna.files.dates import DATE_ORDER, counts_from_epoch
from lacuna.files.formulas import unescape
from lacuna.files.grid import Grid, read_grid
from lacuna.files.layout import is_footer, is_total
from lacuna.files.numbers import decimal_mark
from lacuna.files.remarks import VALUE_SHOWN, remarks, shown
from lacuna.files.source import open_source
from lacuna.files.spool import Spool
from lacuna_client.errors import Invalid
from lacuna_client.types.files import ImportColumn, ImportReport, ReadOptions, RowProblem

Entity = Literal["items", "feedback", "pairs"]

_SHAPES: dict[Entity, Shape] = {"items": ITEMS, "feedback": FEEDBACK, "pairs": PAIRS}
_PROBLEMS_SHOWN = 10


@dataclass
class Records:
    """A checked file, in its own order.

    `batches` have every field of the entity, in the type that is stored; null means omitted.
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
    options, shape = options or ReadOptions(), _SHAPES[entity]
    positions = options.columns
    if positions and "=" in positions:
        shape, positions = shape.with_headers(positions), None
    with open_source(path, options.encoding) as source:
        grid = read_grid(source, options, shape.recognise)
        places = _places(grid, shape, positions)
        field_at = {at: field for field, at in places.items()}
        columns = [ImportColumn(name=grid.label(at), field=field_at.get(at)) for at in range(len(grid.names))]
        report = ImportReport(format=grid.format, unit=grid.unit, columns=columns)
        if grid.header and not shape.recognise(grid.names) and options.header is None:
            grid.notes.append(f"Took {grid.unit} {grid.header} for a header. If it is data, set --no-header.")
        cells = Spool()
        for batch in _body(grid):
            cells.append(batch)
            progress(source.fraction / 2)

    spelling = _spelling(grid, cells, places, options)
    report.notes = [*grid.notes, *(remarks(grid, cells[0], places, spelling) if cells else ())]
    records = Records(report, Spool(), Spool())
    for batch in cells:
        _sort_out(batch, grid, shape, places, spelling, records)
        progress(0.5 + report.read / cells.rows / 2)
    if report.rejected and not (skip_bad and records.batches.rows):
        raise _refusal(report, can_skip=entity != "pairs")
    if not report.read:
        raise Invalid(f"The file has no rows below its header, on {grid.unit} {grid.header or 1}.")
    return records


def _places(grid: Grid, shape: Shape, positions: str | None) -> dict[str, int]:
    """The position of each field that the file has."""
    places = shape.by_position(positions, len(grid.names)) if positions else shape.by_header(grid.names)
    absent = [field for field in shape.required if field not in places]
    if not (missing := " or ".join(absent)):
        return places
    if positions:
        raise Invalid(f"--columns does not name {missing}.")
    if any(grid.names):
        fix = f"Choose with --columns '{','.join(f'{field}=HEADER' for field in absent)}'."
        if "user_id" in absent:
            fix += " If the file is one person's history, add a user_id column."
        raise Invalid(f"No column is known as {missing} among {shown(grid.names)}. {fix}")
    example = ",".join(
        [*dict.fromkeys(shape.required + shape.usual)][: max(len(grid.names), len(shape.required))]
    )
    fix = f"Name the columns by position, as in --columns {example} (_ skips one)."
    first = next(iter(grid.batches)).row(0, named=True)
    row = shown(first[cell] or "" for cell in grid.cells)
    raise Invalid(f"{grid.unit.title()} {first['line']} is not a header that names {missing}: {row}. {fix}")


def _exported(grid: Grid) -> bool:
    """Whether the header is that of Lacuna's own export, whose every row must come back as it was."""
    return grid.names in (list(ITEMS.spellings), list(FEEDBACK.spellings))


def _body(grid: Grid) -> Iterator[pl.DataFrame]:
    """The rows of data: no empty ones, no header again where files were joined, and no totals or footer."""
    if grid.keyed:
        yield from grid.batches
        return
    empty = pl.all_horizontal(pl.col(grid.cells).is_null()) & pl.col("fault").is_null()
    names = enumerate(grid.names)
    again = pl.all_horizontal(
        pl.col(str(at)).str.strip_prefix("\ufeff").eq_missing(name or None) for at, name in names
    )
    last = None
    for batch in grid.batches:
        if not (batch := batch.filter(~empty & ~(again & (sum(map(bool, grid.names)) > 1)))).is_empty():
            if last is not None:
                yield last
            last = batch
    if last is None:
        return
    row = last.select(grid.cells).row(-1)
    if not _exported(grid) and (is_total(row) or is_footer(row)):
        grid.notes.append(
            f"Skipped {grid.unit} {last['line'][-1]}, which closes the table: {shown(filter(None, row))}."
        )
        last = last.head(-1)
    if not last.is_empty():
        yield last


def _spelling(grid: Grid, cells: Spool, places: dict[str, int], options: ReadOptions) -> fields.Spelling:
    numbers = [places[field] for field in ("rating", "weight") if field in places]
    times = [places["timestamp"]] if "timestamp" in places else []
    tags = [str(places["tags"])] if "tags" in places and not _exported(grid) else []
    exact = grid.keyed or _exported(grid)
    ids = {field: str(at) for field, at in places.items() if field.endswith("_id") and not exact}
    return fields.Spelling(
        exact=exact,
        tag_mark=fields.tag_mark(batch[cell] for cell in tags for batch in cells),
        floated=[field for field, cell in ids.items() if fields.floated_ids(batch[cell] for batch in cells)],
        decimal=options.decimal or decimal_mark(grid, cells, numbers),
        dates=options.dates or DATE_ORDER.settle(grid, cells, times),
        epoch=counts_from_epoch(batch[str(at)] for at in times for batch in cells),
    )


def _sort_out(
    batch: pl.DataFrame,
    grid: Grid,
    shape: Shape,
    places: dict[str, int],
    spelling: fields.Spelling,
    records: Records,
) -> None:
    """Add a batch's good rows to `records` as values, and its bad rows as they came."""
    if grid.separator:
        batch = batch.with_columns(unescape(batch[cell]) for cell in grid.cells)
    values = {field: fields.omitted(field, spelling) for field in shape.spellings}
    columns, causes = [], [pl.col("fault")]
    for field, at in places.items():
        parsed, faults = fields.parse(field, batch[str(at)], spelling)
        if field not in ("tags", "attributes") and grid.types.get(grid.names[at], pl.String).is_nested():
            faults = {"is a list or an object, not text": batch[str(at)].str.contains(r"^[\[{]")} | faults
        values[field] = pl.lit(parsed)
        value = pl.format("'{}' ", pl.col(str(at)).str.head(VALUE_SHOWN).str.replace_all(r"\p{Cc}", "�"))
        for cause, rows in faults.items():
            if rows.any():
                columns.append(pl.when(rows & pl.col("fault").is_null()).then(pl.lit(grid.label(at))))
                causes.append(pl.when(rows).then(value.fill_null("") + cause))
    if "kind" in values:
        values["kind"] = values["kind"].fill_null("like")
    batch = batch.with_columns(
        **values, column=pl.coalesce(*columns, pl.lit(None, pl.String)), cause=pl.coalesce(causes)
    )
    bad = batch.filter(pl.col("cause").is_not_null())
    records.batches.append(batch.filter(pl.col("cause").is_null()).select(*values))
    report = records.report
    report.read += batch.height
    report.rejected += bad.height
    first = bad.select("line", "column", "cause").head(_PROBLEMS_SHOWN - len(report.problems))
    report.problems += [RowProblem(**problem) for problem in first.to_dicts()]
    if not bad.is_empty():
        # Under the fields' own names, the mended rows import without options.
        kept = [pl.col(str(at)).alias(field) for field, at in places.items()]
        others = [cell for at, cell in enumerate(grid.cells) if at not in places.values()]
        ignored = pl.col(others).name.map(lambda cell: f"column_{int(cell) + 1}")
        records.rejects.append(bad.select("line", "column", "cause", *kept, ignored))


def _refusal(report: ImportReport, can_skip: bool) -> Invalid:
    lines = [f"{report.rejected:,} of {report.read:,} rows cannot be read, so none was used."]
    lines += [f"  {problem.describe(report.unit)}" for problem in report.problems]
    if can_skip and report.rejected < report.read:
        lines.append("Mend them, or set --skip-bad to import the rest.")
    return Invalid("\n".join(lines))
