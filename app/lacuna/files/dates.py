"""Dates, times and epoch numbers, as microseconds since 1970 in UTC."""

from collections.abc import Callable, Iterable
from functools import partial

import polars as pl

from lacuna.files.conventions import Question

_FIRST, _LAST = -30_610_224_000 * 10**6, 253_402_300_800 * 10**6 - 1  # the years 1000 to 9999

_START, _MARK, _YEAR = r"^(?:[A-Za-z]+,? )?", "[-./] ?", r"[0-9]{2}"
_MONTH, _LATE_DAY = "(?:0?[1-9]|1[0-2])", "(?:1[3-9]|2[0-9]|3[01])"
_SWAPPABLE = "|".join(
    f"0?{a}{_MARK}0?(?:{'|'.join(str(b) for b in range(1, 13) if b != a)})" for a in range(1, 13)
)
DATE_ORDER = Question(
    "dates",
    "which part is the day and which the month",
    unclear=f"{_START}(?:{_SWAPPABLE}){_MARK}{_YEAR}",
    proofs={
        "day-first": f"{_START}{_LATE_DAY}{_MARK}{_MONTH}{_MARK}{_YEAR}",
        "month-first": f"{_START}{_MONTH}{_MARK}{_LATE_DAY}{_MARK}{_YEAR}",
    },
)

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
    r"(?:(?<sign>[-+])(?<hours>[01][0-9]):?(?<minutes>[0-5][0-9])?(?: \([a-z ]+\))?)?)?$"
)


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
        found = read(cells.gather(left))
        times.scatter(left, found.set(~found.is_between(_FIRST, _LAST), None))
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
