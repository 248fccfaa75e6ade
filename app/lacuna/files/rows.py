"""Items, feedback, pairs and users from a file: every row checked before any is handed over."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import orjson
import polars as pl

from lacuna.files import attributes, fields
from lacuna.files.attributes import Attribute
from lacuna.files.columns import FEEDBACK, ITEMS, PAIRS, USERS, Places, Shape
from lacuna.files.dates import counts_from_epoch, date_order
from lacuna.files.formulas import unescape
from lacuna.files.grid import Grid, read_grid
from lacuna.files.layout import is_footer, is_total
from lacuna.files.mapping import map_columns
from lacuna.files.numbers import decimal_mark
from lacuna.files.remarks import VALUE_SHOWN, remarks, shown
from lacuna.files.source import open_source
from lacuna.files.spool import Spool
from lacuna_client import limits
from lacuna_client.errors import Invalid
from lacuna_client.types.files import ImportOptions, ImportReport, ReadOptions, RowProblem

Entity = Literal["items", "feedback", "pairs", "users"]

_SHAPES: dict[Entity, Shape] = {"items": ITEMS, "feedback": FEEDBACK, "pairs": PAIRS, "users": USERS}
_EVENT = [field for field in FEEDBACK.spellings if field != "unit_price"]
_BASIC = _EVENT[:6]
_OWN_HEADERS = (list(ITEMS.spellings), _BASIC, _EVENT)
_TYPES: dict[str, pl.DataType] = {"timestamp": pl.Int64(), "tags": pl.List(pl.String), "hidden": pl.Boolean()}
_TYPES |= dict.fromkeys(fields.NUMBERS, pl.Float64())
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
    reader = _Reader(grid, shape, mapping.places, typed, spelling, options.kind)
    notes = [*grid.notes, *remarks(grid, cells[0], mapping.places, spelling), *attributes.remarks(typed)]
    report = ImportReport(format=grid.format, unit=grid.unit, columns=mapping.columns, notes=notes)
    records = Records(report, Spool(), Spool())
    for batch in cells:
        reader.sort_out(batch, records)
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
    names = enumerate(grid.names)
    again = pl.all_horizontal(
        pl.col(str(at)).str.strip_prefix("\ufeff").eq_missing(name or None) for at, name in names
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


@dataclass(frozen=True)
class _Reader:
    grid: Grid
    shape: Shape
    places: Places
    attributes: list[Attribute]
    spelling: fields.Spelling
    kind: str | None

    def sort_out(self, batch: pl.DataFrame, records: Records) -> None:
        """Add a batch's good rows to `records` as values, and its bad rows as they came."""
        values, faults = self._values(batch)
        columns, causes = [], [pl.col("fault")]
        for at, cause, rows in faults:
            if rows.any():
                cell = pl.lit(None, pl.String) if at is None else pl.col(str(at))
                value = pl.format("'{}' ", cell.str.head(VALUE_SHOWN).str.replace_all(r"\p{Cc}", "�"))
                label = "attributes" if at is None else self.grid.label(at)
                columns.append(pl.when(rows & pl.col("fault").is_null()).then(pl.lit(label)))
                causes.append(pl.when(rows).then(value.fill_null("") + cause))
        batch = batch.with_columns(
            **values, column=pl.coalesce(*columns, pl.lit(None, pl.String)), cause=pl.coalesce(causes)
        )
        bad = batch.filter(pl.col("cause").is_not_null())
        records.batches.append(self._completed(batch.filter(pl.col("cause").is_null())))
        report = records.report
        report.read += batch.height
        report.rejected += bad.height
        first = bad.select("line", "column", "cause").head(_PROBLEMS_SHOWN - len(report.problems))
        report.problems += [RowProblem(**problem) for problem in first.to_dicts()]
        if not bad.is_empty():
            # Under the fields' own names, the mended rows import without options.
            sole = {field: str(at[0]) for field, at in self.places.items() if len(at) == 1}
            kept = [pl.col(sole.get(field, field)).alias(field) for field in values]
            others = [cell for cell in self.grid.cells if cell not in sole.values()]
            ignored = pl.col(others).name.map(lambda cell: f"column_{int(cell) + 1}")
            records.rejects.append(bad.select("line", "column", "cause", *kept, ignored))

    def _values(
        self, batch: pl.DataFrame
    ) -> tuple[dict[str, pl.Series], list[tuple[int | None, str, pl.Series]]]:
        """Each field that the file has, and each fault: its column, its cause and its rows."""
        values: dict[str, pl.Series] = {}
        faults: list[tuple[int | None, str, pl.Series]] = []
        for field, columns in self.places.items():
            parsed = {at: fields.parse(field, batch[str(at)], self.spelling) for at in columns}
            values[field] = fields.combine(field, [column for column, _ in parsed.values()])
            if field == "event_id" and "part" in batch:  # each line of an order is an event of its own
                values[field] += ("/" + batch["part"].cast(pl.String)).fill_null("")
            faults += [(at, *fault) for at in columns for fault in parsed[at][1].items()]
            faults += [(columns[0], *fault) for fault in fields.check(field, values[field]).items()]
        for field in filter(values.__contains__, ("item_id", "user_id")):
            empty = values[field].is_null()
            if field == "user_id" and "order_id" in values:  # a guest
                empty &= values["order_id"].is_null()
            faults.insert(0, (self.places[field][0], "is empty", empty))
        if "user_id" in self.shape.required and "user_id" not in values:
            faults.append((self.places["order_id"][0], "is empty", values["order_id"].is_null()))
        if self.attributes:
            own = values.get("attributes", [None] * len(batch))
            added = attributes.values(batch, self.attributes, self.spelling.decimal)
            merged = (
                orjson.loads(text or "{}") | more or None for text, more in zip(own, added, strict=True)
            )
            values["attributes"], refused = fields.each(merged, fields.dump_attributes)
            faults += [(None, *fault) for fault in refused.items()]
        return values, faults

    def _completed(self, good: pl.DataFrame) -> pl.DataFrame:
        """The entity's fields, with the kinds and values that follow from the others."""

        def given(field: str) -> pl.Expr:
            return pl.col(field) if field in good else pl.lit(None, _TYPES.get(field, pl.String))

        if "kind" not in self.shape.spellings:
            return good.select(given(field).alias(field) for field in self.shape.spellings)
        if "unit_price" in good:
            bought = given("order_id").is_not_null() | given("kind").is_null()
            total = (pl.col("unit_price") * given("quantity").fill_null(1)).round(6)
            within = total.abs() <= limits.MAGNITUDE
            good = good.with_columns(value=pl.coalesce(given("value"), pl.when(bought & within).then(total)))
        if self.kind:  # the store takes a row with none and a negative quantity for a return
            default = pl.when(given("quantity").fill_null(0) >= 0).then(pl.lit(self.kind))
            good = good.with_columns(kind=pl.coalesce(given("kind"), default))
        if "quantity" not in good and "order_id" not in good:
            good = good.with_columns(kind=given("kind").fill_null("like"))
        return good.select(given(field).alias(field) for field in _EVENT if field in _BASIC or field in good)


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
