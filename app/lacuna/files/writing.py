"""Writing frames to a file, whole or not at all. The suffix chooses the format."""

import gzip
import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import BinaryIO, cast

import polars as pl
from polars.io.plugins import register_io_source

from lacuna import atomic
from lacuna.files.formulas import escape
from lacuna.files.spool import Spool
from lacuna_client.errors import Invalid

SEPARATORS = {".csv": ",", ".tsv": "\t"}
FORMATS = (*SEPARATORS, ".jsonl", ".ndjson", ".json", ".parquet")

_TIME = "%Y-%m-%dT%H:%M:%S%.fZ"


def suffix_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def format_of(path: Path) -> str:
    if (suffix := suffix_of(path)) not in FORMATS:
        raise Invalid(f"The name {path.name!r} must end in one of {', '.join(FORMATS)}.")
    if suffix == ".parquet" and path.suffix.lower() == ".gz":
        raise Invalid("Parquet is already compressed: leave out the .gz.")
    return suffix


def check_target(path: Path) -> None:
    if not path.parent.is_dir():
        raise Invalid(f"The folder {path.parent} does not exist.")
    if path.exists() and not path.is_file():
        raise Invalid(f"{path} is not an ordinary file, so it cannot be replaced.")


def write(path: Path, frames: Iterable[pl.DataFrame], *, embedded_json: Iterable[str] = ()) -> int:
    """Write frames of one schema, and count their rows. To get a header with no rows, give an empty frame.

    `embedded_json` names columns of JSON text, which JSON formats hold as values and not as strings.
    The path is checked before the first frame is asked for.
    """
    suffix, rows = format_of(path), 0

    def counted() -> Iterator[pl.DataFrame]:
        nonlocal rows
        for frame in frames:
            rows += frame.height
            yield frame

    with replacing(path) as file:
        if suffix == ".parquet":
            _write_parquet(file, counted())
        elif suffix in SEPARATORS:
            for at, frame in enumerate(counted()):
                header = [] if at else [pl.DataFrame({name: [name] for name in frame.columns})]
                for part in (*header, frame):
                    write_delimited(file, part.select(map(_as_cell, part)), SEPARATORS[suffix])
        else:
            lines = (_json_lines(frame, list(embedded_json)) for frame in counted())
            _write_json(file, lines, array=suffix == ".json")
    return rows


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is complete. It is packed if the name ends in .gz."""
    check_target(path)
    try:
        with atomic.replacing(path) as draft, draft.open("wb") as file:
            if path.suffix.lower() == ".gz":
                with gzip.GzipFile(path.name, "wb", compresslevel=3, fileobj=file) as packed:
                    yield cast(BinaryIO, packed)
            else:
                yield file
    except OSError as error:
        raise Invalid(f"{path} cannot be written: {error.strerror or error}.") from None


def write_delimited(file: BinaryIO, cells: pl.DataFrame, separator: str) -> None:
    """Rows as they stand. Text with a space at either end is quoted too, which keeps it on the way back."""
    text = pl.col(pl.String)
    if separator != "::":
        fragile = text.str.contains(rf'["\r\n\x{{{ord(separator):x}}}]|^[\s\x1c-\x1f]|[\s\x1c-\x1f]$')
        quoted = '"' + text.str.replace_all('"', '""', literal=True) + '"'
        cells = cells.with_columns(pl.when(fragile).then(quoted).otherwise(text).name.keep())
    lines = cells.select(pl.concat_str(pl.all().cast(pl.String).fill_null(""), separator=separator))
    _write_lines(file, lines.to_series())


def _write_lines(file: BinaryIO, lines: pl.Series) -> None:
    file.write(lines.to_frame().write_csv(include_header=False, quote_style="never").encode())


def _as_cell(column: pl.Series) -> pl.Expr:
    value, dtype = pl.col(column.name), column.dtype
    if dtype == pl.Datetime:
        return value.dt.to_string(_TIME)
    if dtype == pl.List(pl.String):
        # Tags are joined by |, unless they would not come back from that.
        fragile = value.list.eval(pl.element().str.contains(r"\||^[\s\[{]|\s$")).list.any()
        value = (
            pl.when(fragile | (value.list.len() == 0)).then(_as_json(value)).otherwise(value.list.join("|"))
        )
    elif dtype.is_nested():
        return _as_json(value).alias(column.name)
    elif dtype not in (pl.String, pl.Categorical, pl.Enum):
        return value
    return escape(value.cast(pl.String)).alias(column.name)


def _as_json(value: pl.Expr) -> pl.Expr:
    return pl.struct(v=value).struct.json_encode().str.strip_prefix('{"v":').str.strip_suffix("}")


def _json_lines(frame: pl.DataFrame, embedded: list[str]) -> pl.Series:
    frame = frame.with_columns(pl.col(pl.Datetime).dt.to_string(_TIME))
    plain = pl.struct(pl.exclude(embedded)).struct.json_encode().str.strip_suffix("}")
    nested = [f",{json.dumps(name)}:" + pl.col(name).fill_null("null") for name in embedded if name in frame]
    return frame.select(pl.concat_str(plain, *nested, pl.lit("}"))).to_series()


def _write_json(file: BinaryIO, batches: Iterator[pl.Series], array: bool) -> None:
    if not array:
        for lines in batches:
            _write_lines(file, lines)
        return
    file.write(b"[")
    for at, lines in enumerate(lines for lines in batches if len(lines)):
        file.write(((",\n" if at else "\n") + lines.str.join(",\n").item()).encode())
    file.write(b"\n]\n")


def _write_parquet(file: BinaryIO, frames: Iterator[pl.DataFrame]) -> None:
    # Polars pulls frames from its own threads, where the caller's cursors and errors do not belong.
    first = next(frames, pl.DataFrame())
    spool = Spool(chain([first], frames))
    register_io_source(lambda *_: iter(spool), schema=first.schema).sink_parquet(file)
