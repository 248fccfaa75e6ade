"""Delimited text, as rows of cells. Polars splits the blocks that it safely can, and `csv` the rest."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from typing import TextIO

import polars as pl

from lacuna.files.layout import Recognise, known_header, rows_frame, usual_width
from lacuna.files.source import LINE_LENGTH, decoded
from lacuna_client.errors import TooLarge

SEPARATORS = ("\t", "::", ";", ",", "|")  # the earlier is less likely to be part of a value

_BLOCK = 2**21  # characters
_SAMPLE_LINES = 200


def find_separator(text: TextIO, recognise: Recognise) -> str:
    """The separator that uncovers a known header, or else gives the most rows of one width."""
    start = io.StringIO(text.read(_BLOCK // 8) + text.readline(LINE_LENGTH), newline="")
    sample = "".join(islice(start, _SAMPLE_LINES))

    def merit(separator: str) -> tuple[float, float]:
        frames = read_rows(io.StringIO(sample, newline=""), separator)
        rows = [row for frame in frames for row in frame["cells"].to_list() if any(row)]
        width = usual_width(rows)
        if not any(len(row) > 1 for row in rows) and separator != ",":
            return 0, -1
        even = sum(len(row) == width for row in rows) / len(rows) if width > 1 else 0
        known, at = known_header(rows, recognise)
        if separator == " ":  # inside values and names far more often than between them
            if any(other in name for other in SEPARATORS for name in rows[at]):
                known = 0  # they are only words of longer names
            return known - 0.5 * bool(known), even - 0.5
        return known, even

    return max((*SEPARATORS, " "), key=merit)


def read_rows(text: TextIO, separator: str) -> Iterator[pl.DataFrame]:
    """Frames of `line` and `cells`. Spaces around a value are dropped, unless it is quoted."""
    line = 1
    while block := text.read(_BLOCK):
        if len(rest := text.readline(LINE_LENGTH)) == LINE_LENGTH:
            raise TooLarge(f"A line after line {line} is longer than {LINE_LENGTH:,} characters.")
        block = decoded(block + rest, line)
        padded = not block.isascii() or any(space in block for space in " \t\v\f" if space != separator)
        if separator == "::" or '"' not in block:
            rows = _split(_lines(block), separator, line, padded)
        elif _quotes_are_idle(lines := _lines(block), separator):
            rows = _split(lines.str.replace_all('"', "", literal=True), separator, line, padded)
        else:
            rows, line = _unquote(io.StringIO(block, newline="").readlines(), text, separator, line)
            yield rows
            continue
        line += rows.height
        yield rows


def swallowed_rows(rows: pl.DataFrame, separator: str) -> list[str]:
    """A note, if two stray quotes may have made one value of several rows. By the rules of CSV they do."""
    if rows["line"][-1] - rows["line"][0] == len(rows) - 1:
        rows = rows.tail(1)  # no other can have more than one line
    for line, cells in rows.filter(pl.col("cells").list.join("").str.contains("\n")).iter_rows():
        lines = separator.join(cell if "\n" in cell else "" for cell in cells).split("\n")
        if len(cells) > 1 and all(text.count(separator) == len(cells) - 1 for text in lines):
            span = f"Lines {line} to {line + len(lines) - 1}"
            return [f"{span} are read as one row, since a quote opens and closes there. Are those stray?"]
    return []


def _lines(block: str) -> pl.Series:
    if "\r" in block:
        block = block.replace("\r\n", "\n").replace("\r", "\n")
    return pl.Series([block.removesuffix("\n")]).str.split("\n").explode()


def _split(lines: pl.Series, separator: str, first: int, padded: bool) -> pl.DataFrame:
    """`padded` is whether a cell may have spaces around it. Looking for them is quicker than stripping."""
    if separator == " ":
        lines = lines.str.strip_chars().str.replace_all(r"[ \t]+", " ")
    cells = lines.str.split(separator)
    if padded and lines.str.contains(rf"[\s--\x{{{ord(separator[0]):x}}}]").any():
        cells = cells.list.eval(pl.element().str.strip_chars())
    return pl.DataFrame({"line": pl.int_range(first, first + len(lines), eager=True), "cells": cells})


def _quotes_are_idle(lines: pl.Series, separator: str) -> bool:
    """Whether every pair of quotes holds a value that needs none, as when a program quotes all text."""
    mark = rf"\x{{{ord(separator):x}}}"
    cell = rf'(?:[^"{mark}]*|"(?:[^"{mark}\s](?:[^"{mark}]*[^"{mark}\s])?)?")'
    return separator != " " and lines.str.contains(f"^{cell}(?:{mark}{cell})*$").all()


def _unquote(lines: list[str], more: TextIO, separator: str, first: int) -> tuple[pl.DataFrame, int]:
    """The rows of `lines`, and the next line's number. The last row may run on into `more`."""
    end = 0  # of the lines that the reader has taken

    def reader(at: int) -> Iterator[list[str]]:
        return csv.reader(feed(at), delimiter=separator, skipinitialspace=True, strict=True)

    def feed(at: int) -> Iterator[str]:
        nonlocal end
        end = at
        while end < len(lines) or extend():
            end += 1
            yield lines[end - 1]

    def extend() -> bool:
        if line := more.readline(LINE_LENGTH):
            lines.append(decoded(line, first + len(lines)))
        return bool(line)

    csv.field_size_limit(LINE_LENGTH)
    start = 0
    stop, records, rows = len(lines), reader(0), []
    while start < len(lines) and (start < stop or len(lines) > stop):
        try:
            cells = _strip_unquoted(next(records), lines[start:end])
        except csv.Error:
            cells, end = _with_stray_quotes(lines[start], separator), start + 1
            records = reader(end)
        rows.append((first + start, cells))
        start = end
    return rows_frame(rows), first + len(lines)


def _strip_unquoted(cells: list[str], lines: list[str]) -> list[str]:
    stripped = list(map(str.strip, cells))
    if stripped == cells:
        return cells
    record = "".join(lines)
    quoted = ('"' + cell.replace('"', '""') + '"' in record for cell in cells)
    return [cell if keep else bare for cell, bare, keep in zip(cells, stripped, quoted, strict=True)]


def _with_stray_quotes(line: str, separator: str) -> list[str]:
    """A line that breaks the quoting rules: a quote is a plain character unless a pair wraps the value."""
    mark = re.escape(separator)
    cell = rf' *"((?:[^"]|"")*)" *| *"((?:[^"\\]|\\.)*)" *|([^{mark}]*)'  # MySQL and PHP write \" for ""
    return [
        doubled.replace('""', '"') or slashed.replace('\\"', '"') or bare.strip()
        for doubled, slashed, bare in re.findall(f"(?:{cell}){mark}", line.rstrip("\r\n") + separator)
    ]
