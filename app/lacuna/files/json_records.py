"""JSON Lines and JSON arrays, decoded one record at a time."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TextIO

import polars as pl

from lacuna.files.source import COLUMNS, LINE_LENGTH, decoded
from lacuna_client.errors import Invalid, TooLarge

# An array of records, bare or wrapped as in a request's body.
_WRAPPERS = "items|products|feedback|ratings|events|interactions|pairs|data|rows|records|results"
ARRAY = re.compile(rf'\s*(\{{\s*"({_WRAPPERS})"\s*:\s*)?\[(?=\s*[]{{])')

Record = tuple[int, dict[str, Any] | str, int]
"""A line or record number, the object there or what is wrong with it, and its length as text."""

_TYPES: dict[type, pl.DataType] = {
    **dict.fromkeys([dict, list], pl.Struct({})),
    **dict.fromkeys([float, int], pl.Float64()),
    bool: pl.Boolean(),
    str: pl.String(),
}
_BLOCK = 2**20  # characters
_GAP = re.compile(r"[\s,]*")
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")


def read_lines(text: TextIO) -> Iterator[Record]:
    for line, record in enumerate(iter(lambda: text.readline(LINE_LENGTH), ""), 1):
        if record := decoded(record, line).strip():
            try:
                yield line, _checked(json.loads(record), record), len(record)
            except (ValueError, RecursionError) as error:
                yield line, f"is not JSON: {_reason(error)}", len(record)


def read_array(text: TextIO) -> Iterator[Record]:
    decode = json.JSONDecoder().raw_decode
    buffer, line, number = decoded(text.read(_BLOCK), 1), 1, 1
    opening = ARRAY.match(buffer)
    assert opening, "the caller has matched it"
    at = opening.end()
    while not buffer.startswith("]", at := _past_gap(buffer, at)):
        try:
            value, end = decode(buffer, at)
        except (ValueError, RecursionError) as error:
            # The record may only be cut off by the buffer's end.
            line += buffer.count("\n", 0, at)
            if len(buffer) - at > LINE_LENGTH or not (more := text.read(_BLOCK)):
                raise Invalid(f"Record {number}, on line {line}, is not JSON: {_reason(error)}.") from None
            buffer, at = decoded(buffer[at:] + more, line), 0
        else:
            yield number, _checked(value, buffer[at:end]), end - at
            at, number = end, number + 1
    try:  # without its records, the file must still be one JSON value
        json.loads(opening[0].lstrip() + buffer[at:] + text.read(LINE_LENGTH))
    except (ValueError, RecursionError):
        raise Invalid(f"The JSON array ends after record {number - 1}, but the file goes on.") from None


def cell_frames(
    records: Iterator[Record], names: list[str], types: dict[str, pl.DataType]
) -> Iterator[pl.DataFrame]:
    """Frames of `line`, `fault` and the `text_columns`."""
    for batch in _batches(records):
        objects = [{} if isinstance(record, str) else record for _, record in batch]
        faults = pl.Series(
            [record if isinstance(record, str) else None for _, record in batch], dtype=pl.String
        )
        frame = pl.DataFrame({"line": [line for line, _ in batch], "fault": faults})
        yield frame.with_columns(text_columns(objects, names, types))


def text_columns(
    objects: Sequence[dict[str, Any]], names: list[str], types: dict[str, pl.DataType], first: int = 0
) -> list[pl.Series]:
    """A column of text for each key, numbered from `first`.

    `names` gains each key as it first appears. `types` gains Struct for a key that holds a list or an
    object, else Float64 if it holds a number, Boolean or String.
    """
    names[:] = dict.fromkeys([*names, *(key for record in objects for key in record)])
    if len(names) > COLUMNS:
        raise TooLarge(f"The records have more than {COLUMNS:,} different keys.")
    columns = []
    for at, name in enumerate(names, first):
        values = [record.get(name) for record in objects]
        held = [types.get(name), *(_TYPES.get(type_) for type_ in set(map(type, values)))]
        types.update(next(({name: dtype} for dtype in _TYPES.values() if dtype in held), {}))
        columns.append(pl.Series(str(at), list(map(as_text, values)), pl.String))
    return columns


def padded(frames: Iterable[pl.DataFrame], cells: list[str]) -> Iterator[pl.DataFrame]:
    """The frames, with the columns that only later ones brought."""
    for frame in frames:
        yield frame.with_columns(pl.lit(None, pl.String).alias(cell) for cell in cells if cell not in frame)


def as_text(value: Any) -> str | None:
    """A decoded value as a cell. A whole number has no point, since it may be an id."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, float) and value.is_integer() and abs(value) <= 2**53:
        return str(int(value))
    return repr(value) if type(value) is int else json.dumps(value, ensure_ascii=False, default=str)


def _batches(records: Iterator[Record]) -> Iterator[list[tuple[int, dict[str, Any] | str]]]:
    batch, size = [], 0
    for line, record, length in records:
        batch.append((line, record))
        if (size := size + length) > _BLOCK:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _checked(value: Any, text: str) -> dict[str, Any] | str:
    if not isinstance(value, dict):
        return "is not a JSON object"
    if _SURROGATE.search(text) and re.search("[\ud800-\udfff]", as_text(value) or ""):
        return "holds half of a surrogate pair, which is not a character"
    return value


def _past_gap(buffer: str, at: int) -> int:
    return gap.end() if (gap := _GAP.match(buffer, at)) else at


def _reason(error: Exception) -> str:
    return error.msg if isinstance(error, json.JSONDecodeError) else "it is nested too deeply, or too long"
