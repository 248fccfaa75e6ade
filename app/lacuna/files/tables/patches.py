"""Setting some cells of delimited text or JSON, with every other character left as it is."""

import io
import json
import re
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import accumulate, pairwise
from typing import NamedTuple

from lacuna.files.json_records import ARRAY


class Cell(NamedTuple):
    """What to put in a cell."""

    text: str  # as the column spells it
    number: str | None = None  # spelled plainly, if it is one
    like: int | None = None  # the line of a known cell in this column, whose type and format it takes
    same: bool = False  # whether it is that cell's value


Edits = dict[int, dict[int, Cell]]
"""By line, and then by column."""

Span = tuple[int, int]

_DECODE = json.JSONDecoder().raw_decode
_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_PUNCTUATION = re.compile(r"[\s,:]*")


def patch_delimited(
    text: str, separator: str, lines: Sequence[int], edits: Edits, width: int, added: int
) -> str:
    """`lines` are where the rows start. Each row in `edits` gets `added` cells after its `width`."""
    starts = list(_line_starts(text))
    changes: list[tuple[Span, str]] = []
    for line, following in pairwise([*lines, len(starts)]):
        if (cells := edits.get(line)) is None:
            continue
        spans = _cell_spans(text, separator, starts[line - 1], starts[following - 1])[:width]
        written = {at: _quoted(cell.text, separator) for at, cell in cells.items()}
        changes += [(spans[at], written[at]) for at in sorted(written) if at < len(spans)]
        more = range(len(spans), width + added if added else max(written) + 1)
        end = spans[-1][1]
        changes.append(
            ((end, end), "".join(separator + written.get(at, _quoted("", separator)) for at in more))
        )
    return _spliced(text, changes)


def patch_json(text: str, names: Sequence[str], edits: Edits, array: bool) -> str:
    """A key that a record lacks is added at its end."""
    starts = dict(enumerate(_record_starts(text) if array else _line_starts(text), 1))

    @cache
    def known(line: int, name: str) -> str:
        return text[slice(*_members(text, starts[line])[0][name])]

    def written(name: str, cell: Cell) -> str:
        like = known(cell.like, name) if cell.like else ""
        if cell.same:
            return like
        numeric = _NUMBER.fullmatch(cell.number or "") and not like.startswith('"')
        return cell.number if numeric and cell.number else json.dumps(cell.text)

    changes: list[tuple[Span, str]] = []
    for line in sorted(edits):
        members, end = _members(text, starts[line])
        values = {names[at]: written(names[at], cell) for at, cell in edits[line].items()}
        changes += sorted((members[name], value) for name, value in values.items() if name in members)
        added = [f", {json.dumps(name)}: {value}" for name, value in values.items() if name not in members]
        changes.append(((end, end), "".join(added)))
    return _spliced(text, changes)


def _spliced(text: str, changes: list[tuple[Span, str]]) -> str:
    parts, done = [], 0
    for (start, end), new in changes:
        parts += [text[done:start], new]
        done = end
    return "".join([*parts, text[done:]])


@cache
def _cell(separator: str) -> re.Pattern[str]:
    """A cell, as `delimited` reads it: its leading spaces, its value, and the separator if one follows."""
    space, mark = (" \t", r"[ \t]++(?=\S)") if separator == " " else (" ", f" *+{re.escape(separator)}")
    quoted = "" if separator == "::" else r'"(?:[^"]|"")*"|"(?:[^"\\]|\\.)*"|'
    bare = rf"(?:[{space}]*+[^{space}\r\n])*?"
    return re.compile(rf"[{space}]*+({quoted}{bare})(?:({mark})|[{space}]*+(?=[\r\n]|\Z))")


def _cell_spans(text: str, separator: str, start: int, end: int) -> list[Span]:
    spans = []
    while found := _cell(separator).match(text, start, end):
        spans.append(found.span(1))
        if found[2] is None:
            break
        start = found.end()
    return spans


def _quoted(text: str, separator: str) -> str:
    fragile = text != text.strip() or any(mark in text for mark in (separator, '"', "\r", "\n"))
    if separator != "::" and (fragile or (separator == " " and not text)):
        return '"' + text.replace('"', '""') + '"'
    return text


def _line_starts(text: str) -> Iterator[int]:
    return accumulate(map(len, io.StringIO(text, newline="")), initial=0)


def _record_starts(text: str) -> Iterator[int]:
    opening = ARRAY.match(text)
    assert opening, "the file has been read as an array"
    at = _past_punctuation(text, opening.end())
    while text[at] != "]":
        yield at
        at = _past_punctuation(text, _DECODE(text, at)[1])


def _members(text: str, start: int) -> tuple[dict[str, Span], int]:
    """Where each value of the next object is, and where the last one ends."""
    members, end = {}, text.index("{", start) + 1
    while text[at := _past_punctuation(text, end)] != "}":
        name, at = _DECODE(text, at)
        end = _DECODE(text, at := _past_punctuation(text, at))[1]
        members[name] = at, end
    return members, end


def _past_punctuation(text: str, at: int) -> int:
    return gap.end() if (gap := _PUNCTUATION.match(text, at)) else at
