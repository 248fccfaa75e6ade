"""The command groups, and what every command shares."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import typer

if TYPE_CHECKING:
    from lacuna.engine import Engine
    from lacuna.store.database import Database

cli = typer.Typer(
    help="Recommendations, rating imputation and title generation.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def group(name: str, summary: str) -> typer.Typer:
    commands = typer.Typer(help=summary, no_args_is_help=True)
    cli.add_typer(commands, name=name)
    return commands


importing = group("import", "Read items or feedback from a file.")
exporting = group("export", "Write data or a model's answers to a file.")


def open_database(*, upgrade: bool = False, create: bool = True) -> "Database":
    from lacuna.settings import Settings
    from lacuna.store.database import Database

    return Database(Settings(), upgrade=upgrade, create=create)


def open_engine(*, create: bool = True) -> "Engine":
    from lacuna.engine import Engine

    return Engine(open_database(create=create))


@contextmanager
def progress_bar() -> Iterator[Callable[[str, float], None]]:
    """Yields a function of a stage and a fraction. It draws only on a terminal."""
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("starting", total=1)
        yield lambda stage, fraction: bar.update(task, description=stage, completed=fraction)
