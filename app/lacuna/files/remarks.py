"""What was read in a way that the user may not expect, though no row is wrong."""

from collections.abc import Iterable, Iterator
from itertools import islice

import polars as pl

from lacuna.files.columns import Places
from lacuna.files.dates import parse_times
from lacuna.files.fields import Spelling
from lacuna.files.grid import Grid

VALUE_SHOWN = 60  # characters

_SAMPLE_ROWS = 10_000
_ALTERED_ID = (
    r"^(?:[0-9]+\.0+|[0-9](?:[.,][0-9]+)?[Ee]\+[0-9]{2}|[-0-9]{10}T00:00:00"  # made a number or a date
    r"|#N/A|#[A-Z/0]+[!?]|NULL|\\N|NaN|nan|'.*')$",
    "is kept as an id just as it stands. Did another program alter it?",
)
_GARBLED = (r"Ã[\x80-\xbf]|â€", "looks like text that was read in the wrong encoding.")
_DOUBTS = {
    "user_id": _ALTERED_ID,
    "item_id": _ALTERED_ID,
    "title": _GARBLED,
    "description": _GARBLED,
    "tags": (r"^[^|\[{]*[,;][^|]*$", "is kept as one tag. Put | between tags."),
}


def remarks(grid: Grid, first: pl.DataFrame, places: Places, spelling: Spelling) -> Iterator[str]:
    """Judging by the file's first batch of cells."""
    for field, at in [(name, at) for name in places for at in places[name]]:
        column, cells = f"Column {grid.label(at)}", first[str(at)].head(_SAMPLE_ROWS).drop_nulls()
        if str(at) in spelling.floated:
            yield from (
                f"{column}: ids such as {shown([cell])} are read as whole numbers." for cell in cells.head(1)
            )
        elif spelling.tag_marks.get(str(at)) == ",":
            yield f'{column} is split at commas. To keep one inside a tag, write ["a, b"].'
        elif field in _DOUBTS:
            pattern, doubt = _DOUBTS[field]
            for cell in cells.filter(cells.str.contains(pattern)).head(1):
                yield f"{column}: {shown([cell])} {doubt}"
        elif field == "kind" and len(cells):
            yield f"{column} has kinds such as {shown(cells.unique(maintain_order=True).head(10))}."
        elif field == "timestamp":
            times = parse_times(cells, spelling.dates, spelling.epoch).cast(pl.Datetime("us"))
            if (earliest := times.arg_min()) is not None:  # where a year or a counter would show, as 1970
                yield f"{column}: {shown([cells[earliest]])} is read as {times[earliest]} UTC."
    if spelling.decimal == "comma":
        yield "Numbers are read with a decimal comma."


def shown(cells: Iterable[str]) -> str:
    return ", ".join(repr(cell[:VALUE_SHOWN]) for cell in islice(cells, 30))
