"""Setting up `lacuna serve --demo`."""

import os

import typer

from lacuna import keys
from lacuna.demo.setup import set_up
from lacuna.settings import Settings


def prepare(address: str) -> None:
    """Point this process at a store of its own, fill and train it once, and say how to try it."""
    os.environ["LACUNA_HOME"] = str(Settings().home / "demo")
    os.environ["LACUNA_DATABASE_URL"] = os.environ["LACUNA_REDIS_URL"] = ""
    os.environ["LACUNA_SIMULATED"] = "true"
    set_up(settings := Settings(), typer.echo)
    found = keys.load(settings)
    typer.echo(
        f'\n  curl -H "Authorization: Bearer {found["read"][0]}" {address}/users/reader-1/recommendations'
    )
    typer.echo(f"\n  Dashboard: {address}/   Admin key: {found['admin'][0]}\n")
