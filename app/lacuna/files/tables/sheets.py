"""Setting some cells of a workbook. Only their XML changes, since a library that loads and saves the whole
drops its charts and the values of its formulas."""

import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from typing import BinaryIO
from xml.sax.saxutils import escape

from openpyxl.utils import column_index_from_string, get_column_letter, range_boundaries

from lacuna.files.tables.patches import Cell, Edits
from lacuna.files.workbook import sheet_member


def _element(name: str) -> re.Pattern[str]:
    """Its groups are the namespace's prefix, the attributes and the content."""
    return re.compile(rf"<((?:\w+:)?){name}((?:\s[^>]*?)?)(?:/>|>(.*?)</\1{name}>)", re.DOTALL)


_ROW, _CELL, _FORMULA, _MERGED, _DIMENSION = map(_element, ("row", "c", "f", "mergeCell", "dimension"))


def fixed_cells(file: BinaryIO, title: str, width: int, height: int) -> dict[int, list[int]]:
    """For each column, the rows that may look blank but cannot be set: formulas, and merged cells."""
    xml = zipfile.ZipFile(file).read(sheet_member(file, title)).decode()
    fixed: dict[int, list[int]] = defaultdict(list)
    for line, row in _rows(xml):
        if _FORMULA.search(row[0]):
            for at, cell in _cells(row).items():
                fixed[at] += [line] if _FORMULA.search(cell[0]) else []
    for merged in _MERGED.finditer(xml):
        left, top, right, bottom = range_boundaries(_attribute(merged, "ref") or "A1")
        for at in range((left or 1) - 1, min(right or width, width)):
            fixed[at] += range(top or 1, min(bottom or height, height) + 1)
    return fixed


def patch_sheet(original: BinaryIO, title: str, edits: Edits, file: BinaryIO) -> None:
    sheet = sheet_member(original, title)
    with zipfile.ZipFile(original) as old, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as new:
        for name in old.namelist():
            content = old.read(name)
            if name == sheet:
                content = _patched(content.decode(), edits).encode()
            elif name == "xl/workbook.xml" and b"fullCalcOnLoad" not in content:  # totals follow the fills
                content = content.replace(b"<calcPr", b'<calcPr fullCalcOnLoad="1"')
            new.writestr(name, content)


def _patched(xml: str, edits: Edits) -> str:
    rows = dict(_rows(xml))
    known = cache(lambda line: _cells(rows[line]))
    parts, done = [], 0
    for line in sorted(line for line in edits if edits[line]):
        row, cells = rows[line], _cells(rows[line])
        written = {at: _placed(cell, at, line) for at, cell in cells.items()}
        for at, cell in edits[line].items():
            like = known(cell.like)[at] if cell.like else None
            written[at] = _written(cell, f"{get_column_letter(at + 1)}{line}", row[1], cells.get(at), like)
        attributes = re.sub(r'\sspans="[^"]*"', "", row[2])
        content = "".join(written[at] for at in sorted(written))
        parts += [xml[done : row.start()], f"<{row[1]}row{attributes}>{content}</{row[1]}row>"]
        done = row.end()
    patched = "".join([*parts, xml[done:]])
    right = max((at + 1 for cells in edits.values() for at in cells), default=0)

    def sized(dimension: re.Match[str]) -> str:
        """It is optional, and better absent than too narrow."""
        last_column = range_boundaries(_attribute(dimension, "ref") or "A1")[2] or 0
        return dimension[0] if right <= last_column else ""

    return _DIMENSION.sub(sized, patched, count=1)


def _written(
    cell: Cell, place: str, prefix: str, own: re.Match[str] | None, like: re.Match[str] | None
) -> str:
    type_ = _attribute(like, "t") or "n"
    if like and cell.same:
        content, style = _FORMULA.sub("", like[3]), _attribute(like, "s")
    else:
        style = _attribute(own, "s") or _attribute(like, "s")
        if cell.number and type_ == "n":
            content = f"<{prefix}v>{cell.number}</{prefix}v>"
        else:
            type_ = "inlineStr"
            content = f"<{prefix}is><{prefix}t>{escape(cell.text)}</{prefix}t></{prefix}is>"
    return f'<{prefix}c r="{place}" s="{style or 0}" t="{type_}">{content}</{prefix}c>'


def _placed(cell: re.Match[str], at: int, line: int) -> str:
    """With its address, which a writer may leave out while the cells follow each other."""
    if _attribute(cell, "r"):
        return cell[0]
    return cell[0].replace(f"<{cell[1]}c", f'<{cell[1]}c r="{get_column_letter(at + 1)}{line}"', 1)


def _rows(xml: str) -> Iterator[tuple[int, re.Match[str]]]:
    line = 0
    for row in _ROW.finditer(xml):
        yield (line := int(_attribute(row, "r") or line + 1)), row


def _cells(row: re.Match[str]) -> dict[int, re.Match[str]]:
    cells, at = {}, -1
    for cell in _CELL.finditer(row[3] or ""):
        place = _attribute(cell, "r")
        at = column_index_from_string(place.rstrip("0123456789")) - 1 if place else at + 1
        cells[at] = cell
    return cells


def _attribute(element: re.Match[str] | None, name: str) -> str | None:
    found = element and re.search(rf"""\s{name}=["']([^"']*)""", element[2])
    return found[1] if found else None
