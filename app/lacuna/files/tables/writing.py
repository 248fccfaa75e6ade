"""A filled table: the file that came in with its blanks set, or its cells in another format."""

import codecs
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple

import polars as pl

from lacuna.files.formulas import escape
from lacuna.files.numbers import Style, spelled
from lacuna.files.source import Source, open_source
from lacuna.files.tables.patches import Cell, Edits, patch_delimited, patch_json
from lacuna.files.tables.reading import Table, distinct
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

_KINDS = {  # by the start of a grid's format
    "xlsx": (".xlsx", "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"),
    "Parquet": (".parquet", "application/vnd.apache.parquet"),
    "JSON Lines": (".jsonl", "application/x-ndjson"),
    "JSON": (".json", "application/json"),
}
_WITH_BOM = ("utf-8", "utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")


class Added(NamedTuple):
    """A column to put after the others."""

    cells: pl.Series  # String, one for each record
    style: Style | None = None  # if they are numbers


class FileType(NamedTuple):
    suffix: str
    media_type: str


def file_type(table: Table) -> FileType:
    """That of the file that came in."""
    own = _own_type(table)
    return FileType(f"{own.suffix}.gz", "application/gzip") if table.packed else own


def check_output(path: Path, table: Table) -> None:
    """Fail now, and not after the imputation, if the table could not be written to `path`."""
    if not _keeps_format(path, table):
        format_of(path)
    check_target(path)


def write_table(path: Path, table: Table, fills: pl.DataFrame, added: Sequence[Added] = ()) -> None:
    """`fills` is like `table.frame`, and null where a cell stays as it is."""
    names = distinct([*table.places, *(column.cells.name for column in added)])[len(table.places) :]
    added = [
        column._replace(cells=column.cells.alias(name)) for column, name in zip(added, names, strict=True)
    ]
    converted, separator = not _keeps_format(path, table), SEPARATORS.get(suffix_of(path))
    if converted and not separator:
        write(path, [_as_typed(table, fills, added)])
        return
    grid, edits = table.grid, _edits(table, fills, added)
    with replacing(path) as file, open_source(table.path, table.encoding) as source:
        if converted and separator:
            _write_delimited(file, table, edits, names, separator)
        elif grid.sheet is not None:
            from lacuna.files.tables.sheets import patch_sheet  # openpyxl is slow to load

            patch_sheet(source.seekable(), grid.sheet, edits, file)
        elif grid.format == "Parquet":
            _patch_parquet(source.seekable(), edits, added, file)
        else:
            file.write(_patch_text(source, table, edits, names))


def _own_type(table: Table) -> FileType:
    if table.grid.separator is None:
        return next(FileType(*kind) for start, kind in _KINDS.items() if table.grid.format.startswith(start))
    charset = codecs.lookup(table.encoding).name.removesuffix("-sig").replace("ascii", "utf-8")
    return FileType(".tsv" if table.grid.separator == "\t" else ".csv", f"text/csv; charset={charset}")


def _keeps_format(path: Path, table: Table) -> bool:
    """It does, unless the new name asks for another."""
    suffix, old, separator = suffix_of(path), suffix_of(table.path), table.grid.separator
    if suffix not in (*FORMATS, ".xlsx"):
        return True
    if separator:
        return suffix in SEPARATORS and (old in (suffix, "") or SEPARATORS[suffix] == separator)
    own = _own_type(table).suffix
    return suffix == own or (suffix == old and "json" in suffix and "json" in own)


def _edits(table: Table, fills: pl.DataFrame, added: Sequence[Added]) -> Edits:
    """A fill that some known cell has is a copy of that cell, in whatever way the file holds it."""
    edits: Edits = defaultdict(dict)
    records = _records(table)
    for name, at in table.places.items():
        if not fills[name].count():
            continue
        known = pl.DataFrame({"value": table.frame[name], "line": table.lines, "text": records[str(at)]})
        known = known.drop_nulls("value").unique("value", keep="first", maintain_order=True)
        twins = {value: Cell(text, None, line, same=True) for value, line, text in known.iter_rows()}
        like, style = known["line"][0], table.styles.get(name, Style())
        for line, value in zip(table.lines, fills[name], strict=True):
            if value is not None:
                edits[line][at] = twins.get(value) or Cell(spelled(value, style), value, like)
    for at, (cells, own) in enumerate(added, len(table.grid.names)):
        texts = pl.concat([pl.Series([cells.name]), cells])
        if table.grid.separator:
            texts = pl.select(escape(pl.lit(texts))).to_series()  # they hold the names of columns
        if table.grid.header:
            edits[table.grid.header][at] = Cell(texts[0])
        for line, text in zip(table.lines, texts[1:], strict=True):
            if text is not None:
                edits[line][at] = Cell(spelled(text, own), text) if own else Cell(text)
    return edits


def _patch_text(source: Source, table: Table, edits: Edits, added: list[str]) -> bytes:
    content, grid = source.binary().read(), table.grid
    marked = (name for name in _WITH_BOM if content.startswith("\ufeff".encode(name)))
    mark, encoding = next(
        (("\ufeff", name) for name in marked), ("", table.encoding.lower().removesuffix("-sig"))
    )
    text = content.decode(encoding).removeprefix(mark)
    if grid.separator:
        lines = [grid.header, *table.rows["line"]] if grid.header else table.rows["line"].to_list()
        if added:
            edits = {line: edits.get(line, {}) for line in lines}
        text = patch_delimited(text, grid.separator, lines, edits, len(grid.names), len(added))
    else:
        text = patch_json(text, [*grid.names, *added], edits, array=grid.unit == "record")
    return (mark + text).encode(encoding)


def _patch_parquet(original: BinaryIO, edits: Edits, added: Sequence[Added], file: BinaryIO) -> None:
    columns = pl.read_parquet(original).get_columns()
    height = len(columns[0])
    columns += [
        pl.Series(cells.name, dtype=pl.Float64 if style else pl.String).clear(height)
        for cells, style in added
    ]
    for at, column in enumerate(columns):
        cells = {line - 1: row[at] for line, row in edits.items() if at in row}
        new = {row: cell for row, cell in cells.items() if not cell.same}
        sources = {row: cell.like - 1 for row, cell in cells.items() if cell.like and cell.same}
        sources |= {row: height + n for n, row in enumerate(new)}
        if new:
            texts = [cell.text if column.dtype == pl.String else cell.number for cell in new.values()]
            column = pl.concat([column, pl.Series(texts, dtype=pl.String).cast(column.dtype)])
        if sources:
            columns[at] = column.gather([sources.get(row, row) for row in range(height)])
    pl.DataFrame(columns).write_parquet(file)


def _as_typed(table: Table, fills: pl.DataFrame, added: Sequence[Added]) -> pl.DataFrame:
    records, columns = _records(table), []
    for name, at in table.places.items():
        stays = records[str(at)].set(table.blanks[name], None)
        cells = pl.select(pl.coalesce(fills[name], table.frame[name], stays)).to_series()
        columns.append(_typed(cells, table.grid.types.get(name)))
    return pl.DataFrame([*columns, *(cells.cast(pl.Float64) if style else cells for cells, style in added)])


def _write_delimited(file: BinaryIO, table: Table, edits: Edits, added: list[str], separator: str) -> None:
    grid = table.grid
    heading = [row for row in grid.above if not row[0].startswith("sep=")]
    heading += [[*grid.names, *added]] if grid.header or grid.keyed else []
    rows = {line: [*cells, *[None] * len(added)] for line, *cells in table.rows.iter_rows()}
    for line in edits.keys() & rows:
        for at, cell in edits[line].items():
            rows[line][at] = cell.text
    parts: list[Sequence[Sequence[str | None]]] = [*([row] for row in heading), list(rows.values())]
    for part in parts:
        cells = pl.DataFrame(part, dict.fromkeys(map(str, range(len(part[0]))), pl.String), orient="row")
        # What was text in another format must stay text; delimited cells go back as they came.
        write_delimited(
            file, cells if grid.separator else cells.select(escape(pl.all()).name.keep()), separator
        )


def _records(table: Table) -> pl.DataFrame:
    return table.rows.filter(pl.col("line").is_in(table.lines.implode()))


def _typed(cells: pl.Series, own: pl.DataType | None) -> pl.Series:
    """A column in the narrowest type that loses nothing: 007 stays text, as does what came as text."""
    if own == pl.String or cells.str.contains(r"^\+|^-?0[0-9]|^-?[0-9]{19}").any():
        return cells
    if cells.count() and cells.is_in(["true", "false"]).all():
        return cells == "true"
    for dtype in (pl.Int64, pl.Float64):
        if (numbers := cells.cast(dtype, strict=False)).count() == cells.count():
            return numbers
    return cells
