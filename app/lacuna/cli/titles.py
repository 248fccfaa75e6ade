"""The command that writes titles."""

from collections import Counter

import typer

from lacuna.cli.answers import Output
from lacuna.cli.base import exporting, open_engine, progress_bar


@exporting.command("titles")
def export_titles(file: Output) -> None:
    """A title for each item that has none: item_id, title. The catalogue is not changed."""
    from lacuna.engine import titles
    from lacuna.files.writing import write

    skipped = Counter[str]()
    with progress_bar() as progress:
        rows = write(file, titles.export(open_engine(), progress, skipped))
    typer.echo(f"Wrote {rows:,} titles to {file}. Skipped {skipped.total():,} items.")
    for reason, count in skipped.most_common():
        typer.echo(f"  {count:,} where {reason}")
