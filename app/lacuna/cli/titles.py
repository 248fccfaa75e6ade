"""The command that writes titles."""

import typer

from lacuna.cli.answers import Output
from lacuna.cli.base import exporting, open_database, progress_bar


@exporting.command("titles")
def export_titles(file: Output) -> None:
    """A title for each item that has none: item_id, title. The catalogue is not changed."""
    from lacuna.engine import exports, titles
    from lacuna.files.writing import write

    with progress_bar() as progress:
        state = exports.settled_state(db := open_database())
        untitled = titles.untitled(state)
        rows = write(file, titles.export(db, state, untitled, progress))
    typer.echo(
        f"Wrote {rows:,} titles to {file}. Skipped {len(untitled) - rows:,} items with too little to go on."
    )
