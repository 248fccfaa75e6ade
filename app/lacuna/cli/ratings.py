"""The command that imputes ratings."""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from lacuna.cli import reading
from lacuna.cli.answers import Output, imputing
from lacuna.cli.base import open_engine
from lacuna_client.types.files import ReadOptions


@imputing.command("pairs")
def impute_pairs(
    source: Annotated[
        Path, typer.Argument(metavar="IN", help="A file of user_id, item_id and perhaps timestamp.")
    ],
    file: Output,
    intervals: Annotated[
        bool, typer.Option("--intervals", help="Add low, high, source and unknown.")
    ] = False,
    columns: reading.Columns = None,
    header: reading.Header = None,
    separator: reading.Separator = None,
    encoding: reading.Encoding = None,
    sheet: reading.Sheet = None,
    dates: reading.Dates = None,
) -> None:
    """A rating for each pair: user_id, item_id, rating."""
    from lacuna.engine import ratings
    from lacuna.files.rows import read_records
    from lacuna.files.writing import write

    options = ReadOptions(
        columns=columns, header=header, separator=separator, encoding=encoding, sheet=sheet, dates=dates
    )
    records, sources = read_records(source, "pairs", options), Counter[str]()
    frames = ratings.export(open_engine(), records.batches, sources)
    rows = write(
        file, (frame if intervals else frame.select("user_id", "item_id", "rating") for frame in frames)
    )
    counts = ", ".join(f"{count:,} {name}" for name, count in sources.most_common())
    typer.echo(f"{records.report.describe()}\nWrote {rows:,} ratings to {file}: {counts}.")
