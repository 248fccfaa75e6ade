"""`lacuna train` and `lacuna models`."""

from typing import Annotated

import typer

from lacuna.cli.base import cli, group, open_engine, progress_bar
from lacuna_client.types.admin import Model, Preset, Retrain, Rollback, Version, VersionsQuery

managing = group("models", "List, compare, activate and roll back versions.")


@cli.command()
def train(
    models: Annotated[list[Model], typer.Argument(help="One, or both in turn.")],
    preset: Annotated[Preset, typer.Option(help="`paper` is the model as published.")] = "default",
    seed: Annotated[int, typer.Option(min=0, max=2**31 - 1)] = 0,
) -> None:
    """Train a model on what is stored, and wait until it is published."""
    from lacuna.engine import admin

    engine = open_engine()
    for model in models:
        with progress_bar() as progress:
            version = admin.train(engine, Retrain(model=model, preset=preset, seed=seed), progress)
        typer.echo(_describe(version))


@managing.command("list")
def list_versions() -> None:
    """Every stored version, newest first."""
    from lacuna.engine import admin

    stored = admin.list_versions(open_engine(), VersionsQuery()).versions
    typer.echo("\n".join(map(_describe, stored)) or "No model is trained yet.")


@managing.command()
def compare(first: int, second: int) -> None:
    """The validation metrics of two versions, each beside its own baseline."""
    from lacuna.engine import admin

    comparison = admin.compare_versions(open_engine(), first, second)
    typer.echo(f"{'':18}{f'version {first}':30}version {second}")
    for row in comparison.metrics:
        typer.echo(
            f"{row.metric:18}"
            + "".join(f"{_figure(*both):30}" for both in zip(row.values, row.baselines, strict=True))
        )


@managing.command()
def activate(version: int) -> None:
    """Serve this version."""
    from lacuna.engine import admin

    typer.echo(_describe(admin.activate(open_engine(), version)))


@managing.command()
def rollback(model: Annotated[Model, typer.Argument()] = "recommender") -> None:
    """Serve the version that came before the active one."""
    from lacuna.engine import admin

    typer.echo(_describe(admin.roll_back(open_engine(), Rollback(model=model))))


def _describe(version: Version) -> str:
    about = version.summary
    state = "active" if version.active else "held back" if version.held_back else "stored"
    made = f"{version.created_at:%Y-%m-%d %H:%M} UTC"
    lines = [
        f"Version {version.id} ({state}): {version.model}, {version.preset} preset, {made}",
        f"  {about.users:,} users, {about.items:,} items, {about.rows:,} pairs"
        + ("" if about.likes is None else f" ({about.likes:,} likes, {about.dislikes:,} dislikes)")
        + ("; ratings from {:g} to {:g}".format(*about.scale) if about.scale else ""),
        *(f"  {name:18}{_figure(value, about.baseline.get(name))}" for name, value in about.metrics.items()),
    ]
    return "\n".join(lines + [f"  {note}" for note in (version.held_back or about.warning,) if note])


def _figure(value: float, baseline: float | None) -> str:
    return f"{value:.4f}" + ("" if baseline is None else f" (baseline {baseline:.4f})")
