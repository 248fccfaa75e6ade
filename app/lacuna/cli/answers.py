"""The commands that write a model's answers to a file."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from lacuna.cli.base import exporting, group, open_database, progress_bar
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
    from lacuna_client.types.lists import ListQuery

    with progress_bar() as progress:
        state = exports.settled_state(open_database())
        rows = write(file, exports.recommendations(state, ListQuery(m=m, tag=tuple(tag or ())), progress))
    source = "" if state.models.recommender else " No recommender is trained yet, so they are by popularity."
    typer.echo(f"Wrote {rows:,} rows to {file}.{source}")


@exporting.command("factors")
def export_factors(file: Output, of: Literal["items", "users"] = "items") -> None:
    """The recommender's vectors: item_id or user_id, and factors."""
    from lacuna.engine import exports
    from lacuna.files.writing import write

    typer.echo(
        f"Wrote {write(file, exports.factors(exports.settled_state(open_database()), of)):,} rows to {file}."
    )
