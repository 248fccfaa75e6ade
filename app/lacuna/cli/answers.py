"""The commands that write the recommender's answers to a file."""

from contextlib import closing
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from lacuna.cli.base import exporting, group, open_engine, progress_bar
from lacuna_client.types.lists import ListQuery

Output = Annotated[Path, typer.Argument(help="A .csv, .tsv, .jsonl, .json or .parquet file.")]

imputing = group("impute", "Fill in ratings, or the blanks of any table.")


def _option(name: str, *flags: str) -> Any:
    description = (ListQuery.model_fields[name].description or "").replace("In a query string, ", "As ")
    return typer.Option(*flags, help=description.replace("param.", ""), rich_help_panel="The lists")


@exporting.command("recommendations")
def export_recommendations(
    file: Output,
    users: Annotated[Path | None, typer.Option(help="A file of user ids.", show_default="all users")] = None,
    titles: Annotated[bool, typer.Option("--titles", help="Add a column of titles.")] = False,
    attributes: Annotated[str, typer.Option(help="Add these as columns: price,brand or all.")] = "",
    m: Annotated[int | None, _option("m", "-m")] = None,
    scenario: Annotated[str | None, _option("scenario")] = None,
    source: Annotated[str | None, _option("source")] = None,
    tag: Annotated[list[str] | None, _option("tag")] = None,
    all_tags: Annotated[list[str] | None, _option("all_tags")] = None,
    not_tag: Annotated[list[str] | None, _option("not_tag")] = None,
    exclude: Annotated[list[str] | None, _option("exclude")] = None,
    keep_seen: Annotated[bool | None, _option("keep_seen", "--keep-seen")] = None,
    seen_kinds: Annotated[list[str] | None, _option("seen_kinds")] = None,
    filter_: Annotated[str | None, _option("filter", "--filter")] = None,
    param: Annotated[list[str] | None, _option("params", "--param", "--params")] = None,
    boost: Annotated[str | None, _option("boost")] = None,
    pin: Annotated[list[str] | None, _option("pin")] = None,
    max_per: Annotated[list[str] | None, _option("max_per")] = None,
    diversity: Annotated[float | None, _option("diversity")] = None,
    explore: Annotated[float | None, _option("explore")] = None,
    explain: Annotated[bool | None, _option("explain", "--explain")] = None,
    preview: Annotated[bool | None, _option("preview", "--preview")] = None,
) -> None:
    """Each user's list: user_id, rank, item_id, score. With a scenario, also its recommendation_id."""
    given = {name.rstrip("_"): value for name, value in locals().items() if value is not None}
    pairs = [
        (name, str(one))
        for name, value in given.items()
        if name in ListQuery.model_fields.keys() - {"attributes"}
        for one in (value if isinstance(value, list) else [value])
    ]
    pairs += [(f"param.{name}", value) for name, _, value in (one.partition("=") for one in param or ())]
    request = ListQuery.from_query(pairs)

    from lacuna.engine import exports
    from lacuna.files.writing import write

    with closing(open_engine(create=False)) as engine, progress_bar() as progress:
        columns = exports.Columns(titles, [name.strip() for name in attributes.split(",") if name.strip()])
        rows = write(file, exports.recommendations(engine, request, users, columns, progress))
        trained = engine.live.state.models.recommender
    typer.echo(
        f"Wrote {rows:,} rows to {file}."
        + ("" if trained else " No recommender is trained yet, so they are by popularity.")
    )


@exporting.command("factors")
def export_factors(file: Output, of: Literal["items", "users"] = "items") -> None:
    """The recommender's vectors: item_id or user_id, and factors."""
    from lacuna.engine import exports
    from lacuna.files.writing import write

    typer.echo(f"Wrote {write(file, exports.factors(open_engine(create=False), of)):,} rows to {file}.")
