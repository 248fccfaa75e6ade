"""Setting up `lacuna serve --demo`."""

import os

import typer

from lacuna import keys
from lacuna.demo.books import SHELVES as SHELVES
from lacuna.demo.books import bookshop as bookshop
from lacuna.engine import Engine, admin
from lacuna.settings import Settings
from lacuna.store import upserts, versions
from lacuna.store.database import Database
from lacuna_client.types.admin import Model, Retrain


def prepare(address: str) -> None:
    """Point this process at a store of its own, fill and train it once, and say how to try it."""
    os.environ["LACUNA_HOME"] = str(Settings().home / "demo")
    os.environ["LACUNA_DATABASE_URL"] = os.environ["LACUNA_REDIS_URL"] = ""
    os.environ.setdefault("LACUNA_ENCODER", "none")  # so that the demo downloads nothing
    db = Database(Settings())
    models: tuple[Model, ...] = ("recommender", "imputer")
    with db.read() as connection:
        untrained = [model for model in models if not versions.active(connection, model)]
    if untrained:
        items, feedback = bookshop()
        upserts.upsert_items(db, items)
        upserts.upsert_feedback(db, feedback)
    for model in untrained:
        typer.echo(f"Training the demo's {model}…")
        admin.train(Engine(db), Retrain(model=model))
    db.close()
    found = keys.load(db.settings)
    typer.echo(
        f'\n  curl -H "Authorization: Bearer {found["read"][0]}" {address}/users/reader-1/recommendations'
    )
    typer.echo(f"\n  Dashboard: {address}/   Admin key: {found['admin'][0]}\n")
