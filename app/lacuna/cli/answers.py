"""The commands that write a model's answers to a file."""

from collections import Counter
from pathlib import Path
from typing import Annotated, Literal

import typer

from lacuna.cli import reading
from lacuna.cli.base import exporting, group, open_database, progress_bar
from lacuna.files.options import ReadOptions
from lacuna_client import limits

Output = Annotated[Path, typer.Argument(help="A .csv, .tsv, .jsonl, .json or .parquet file.")]

imputing = group("impute", "Fill in ratings, or the blanks of any table.")


@exporting.command("recommendations")
def export_recommendations(
    file: Output,
    m: Annotated[int, typer.Option("-m", min=1, max=limits.LIST_LENGTH, help="Items for each user.")] = 10,
    tag: Annotated[list[str] | None, typer.Option(help="Only items with any of these tags.")] = None,
) -> None:
    """Every user's best unseen items: user_id, rank, item_id, score."""
    from lacuna.engine import exports
    from lacuna.files.writing import write

    with progress_bar() as progress:
        state = exports.settled_state(open_database())
        rows = write(file, exports.recommendations(state, m, tuple(tag or ()), progress))
    source = "" if state.models.recommender else " No recommender is trained yet, so they are by popularity."
    typer.echo(f"Wrote {rows:,} rows to {file}.{source}")


@exporting.command("titles")
def export_titles(file: Output) -> None:
    """A title for each item that has none: item_id, title. The catalogue is not changed."""
    from lacuna.engine import exports
    from lacuna.files.writing import write

    with progress_bar() as progress:
        state = exports.settled_state(db := open_database())
        untitled = exports.untitled(state)
        rows = write(file, exports.titles(db, state, untitled, progress))
    typer.echo(
        f"Wrote {rows:,} titles to {file}. Skipped {len(untitled) - rows:,} items with nothing to go on."
    )


@exporting.command("factors")
def export_factors(file: Output, of: Literal["items", "users"] = "items") -> None:
    """The recommender's vectors: item_id or user_id, and factors."""
    from lacuna.engine import exports
    from lacuna.files.writing import write

    typer.echo(
        f"Wrote {write(file, exports.factors(exports.settled_state(open_database()), of)):,} rows to {file}."
    )


@imputing.command("pairs")
def impute_pairs(
    source: Annotated[Path, typer.Argument(metavar="IN", help="A file of user_id and item_id.")],
    file: Output,
    intervals: Annotated[bool, typer.Option("--intervals", help="Add low, high and source.")] = False,
    columns: reading.Columns = None,
    header: reading.Header = None,
    separator: reading.Separator = None,
    encoding: reading.Encoding = None,
    sheet: reading.Sheet = None,
) -> None:
    """A rating for each pair: user_id, item_id, rating."""
    from lacuna.engine import exports
    from lacuna.files.rows import read_records
    from lacuna.files.writing import write

    options = ReadOptions(columns=columns, header=header, separator=separator, encoding=encoding, sheet=sheet)
    records, sources = read_records(source, "pairs", options), Counter[str]()
    frames = exports.imputed(exports.settled_state(open_database()), records.batches, sources)
    rows = write(file, (frame if intervals else frame.drop("low", "high", "source") for frame in frames))
    counts = ", ".join(f"{count:,} {name}" for name, count in sources.most_common())
    typer.echo(f"{records.report.describe()}\nWrote {rows:,} ratings to {file}: {counts}.")


@imputing.command("table")
def impute_table(
    source: Annotated[Path, typer.Argument(metavar="IN", help="Blanks are empty cells, ? or NA.")],
    file: Annotated[Path, typer.Argument(metavar="OUT")],
    seed: Annotated[int, typer.Option(min=0)] = 0,
    header: reading.Header = None,
    separator: reading.Separator = None,
    encoding: reading.Encoding = None,
    sheet: reading.Sheet = None,
    decimal: reading.Decimal = None,
) -> None:
    """The same table, with its blanks filled. Nothing is stored."""
    from lacuna.files.table_file import check_output, read_table, write_table

    table = read_table(
        source,
        ReadOptions(header=header, separator=separator, encoding=encoding, sheet=sheet, decimal=decimal),
    )
    check_output(file, table)

    from lacuna_workers.training.monitor import Watched
    from lacuna_workers.training.tables import fill

    with progress_bar() as progress:
        filled = fill(table.frame, seed=seed, monitor=Watched(progress))
    write_table(file, table, filled.table)
    typer.echo("\n".join([*table.notes, filled.report.describe()]))
