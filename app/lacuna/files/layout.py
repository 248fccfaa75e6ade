"""Where the table is among a file's rows: its title, header, body and totals."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from statistics import median_high

import polars as pl

Row = Sequence[str]
Recognise = Callable[[Row], int]
"""How many fields a row names, if taken as the header; 0 unless it names all the required ones."""

BLANKS = ["", "?", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "\\N", "<NA>"]  # in tables

_NUMBER = re.compile(r"[-+]?[\d.,\s]*\d[.,]?([eE][-+]?\d+)?")
_TOTAL = re.compile(r"((grand )?totals?|sum):?", re.IGNORECASE)
_JOINT = "\x1f\ufffe"
_HEADING_ROWS = 8  # a header is among this many rows that are as full as a row of data


def rows_frame(rows: Iterable[tuple[int, Row]]) -> pl.DataFrame:
    """Numbered rows as a frame. Polars splits text ten times as fast as it converts nested lists."""
    joined = [(line, _JOINT.join(cells)) for line, cells in rows]
    frame = pl.DataFrame(joined, {"line": pl.Int64, "cells": pl.String}, orient="row")
    return frame.with_columns(pl.col("cells").str.split(_JOINT))


def usual_width(rows: Sequence[Row]) -> int:
    """The commonest length of a row; of two as common, the greater."""
    counts = Counter(map(len, rows))
    return max(counts, key=lambda width: (counts[width], width), default=0)


def find_header(rows: Sequence[Row], recognise: Recognise, given: bool | None) -> int | None:
    """The header's place among the first non-empty rows of a file."""
    if given is False:
        return None
    fields, at = known_header(rows, recognise)
    if fields:
        return at
    first = next(iter(_full(rows)), 0)
    below = [row for row in rows[first + 1 :] if not is_rule(row)]
    return first if given or _stands_out(rows[first], below) else None


def known_header(rows: Sequence[Row], recognise: Recognise) -> tuple[int, int]:
    """How many fields the best of the first rows names, and its place."""
    full = [*_full(rows), *[len(rows)] * _HEADING_ROWS]

    def fields(at: int) -> int:
        named = recognise(rows[at])
        # A single known word below other rows, or beside a number, is a value: a film called Book.
        return 0 if named == 1 and (at > full[0] or any(map(_NUMBER.fullmatch, rows[at]))) else named

    best = max(range(full[_HEADING_ROWS - 1]), key=fields, default=None)
    return (0, 0) if best is None else (fields(best), best)


def is_title(row: Row, apart: bool) -> bool:
    """Over a table with no header: Excel's line that names the separator, or one text above an empty row."""
    return row[0].startswith("sep=") or (apart and not any(row[1:]) and not _NUMBER.fullmatch(row[0]))


def is_rule(row: Row) -> bool:
    """The dashes that Markdown and database shells put under a header."""
    return all(re.fullmatch(r"(:?[-+=]{3,}:?)?", cell) for cell in row)


def is_units(row: Row, below: Sequence[Row]) -> bool:
    """Under a header: no number, but a word over most columns of numbers."""
    over_numbers = [cell for cell, cells in _columns(row, below) if _mostly(_NUMBER.fullmatch, cells)]
    return not any(map(_NUMBER.fullmatch, row)) and _mostly(lambda cell: cell not in BLANKS, over_numbers)


def is_total(row: Sequence[str | None]) -> bool:
    label, *sums = [cell for cell in row if cell] or [""]
    return bool(_TOTAL.fullmatch(label) and sums) and all(map(_NUMBER.fullmatch, sums))


def is_footer(row: Sequence[str | None]) -> bool:
    """What database shells put under a table: dashes, or psql's count of rows."""
    text = "".join(filter(None, row))
    return bool(re.fullmatch(r"\+-[-+]+|\(\d+ rows?\)", text))


def _full(rows: Sequence[Row]) -> list[int]:
    """The places of the rows that hold about as much as a typical one, unlike a title."""
    filled = [sum(map(bool, row)) for row in rows]
    typical, width = median_high(filled or [0]), usual_width(rows)
    return [at for at, row in enumerate(rows) if 3 * filled[at] > 2 * typical and 3 * len(row) > 2 * width]


def _stands_out(first: Row, below: Sequence[Row]) -> bool:
    """Whether a row of unknown names differs in kind from the rows below it."""
    if all(cell in BLANKS for cell in first):
        return False
    numbers = [cell for cell in first if _NUMBER.fullmatch(cell)]
    if len(numbers) > 2 and all(number.isdecimal() and len(number) < 5 for number in numbers):
        counting = all(int(after) == int(before) + 1 for before, after in pairwise(numbers))
        if counting and (int(numbers[0]) > 1000 or (numbers == list(first) and numbers[0] == "0")):
            return True  # years, or the positions that pandas writes
    columns = _columns(first, below)
    over_numbers = [
        name for name, cells in columns if name not in BLANKS and _mostly(_NUMBER.fullmatch, cells)
    ]
    if over_numbers:
        return 2 * sum(not _NUMBER.fullmatch(name) for name in over_numbers) > len(over_numbers)
    has_digit = re.compile(r"\d").search
    over_codes = [name for name, cells in columns if _mostly(has_digit, cells)]
    if numbers or any(map(has_digit, over_codes)) or any(name in cells for name, cells in columns):
        return False
    over_categories = [name for name, cells in columns if 0 < 5 * len(set(cells)) <= len(cells)]
    return bool(over_codes) or 2 * len(over_categories) > len(first)


def _columns(first: Row, below: Sequence[Row]) -> list[tuple[str, Row]]:
    """Each cell of a row, with the values below it."""
    return [
        (cell, [row[at] for row in below if at < len(row) and row[at] not in BLANKS])
        for at, cell in enumerate(first)
    ]


def _mostly(test: Callable[[str], object], cells: Row) -> bool:
    return 2 * sum(bool(test(cell)) for cell in cells) > len(cells)
