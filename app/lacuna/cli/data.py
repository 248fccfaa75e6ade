"""`lacuna import` and `lacuna export` for items and feedback, and `lacuna imports`."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from lacuna.cli import reading
from lacuna.cli.base import exporting, group, importing, open_database, open_engine, progress_bar
from lacuna_client.types.files import ImportOptions

if TYPE_CHECKING:
    from lacuna.engine.progress import Progress
    from lacuna_client.types.events import Entity

_FIELDS = ImportOptions.model_fields

imports = group("imports", "List imports of events, or take one back.")


@contextmanager
def _import_progress(entity: "Entity") -> Iterator["Progress"]:
    """A progress bar, and a warning if the import stops once it has begun to store."""
    stages = set()

    def progress(stage: str, fraction: float) -> None:
        stages.add(stage)
        show(stage, fraction)

    try:
        with progress_bar() as show:
            yield progress
    except BaseException:
        if "storing" in stages:
            undo = ", or see `lacuna imports list` to undo it" if entity == "feedback" else ""
            typer.echo(
                f"The import stopped, and some rows may be stored. Run it again to finish{undo}.", err=True
            )
        raise


def _add_commands(entity: "Entity", fields: str) -> None:
    @importing.command(entity, help=f"Add or update {entity}: {fields}.")
    def import_(
        file: Annotated[Path, typer.Argument(help="Delimited text, JSON, JSON Lines, Parquet or xlsx.")],
        columns: reading.Columns = None,
        header: reading.Header = None,
        separator: reading.Separator = None,
        encoding: reading.Encoding = None,
        sheet: reading.Sheet = None,
        dates: reading.Dates = None,
        decimal: reading.Decimal = None,
        kind: reading.Kind = None,
        attributes: reading.Attributes = None,
        skip_bad: Annotated[bool, typer.Option("--skip-bad", help=_FIELDS["skip_bad"].description)] = False,
        dry_run: Annotated[bool, typer.Option("--dry-run", help=_FIELDS["dry_run"].description)] = False,
        rejects: Annotated[
            Path | None, typer.Option(help="Where --skip-bad puts them.", show_default="FILE.rejects.csv")
        ] = None,
    ) -> None:
        from lacuna.engine.transfer import import_file

        gc.freeze()  # or each collection, and the exit, walks all that the libraries have loaded
        options = ImportOptions(
            columns=columns,
            header=header,
            separator=separator,
            encoding=encoding,
            sheet=sheet,
            dates=dates,
            decimal=decimal,
            kind=kind,
            attributes=attributes,
            skip_bad=skip_bad,
            dry_run=dry_run,
        )
        rejects = rejects or Path(f"{file}.rejects.csv")
        with _import_progress(entity) as progress:
            report = import_file(open_database(), entity, file, options, progress, rejects=rejects)
        typer.echo(report.describe() + ("\nThis was a dry run: nothing was stored." if dry_run else ""))

    @exporting.command(entity, help=f"Write all {entity}, in a form that imports again without loss.")
    def export(
        file: Annotated[Path, typer.Argument(help="A .csv, .tsv, .jsonl, .json or .parquet file.")],
    ) -> None:
        from lacuna.engine.transfer import export_file

        typer.echo(f"Wrote {export_file(open_database(create=False), entity, file):,} rows to {file}.")


_add_commands("items", "item_id, and any of title, description, tags, hidden and attributes")
_add_commands(
    "feedback", "user_id, item_id, and any of kind, rating, weight, timestamp, order_id, quantity and more"
)


@imports.command("list")
def list_imports() -> None:
    """Newest first. One that has stopped half way says what it needs."""
    from lacuna.engine.imports import list_imports

    listed = list_imports(open_engine(create=False)).imports
    typer.echo(f"{'ID':>4}  {'STARTED (UTC)':16}  {'STATE':10}  {'ROWS':>11}  {'CHANGED':>11}  FILE")
    for one in listed:
        started = f"{one.started_at:%Y-%m-%d %H:%M}"
        typer.echo(f"{one.id:>4}  {started}  {one.state:10}  {one.rows:>11,}  {one.changed:>11,}  {one.name}")
        if one.needs:
            typer.echo(f"      {one.needs}")


@imports.command()
def undo(import_id: Annotated[int, typer.Argument(metavar="ID", min=1, max=2**31 - 1)]) -> None:
    """Remove an import's events, and put back those that it overwrote."""
    from lacuna.engine.imports import undo_now

    undone = undo_now(open_engine(create=False), import_id)
    typer.echo(
        f"Undid import {undone.id} of {undone.name}, which had added or changed {undone.changed:,} rows."
    )
