"""Parquet, as columns of text."""

from collections.abc import Iterator
from typing import BinaryIO

import polars as pl

from app.errors import Invalid
from app.files.json_records import as_text
from app.files.source import check_size

_BATCH = 100_000
_DAMAGE = (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError)


def read_parquet(file: BinaryIO) -> tuple[pl.Schema, Iterator[pl.DataFrame]]:
    """The file's own types, and frames of `line`, `fault` and the cells."""
    table = pl.scan_parquet(file)
    try:
        schema = table.collect_schema()
        check_size(table.select(pl.len()).collect().item() * len(schema))  # a cell is a byte at the least
    except _DAMAGE as error:
        raise _damaged(error) from None
    return schema, _frames(table)


def _frames(table: pl.LazyFrame) -> Iterator[pl.DataFrame]:
    line, size = 1, 0.0
    try:
        for batch in table.collect_batches(chunk_size=_BATCH):
            cells = pl.DataFrame({str(at): _text(column) for at, column in enumerate(batch)})
            size += cells.estimated_size()
            check_size(size)
            yield cells.with_columns(line=pl.int_range(pl.len()) + line, fault=pl.lit(None, pl.String))
            line += batch.height
    except _DAMAGE as error:
        raise _damaged(error) from None


def _text(column: pl.Series) -> pl.Series:
    if column.dtype.is_nested() or column.dtype in (pl.Duration, pl.Binary):
        values = (value.hex() if isinstance(value, bytes) else value for value in column.to_list())
        return pl.Series(map(as_text, values), dtype=pl.String)
    text = column.cast(pl.String)
    # pandas turns a column of integer ids into floats as soon as one is missing.
    return text.str.strip_suffix(".0") if column.dtype.is_float() else text


def _damaged(error: BaseException) -> Invalid:
    return Invalid(f"The Parquet file is damaged: {str(error)[:200]}")
