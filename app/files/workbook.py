"""An xlsx workbook: read as rows of cells, and copied with some cells set."""

import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import date, datetime, time
from itertools import islice
from typing import Any, BinaryIO
from xml.etree.ElementTree import ParseError

import openpyxl
import polars as pl
from openpyxl.cell import MergedCell

from app.errors import Invalid
from app.files.layout import Recognise, known_header, rows_frame
from app.files.source import check_size

_BATCH = 20_000
_SAMPLE_ROWS = 50
_DAMAGE = (zipfile.BadZipFile, ParseError, KeyError, IndexError, OSError, TypeError, ValueError)


def read_sheet(file: BinaryIO, name: str | None, recognise: Recognise) -> tuple[str, Iterator[pl.DataFrame]]:
    """The sheet called `name`, or else the first with a known header, or else the one that looks largest."""
    try:
        check_size(sum(member.file_size for member in zipfile.ZipFile(file).infolist()))
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which hold no data
            sheets = openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets
    except _DAMAGE:
        raise Invalid("The file is a zip archive, but not a sound xlsx workbook. Unpack it first.") from None
    chosen = [sheet for sheet in sheets if name in (None, sheet.title)]
    if not chosen:
        raise Invalid(
            f"There is no sheet {name!r}. The sheets: {', '.join(sheet.title for sheet in sheets)}."
        )

    def merit(sheet: Any) -> tuple[int, int]:
        rows = [cells for _, cells in islice(_rows(sheet), _SAMPLE_ROWS)]
        known = known_header(rows, recognise)[0]
        return known, 0 if known else sum(bool(cell) for cells in rows for cell in cells)

    sheet = max(chosen, key=merit)
    rows = _rows(sheet)
    return sheet.title, map(rows_frame, iter(lambda: list(islice(rows, _BATCH)), []))


def write_cells(original: BinaryIO, name: str, cells: Iterable[tuple[int, int, str]], file: BinaryIO) -> None:
    """Copy a workbook, with some cells of one sheet set: row, column (both from 1) and text."""
    with warnings.catch_warnings(action="ignore"):
        book = openpyxl.load_workbook(original)
    for row, column, text in cells:
        if not isinstance(cell := book[name].cell(row, column), MergedCell):
            cell.value = _value(text)
            if cell.data_type == "f":
                cell.data_type = "s"  # text stays text
    book.save(file)


def _value(text: str) -> str | bool | float | datetime:
    """What `_text` would read as `text`."""
    if re.fullmatch(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?(e[-+][0-9]+)?", text):
        return float(text)
    if re.fullmatch(r"[-0-9]{10}T[0-9:.]+", text):
        with suppress(ValueError):
            return datetime.fromisoformat(text)
    return text == "true" if text in ("true", "false") else text


def _rows(sheet: Any) -> Iterator[tuple[int, list[str]]]:
    sheet.reset_dimensions()  # some programs record a size that would cut the table short
    try:
        for line, row in enumerate(sheet.iter_rows(), 1):
            cells = [_text(cell) for cell in row]
            while cells and not cells[-1]:  # formatted, but empty
                cells.pop()
            if cells:
                yield line, cells
    except _DAMAGE as error:
        raise Invalid(f"The workbook is damaged: {error}.") from None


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
