"""Keeping text from running as a formula in a spreadsheet.

An apostrophe goes before text that starts like a formula, and before text that already starts like an
escaped one, so that taking one apostrophe off gives the same text back.
"""

import polars as pl

_TRIGGER = r"\s*[-=+@]|[\t\r]"
_NUMBER = r"[-+](?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?$"


def escape(text: pl.Expr) -> pl.Expr:
    risky = text.str.contains(f"^'*(?:{_TRIGGER})") & ~text.str.contains(f"^'*{_NUMBER}")
    return pl.when(risky).then("'" + text).otherwise(text)


def unescape(text: pl.Series) -> pl.Series:
    """Also reads ="007", the formula with which programs make a spreadsheet keep leading zeros."""
    if text.str.starts_with('="').any():
        text = text.str.replace(r'^="([^"]*)"$', "$1")
    if not text.str.starts_with("'").any():
        return text
    escaped = text.str.contains(f"^'+(?:{_TRIGGER})") & ~text.str.contains(f"^'+{_NUMBER}")
    return text.str.slice(1).zip_with(escaped, text)
