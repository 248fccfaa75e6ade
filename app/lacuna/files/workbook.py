"""An xlsx workbook, read as rows of cells."""

import re
import warnings
import zipfile
from collections.abc import Callable, Iterator
from datetime import date, time
from itertools import islice
from typing import Any, BinaryIO
from xml.etree.ElementTree import ParseError

import openpyxl
import polars as pl
from openpyxl.cell import ReadOnlyCell

from lacuna.files.layout import Recognise, known_header, rows_frame
from lacuna.files.source import check_size
from lacuna_client.errors import Invalid

_BATCH = 20_000
_SAMPLE_ROWS = 50
_DAMAGE = (zipfile.BadZipFile, ParseError, KeyError, IndexError, OSError, TypeError, ValueError)

Rows = Iterator[tuple[int, tuple[Any, ...]]]


def read_sheet(
    file: BinaryIO, name: str | None, recognise: Recognise
) -> tuple[str, list[str], Iterator[pl.DataFrame]]:
    """A sheet's title, the titles of the filled sheets passed over for it, and its rows.

    It is the one called `name`, or else the first with a known header, or else the one that looks largest.
    """
    try:
        check_size(sum(member.file_size for member in zipfile.ZipFile(file).infolist()))
        sheets = _load(file, read_only=True, data_only=True).worksheets
    except _DAMAGE:
        raise Invalid("The file is a zip archive, but not a sound xlsx workbook. Unpack it first.") from None
    chosen = [sheet for sheet in sheets if name in (None, sheet.title)]
    if not chosen:
        raise Invalid(
            f"There is no sheet {name!r}. The sheets: {', '.join(sheet.title for sheet in sheets)}."
        )

    def merit(sheet: Any) -> tuple[int, int]:
        rows = [cells for _, cells in islice(_texts(_cells(sheet)), _SAMPLE_ROWS)]
        known = known_header(rows, recognise)[0]
        return known, 0 if known else sum(bool(cell) for cells in rows for cell in cells)

    sheet = max(chosen, key=merit)
    others = [other.title for other in chosen if other is not sheet and any(merit(other))]
    rows = _texts(_calculated(_cells(sheet), lambda: _load(file, read_only=True)[sheet.title]))
    return sheet.title, others, map(rows_frame, iter(lambda: list(islice(rows, _BATCH)), []))


def sheet_member(file: BinaryIO, title: str) -> str:
    """The name of a sheet's XML in the archive."""
    return str(_load(file, read_only=True)[title]._worksheet_path)


def _load(file: BinaryIO, **mode: bool) -> Any:
    with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which hold no data
        return openpyxl.load_workbook(file, **mode)


def _cells(sheet: Any) -> Rows:
    sheet.reset_dimensions()  # some programs record a size that would cut the table short
    try:
        yield from enumerate(sheet.iter_rows(), 1)
    except _DAMAGE as error:
        raise Invalid(f"The workbook is damaged: {error}.") from None


def _calculated(rows: Rows, with_formulas: Callable[[], Any]) -> Rows:
    """Refuse a formula with no saved value. Only a second reading tells it from a formatted, empty cell."""
    formulas = None
    for line, row in rows:
        if blanks := [
            cell
            for cell in row
            if cell.value is None and isinstance(cell, ReadOnlyCell) and cell.data_type == "n"
        ]:
            formulas = formulas or _cells(with_formulas())
            written = next(cells for at, cells in formulas if at == line)
            for cell in blanks:
                if written[cell.column - 1].data_type == "f":
                    raise Invalid(
                        f"Cell {cell.coordinate} has a formula with no saved value. "
                        "Open the workbook in a spreadsheet, and save it again."
                    )
        yield line, row


def _texts(rows: Rows) -> Iterator[tuple[int, list[str]]]:
    for line, row in rows:
        cells = [_text(cell) for cell in row]
        while cells and not cells[-1]:  # formatted, but empty
            cells.pop()
        if cells:
            yield line, cells


def _text(cell: Any) -> str:
    match value := cell.value:
        case None:
            return ""
        case bool():
            return str(value).lower()
        case int() | float() if value % 1 == 0 and abs(value) < 1e15:
            # A format such as 00000 is how a spreadsheet keeps an id's leading zeros.
            digits = len(cell.number_format) if re.fullmatch("0+", cell.number_format) else 1
            return f"{int(value):0{digits}}"
        case date() | time():
            return value.isoformat()
    return str(value).strip()
