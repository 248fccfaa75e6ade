"""Any file as a grid of text cells under column names. The format is told from the content."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain

import polars as pl

from lacuna.files import delimited, json_records
from lacuna.files.layout import Recognise, Row, find_header, is_rule, is_title, usual_width
from lacuna.files.parquet import read_parquet
from lacuna.files.source import COLUMNS, Source
from lacuna.files.spool import Spool
from lacuna_client.errors import Invalid, TooLarge
from lacuna_client.types.files import ReadOptions

_SAMPLE_ROWS = 100
_REFUSED = {  # by how the file starts
    rb"\xd0\xcf\x11\xe0": "an xls or a locked workbook. Save it as a plain xlsx or as CSV",
    rb"%PDF-": "a PDF. Export the data as CSV",
    rb"\W*\?xml ": "XML. Export the data as CSV or JSON",
    rb"SQLite format 3\0|PGDMP|PRAGMA |(.*\n)?-- (MySQL|MariaDB|PostgreSQL|phpMyAdmin) .*[Dd]ump": (
        "a database or its SQL dump. Export the table as CSV, with a header"
    ),
    rb"\x28\xb5\x2f\xfd|\xfd7zXZ|BZh[1-9]1AY": "packed with zstd, xz or bzip2. Unpack it, or use gzip",
}


@dataclass
class Grid:
    """Each batch has `line`, `fault` (of the whole row) and cells "0", "1", …, null if empty."""

    format: str
    unit: str  # what `line` counts
    names: list[str]  # "" where a column has none
    batches: Iterable[pl.DataFrame]
    separator: str | None = None  # of delimited text
    sheet: str | None = None  # of a workbook
    header: int | None = None  # the line that was taken for one
    above: list[Row] = field(default_factory=list)  # a title, export details
    keyed: bool = False  # JSON and Parquet: names and rows are certain, and text is exact
    types: dict[str, pl.DataType] = field(default_factory=dict)  # by name, where the format has them
    notes: list[str] = field(default_factory=list)  # what was skipped or assumed; reading may add to them

    @property
    def cells(self) -> list[str]:
        return [str(at) for at in range(len(self.names))]

    def label(self, at: int) -> str:
        return self.names[at] or str(at + 1)


def read_grid(source: Source, options: ReadOptions, recognise: Recognise) -> Grid:
    for signature, advice in _REFUSED.items():
        if re.match(signature, source.head):
            raise Invalid(f"The file is {advice}.")
    if not source.head.strip():
        raise Invalid("The file is empty.")
    if source.head.startswith((b"PAR1\x15", b"PK\x03\x04")):
        return _binary_grid(source, options, recognise)
    with source.text() as text:
        start = text.read(2**16)
    if json_records.ARRAY.match(start):
        return _json_grid(source, array=True)
    if re.match(r'\s*\{ *[\r\n]\s*"', start):
        raise Invalid(
            "The JSON is an object over several lines. Give an array of records, or one record a line."
        )
    if re.match(r'\s*\{\s*["}]', start):
        return _json_grid(source, array=False)
    if re.match(r"\s*\[\s*\[", start):
        raise Invalid("The JSON holds arrays, where each record should be an object with named fields.")
    if comment := re.match(r"(\s*(?://|```).*\n)+\s*[\[{]", start):
        raise Invalid(f"Line 1 is not JSON, which has no comments or fences: {comment[0].splitlines()[0]!r}.")
    with source.text() as text:
        separator = options.separator or delimited.find_separator(text, recognise)

    def rows() -> Iterator[pl.DataFrame]:
        with source.text() as text:
            doubt: list[str] = []
            for frame in delimited.read_rows(text, separator):
                if not doubt:
                    grid.notes += (doubt := delimited.swallowed_rows(frame, separator))
                yield frame

    grid = Grid(f"{source.encoding} text separated by {separator!r}", "line", [], [], separator)
    grid.notes += source.notes
    return _lay_out(grid, rows(), options, recognise)


def _binary_grid(source: Source, options: ReadOptions, recognise: Recognise) -> Grid:
    file = source.seekable()
    if source.head.startswith(b"PAR1"):
        schema, frames = read_parquet(file)
        return Grid("Parquet", "row", schema.names(), frames, keyed=True, types=schema)
    from lacuna.files.workbook import read_sheet  # openpyxl is slow to load

    sheet, others, rows = read_sheet(file, options.sheet, recognise)
    grid = Grid(f"xlsx, sheet {sheet!r}", "row", [], [], sheet=sheet)
    if others:
        grid.notes.append(
            f"Left out the other sheets: {', '.join(map(repr, others))}. Read one with --sheet."
        )
    return _lay_out(grid, rows, options, recognise)


def _json_grid(source: Source, array: bool) -> Grid:
    grid = Grid(*(("JSON", "record") if array else ("JSON Lines", "line")), [], [], keyed=True)
    grid.notes += source.notes
    with source.text() as text:  # read to the end, since the last record may bring a new key
        records = json_records.read_array(text) if array else json_records.read_lines(text)
        frames = Spool(json_records.cell_frames(records, grid.names, grid.types))
    if not grid.names:
        faults = (
            f"{grid.unit.title()} {frame['line'][0]} {frame['fault'][0] or 'is empty'}." for frame in frames
        )
        raise Invalid(next(faults, "The file has no rows."))
    grid.batches = json_records.padded(frames, grid.cells)
    return grid


def _lay_out(grid: Grid, frames: Iterator[pl.DataFrame], options: ReadOptions, recognise: Recognise) -> Grid:
    """Find the header among the first rows, and spread the rows below it into columns."""
    first = next(frames, None)
    has_text = pl.col("cells").list.join("") != ""
    if (
        first is None
        or (sample := first.head(10 * _SAMPLE_ROWS).filter(has_text).head(_SAMPLE_ROWS)).is_empty()
    ):
        raise Invalid("The file is empty.")
    rows = sample["cells"].to_list()
    header = find_header(rows, recognise, options.header)
    ragged = grid.separator is None  # a sheet's rows end at their last value
    width = max(map(len, rows)) if ragged else usual_width(rows)
    if max(width, len(rows[header or 0])) > COLUMNS:
        raise TooLarge(f"The file has more than {COLUMNS:,} columns.")
    if header is None:
        grid.names = [""] * width
        if is_title(rows[0], apart=len(rows) > 1 and sample["line"][1] > sample["line"][0] + 1 and width > 1):
            grid.above, first = rows[:1], first.filter(pl.col("line") >= sample["line"].head(2)[-1])
    else:
        grid.names = rows[header] + [""] * (width - len(rows[header])) * ragged
        grid.header, grid.above = sample["line"][header], rows[:header]
        first = first.filter(pl.col("line") > grid.header)
        if header + 1 < len(rows) and is_rule(rows[header + 1]):
            first = first.filter(pl.col("line") > sample["line"][header + 1])
    if grid.above:
        grid.notes.append(f"Skipped {len(grid.above)} row(s) above the table.")
    if header is None and options.header is None:
        grid.notes.append("Found no header. If the first row is one, set --header.")
    named = max((at + 1 for at, name in enumerate(grid.names) if name), default=width)
    grid.batches = (
        _spread(frame, len(grid.names), 0 if ragged else named) for frame in chain([first], frames)
    )
    return grid


def _spread(rows: pl.DataFrame, width: int, least: int) -> pl.DataFrame:
    cells, count = pl.col("cells"), pl.col("cells").list.len()
    columns = [cells.list.get(at, null_on_oob=True).replace("", None).alias(str(at)) for at in range(width)]
    fault = pl.lit(None, pl.String)
    if rows.select((count != width).any()).item():
        rows = rows.filter((count == width) | (cells.list.join("") != ""))
        surplus = cells.list.slice(width).list.join(" ").str.strip_chars().str.head(200)
        fault = (
            pl.when(count < least)
            .then(pl.format(f"has {{}} of the {least} columns", count))
            .when(surplus != "")
            .then(pl.format(f"has more than {width} columns, with '{{}}' left over", surplus))
        )
    return rows.select("line", *columns, fault=fault)
