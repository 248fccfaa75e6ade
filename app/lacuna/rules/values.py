"""A JSON value as rules see it: a number to order it by, and a key that tells it from other values.

Types are per value, so a mistyped one touches no other. Text that spells a number, a boolean or an ISO
date has that number too, because feeds and query strings carry all three as text.
"""

import re
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from hashlib import blake2b
from math import isfinite, nan
from typing import Any, NamedTuple

NULL, NUMBER, LIST, TEXT = range(4)  # a key's lowest two bits; the rest is a hash of the value's spelling
KIND = 3
DAY = 86_400

_EXACT = 2**53  # a larger integer is an id, which a float would confuse with its neighbours
_DECIMAL = re.compile(r"\s*[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?\s*", re.ASCII)
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_BOOLEANS = {"true": 1.0, "false": 0.0}


class Value(NamedTuple):
    number: float = nan  # always this one NaN, so that equal values make equal tuples
    key: int = NULL
    text: str = ""
    members: tuple["Value", ...] = ()  # of a list


MISSING = Value()


def value_of(raw: Any) -> Value:
    """An object counts as an empty list. A list's nulls, lists and objects are left out."""
    if raw is None:
        return MISSING
    if isinstance(raw, str | int | float):
        return _scalar(raw)
    members = () if isinstance(raw, dict) else raw
    return Value(key=LIST, members=tuple(_scalar(m) for m in members if isinstance(m, str | int | float)))


@lru_cache(2**14)
def _scalar(raw: str | float) -> Value:
    if isinstance(raw, str):
        return Value(_spelled(raw), _hash(raw) | TEXT, raw)
    if isinstance(raw, int) and abs(raw) > _EXACT:
        return _scalar(str(raw))
    number = raw + 0.0
    return Value(number, _hash(repr(number).removesuffix(".0")) | NUMBER) if isfinite(number) else MISSING


def _hash(spelling: str) -> int:
    digest = blake2b(spelling.encode(errors="surrogatepass"), digest_size=8).digest()
    return int.from_bytes(digest) & ~KIND


def _spelled(text: str) -> float:
    """The number that a text spells. That of a date is its days since 1970."""
    if _DECIMAL.fullmatch(text):
        return number if isfinite(number := float(text)) else nan
    if _DATE.match(text):
        with suppress(ValueError):
            moment = datetime.fromisoformat(text)
            return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() / DAY
    return _BOOLEANS.get(text.lower(), nan)
