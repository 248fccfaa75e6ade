"""Dates, times and epoch numbers, as microseconds since 1970 in UTC."""

from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime
from functools import partial

import polars as pl

from lacuna.files.conventions import Question
from lacuna.files.grid import Grid
from lacuna_client.errors import Invalid
from lacuna_client.types.events import YEARS

NO_TIME = r"^(?:0000-00-00|0001-01-01)"  # MySQL's, and Go's and .NET's

_FIRST, _END = (
    int(datetime(year, 1, 1, tzinfo=UTC).timestamp()) * 10**6 for year in (YEARS[0], YEARS[1] + 1)
)

_START, _MARK, _YEAR = r"^(?:[A-Za-z]+,? )?", "[-./] ?", r"[0-9]{2}"
_MONTH, _LATE_DAY = "(?:0?[1-9]|1[0-2])", "(?:1[3-9]|2[0-9]|3[01])"
_SWAPPABLE = "|".join(
    f"0?{a}{_MARK}0?(?:{'|'.join(str(b) for b in range(1, 13) if b != a)})" for a in range(1, 13)
)
_DAY_OR_MONTH = Question(
    "dates",
    "which part is the day and which the month",
    unclear=f"{_START}(?:{_SWAPPABLE}){_MARK}{_YEAR}",
    proofs={
        "day-first": f"{_START}{_LATE_DAY}{_MARK}{_MONTH}{_MARK}{_YEAR}",
        "month-first": f"{_START}{_MONTH}{_MARK}{_LATE_DAY}{_MARK}{_YEAR}",
    },
)
_TRIPLE = f"{_START}[0-9]{{1,2}}{_MARK}[0-9]{{1,2}}{_MARK}[0-9]"
_YEAR_FIRST = f"{_START}({_YEAR}){_MARK}{_MONTH}{_MARK}(0?[1-9]|[12][0-9]|3[01])(?:$|[ T,])"
_MOST_YEARS = 12  # a first part that takes more values is the day

_NUMBER = r"^[-+]?[0-9]+(?:[.,][0-9]*)?(?:[eE][-+]?[0-9]+)?$"
_SERIAL = r"^[2-7][0-9]{4}(?:[.,][0-9]+)?$"  # a spreadsheet's count of days, from 1954 to 2119
_SERIAL_OF_1970 = 25_569
_COMPACT = r"^(?:19|20)[0-9]{2}(?:0[1-9]|1[0-2])[0-3][0-9](?:[0-9]{6})?$"  # 20240131, 20240131120000
_ISO = [f"%Y-%m-%d{gap}%H:%M:%S%.f{zone}" for zone in ("%#z", "") for gap in "T "]
_YEAR_LAST = r"^(.+?) +([0-9]+:.+) ([0-9]{4})$"  # Fri Aug 25 13:55:02 -0700 2017, as C and Ruby write it
_PARTS = (
    r"(?i)^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(?<day>.+?)"
    r"(?:(?:T|,? +(?:at )?)(?<hour>[0-9]{1,2}):(?<minute>[0-5][0-9])"
    r"(?::(?<second>[0-5][0-9](?:[.,][0-9]+)?))?"
    r"\s*(?<half>[ap]m)?\s*(?:Z|UTC|GMT)?"
    r"(?:(?<sign>[-+])(?<hours>[01][0-9]):?(?<minutes>[0-5][0-9])?"
    r"(?: \([a-z ]+\)| [a-z]{3,5}| [-+][0-9]+)?)?)?$"
)


def date_order(grid: Grid, batches: Iterable[pl.DataFrame], columns: Sequence[int]) -> str:
    """The order that the dates prove. 24-03-15 proves none: it is a day in 2015, or one in 2024."""
    dated, firsts, doubt, rival = [], set(), None, True
    for batch in batches if columns else ():
        cells = batch[cell := str(columns[0])]
        if (triples := batch.select("line", cell).filter(cells.str.contains(_TRIPLE))).is_empty():
            continue
        dated.append(triples := triples.unique(cell, keep="first", maintain_order=True))
        first, last = triples[cell].str.extract_groups(_YEAR_FIRST).struct.unnest()
        firsts |= set(first.unique())
        rival = rival and not first.has_nulls() and len(firsts) <= _MOST_YEARS
        for line, text in triples.filter(first != last).head(1).rows():
            doubt = doubt or f"{grid.unit.title()} {line}, column {grid.label(columns[0])}: {text!r}"
    if rival and doubt:
        raise Invalid(
            f"{doubt} does not show which part is the year, and no other value settles it. "
            "Set --dates year-first, --dates day-first or --dates month-first."
        )
    return _DAY_OR_MONTH.settle(grid, dated, columns)


def counts_from_epoch(columns: Iterable[pl.Series]) -> bool:
    """Whether a column's numbers are epoch times. They are not if every one spells a calendar date."""
    return any(
        (cells.str.contains(_NUMBER) & ~cells.str.contains(f"{_SERIAL}|{_COMPACT}")).any()
        for cells in columns
    )


def parse_times(cells: pl.Series, order: str, epoch: bool) -> pl.Series:
    """Null where a cell is no time. A time with no zone is in UTC."""
    readers: list[Callable[[pl.Series], pl.Series]] = [
        _epoch if epoch else _calendar_number,
        *(partial(_strptime, form=form) for form in _ISO),
        partial(_spelled, order=order),
    ]
    times = pl.repeat(None, len(cells), dtype=pl.Int64, eager=True)
    for read in readers:
        left = (times.is_null() & cells.is_not_null()).arg_true()
        if left.is_empty():
            break
        found = read(cells if (whole := len(left) == len(cells)) else cells.gather(left))
        found = pl.select(pl.when(found.is_between(_FIRST, _END - 1)).then(found)).to_series()
        times = found if whole else times.scatter(left, found)
    return times


def _epoch(cells: pl.Series) -> pl.Series:
    """Seconds, milliseconds, microseconds or nanoseconds, told apart by size."""
    whole = cells.cast(pl.Int64, strict=False)
    if whole.null_count():
        number = cells.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    else:
        number = whole
    size = number.cast(pl.Float64).abs()
    micros = (
        pl.when(size <= 2e10)
        .then(number * 10**6)
        .when(size <= 2e13)
        .then(number * 10**3)
        .when(size <= 2e16)
        .then(number)
        .otherwise(number // 10**3)
    )
    return pl.select(micros.round().cast(pl.Int64, strict=False)).to_series()


def _calendar_number(cells: pl.Series) -> pl.Series:
    days = cells.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False) - _SERIAL_OF_1970
    serial = (days * 86_400).round().cast(pl.Int64, strict=False) * 10**6
    compact = _strptime(cells.str.pad_end(14, "0"), "%Y%m%d%H%M%S")
    times = pl.when(cells.str.contains(_SERIAL)).then(serial).when(cells.str.contains(_COMPACT)).then(compact)
    return pl.select(times).to_series()


def _strptime(cells: pl.Series, form: str) -> pl.Series:
    times = cells.str.to_datetime(form, time_unit="us", strict=False, cache=False).dt.epoch("us")
    return times.set(~cells.str.contains("^[0-9]{4}"), None)


def _spelled(cells: pl.Series, order: str) -> pl.Series:
    """Any other usual spelling: a day in numbers or words, then perhaps a time and an offset."""
    cells = cells.str.strip_chars().str.replace(_YEAR_LAST, "$1 $3 $2")
    parts = cells.str.extract_groups(_PARTS).struct.unnest()

    def number(part: str) -> pl.Expr:
        return pl.col(part).str.replace(",", ".", literal=True).cast(pl.Float64).fill_null(0)

    words = pl.col("day").str.replace(r"([0-9])(?:st|nd|rd|th)\b", "$1").str.replace_all(r"[-./,\s]+", " ")
    forms = ["%d %B", "%B %d", "%d %m" if order == "day-first" else "%m %d"]
    forms = [f"{form} {year}" for year in ("%y", "%Y") for form in forms] + ["%Y %m %d", "%Y %B %d"]
    if order == "year-first":
        forms = ["%y %m %d", "%Y %m %d"]
    dates = [words.str.to_date(form, strict=False) for form in forms]
    day = pl.coalesce(pl.when(date.dt.year() >= 1000).then(date) for date in dates)

    half, hour = pl.col("half").str.to_lowercase(), number("hour")
    hour = (
        pl.when(half.is_null() & (hour < 24))
        .then(hour)
        .when(hour <= 12)
        .then(hour % 12 + 12 * (half == "pm"))
    )
    offset = (60 * number("hours") + number("minutes")) * pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
    seconds = 60 * (60 * hour + number("minute") - offset) + number("second")
    return parts.select(day.dt.epoch("us") + (seconds * 1e6).round().cast(pl.Int64)).to_series()
