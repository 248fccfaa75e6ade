"""`lacuna impute table`."""

from pathlib import Path
from typing import Annotated

import typer

from lacuna.cli import reading
from lacuna.cli.answers import imputing
from lacuna.cli.base import progress_bar
from lacuna_client.types.tables import TableOptions


@imputing.command("table")
def impute_table(
    source: Annotated[Path, typer.Argument(metavar="IN", help="Blanks are empty cells, ? or NA.")],
    file: Annotated[Path, typer.Argument(metavar="OUT")],
    blanks: Annotated[str | None, reading.option("blanks")] = None,
    intervals: Annotated[bool, reading.option("intervals", "--intervals")] = False,
    mark: Annotated[bool, reading.option("mark", "--mark")] = False,
    seed: Annotated[int, reading.option("seed")] = 0,
    header: reading.Header = None,
    separator: reading.Separator = None,
    encoding: reading.Encoding = None,
    sheet: reading.Sheet = None,
    decimal: reading.Decimal = None,
) -> None:
    """The same table, with its blanks filled. Nothing is stored."""
    from lacuna_workers.training.monitor import Watched
    from lacuna_workers.training.tables import fill_file

    options = TableOptions(
        blanks=blanks,
        intervals=intervals,
        mark=mark,
        seed=seed,
        header=header,
        separator=separator,
        encoding=encoding,
        sheet=sheet,
        decimal=decimal,
    )
    with progress_bar() as progress:
        report = fill_file(source, file, options, Watched(progress))
    typer.echo(report.describe())
