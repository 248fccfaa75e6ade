"""Parquet, as columns of text."""

import os
from collections.abc import Iterator
from typing import BinaryIO

import polars as pl

from lacuna.files.json_records import as_text
from lacuna.files.source import check_size
from lacuna_client.errors import Invalid

# Arrow lets a zone be an offset, such as +05:30, which Polars would refuse. Times are read in UTC.
os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")

_BATCH_ROWS, _BATCH_BYTES = 100_000, 2**23
_DAMAGE = (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError)


def read_parquet(file: BinaryIO) -> tuple[pl.Schema, Iterator[pl.DataFrame]]:
    """The file's own types, and frames of `line`, `fault` and the cells."""
    table = pl.scan_parquet(file)
    try:
        schema = table.collect_schema()
        rows = table.select(pl.len()).collect().item()
    except _DAMAGE as error:
        raise _damaged(error) from None
    check_size(rows * len(schema))  # a cell is a byte at the least
    return schema, _frames(table, rows)


def _frames(table: pl.LazyFrame, rows: int) -> Iterator[pl.DataFrame]:
    line, size = 1, 0.0
    try:
        row_bytes = table.head(100).collect().estimated_size() // 100 + 1
        for batch in table.collect_batches(chunk_size=min(_BATCH_ROWS, int(_BATCH_BYTES // row_bytes) + 1)):
            cells = pl.DataFrame({str(at): _text(column) for at, column in enumerate(batch)})
            size += cells.estimated_size()
            check_size(size, (line + batch.height) / (rows + 1))
            yield cells.with_columns(line=pl.int_range(pl.len()) + line, fault=pl.lit(None, pl.String))
            line += batch.height
    except _DAMAGE as error:
        raise _damaged(error) from None


def _text(column: pl.Series) -> pl.Series:
    if isinstance(column.dtype, pl.BaseExtension):  # such as JSON
        column = column.ext.storage()
    if isinstance(column.dtype, pl.Datetime) and column.dtype.time_zone:
        column = column.to_physical().cast(pl.Datetime(column.dtype.time_unit, "UTC"))
    if column.dtype == pl.Binary:
        return pl.Series(
            [value and _bytes_text(value) for value in column.replace(b"", None)], dtype=pl.String
        )
    if column.dtype.is_nested() or column.dtype == pl.Duration:
        return pl.Series(map(as_text, column.to_list()), dtype=pl.String)
    text = column.cast(pl.String)
    # Integer ids come as floats from pandas, once one is missing, and as decimals from warehouses.
    return text.str.replace(r"\.0+$", "") if column.dtype.is_float() or column.dtype.is_decimal() else text


def _bytes_text(value: bytes) -> str:
    """Older writers store text as bare bytes. Other bytes, such as a UUID's, are given in hexadecimal."""
    text = value.decode(errors="surrogateescape")
    return text if "".join(text.split()).isprintable() else value.hex()


def _damaged(error: BaseException) -> Invalid:
    return Invalid(f"The Parquet file is damaged: {str(error)[:200]}")
