"""`lacuna train` and `lacuna models`."""

import time
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from lacuna.cli.base import cli, group, open_database, progress_bar
from lacuna_client.errors import LacunaError, Unavailable

if TYPE_CHECKING:
    from lacuna.store.database import Database
    from lacuna.store.jobs import Job
    from lacuna.store.versions import Version

Model = Literal["recommender", "imputer"]
POLL_SECONDS, RESEND_SECONDS = 0.1, 2

managing = group("models", "List, compare, activate and roll back versions.")


@cli.command()
def train(
    models: Annotated[list[Model], typer.Argument(help="One, or both in turn.")],
    preset: Annotated[
        Literal["default", "paper"], typer.Option(help="`paper` is the model as published.")
    ] = "default",
    seed: Annotated[int, typer.Option(min=0, max=2**31 - 1)] = 0,
) -> None:
    """Train a model on what is stored, and wait until it is published."""
    db = open_database()
    for model in models:
        typer.echo(_describe(train_and_wait(db, model, preset, seed)))


def train_and_wait(db: "Database", model: Model, preset: str = "default", seed: int = 0) -> "Version":
    from lacuna.jobs import dispatch
    from lacuna.store import jobs, versions

    job = dispatch.submit(db, model, {"preset": preset} | ({"seed": seed} if seed else {}))
    try:
        job = _wait(db, job)
    except KeyboardInterrupt:
        job = jobs.cancel(db, job.id)
    if not job.result:
        raise LacunaError(job.error or "The training was cancelled.")
    with db.read() as connection:
        return versions.get(connection, job.result["version"])


@managing.command("list")
def list_versions() -> None:
    """Every stored version, newest first."""
    from lacuna.store import versions

    with open_database().read() as connection:
        typer.echo("\n".join(map(_describe, versions.listed(connection))) or "No model is trained yet.")


@managing.command()
def compare(first: int, second: int) -> None:
    """The validation metrics of two versions, each beside its own baseline."""
    from lacuna.store import versions

    with open_database().read() as connection:
        comparison = versions.compare(connection, first, second)
    typer.echo(f"{'':14}{f'version {first}':30}version {second}")
    for row in comparison.metrics:
        typer.echo(
            f"{row.metric:14}"
            + "".join(f"{_figure(*both):30}" for both in zip(row.values, row.baselines, strict=True))
        )


@managing.command()
def activate(version: int) -> None:
    """Serve this version."""
    from lacuna.store import versions

    typer.echo(_describe(versions.activate(open_database(), version)))


@managing.command()
def rollback(model: Annotated[Model, typer.Argument()] = "recommender") -> None:
    """Serve the version that came before the active one."""
    from lacuna.store import versions

    typer.echo(_describe(versions.roll_back(open_database(), model)))


def _wait(db: "Database", job: "Job") -> "Job":
    """There may be no server or scheduler to send the job again if its worker is lost, so this does."""
    from lacuna.background import repeating
    from lacuna.jobs import dispatch
    from lacuna.store import jobs

    with progress_bar() as progress, repeating(lambda: dispatch.send_ready(db), RESEND_SECONDS):
        while not job.finished_at:
            progress(job.stage or "waiting for a worker", job.progress)
            time.sleep(POLL_SECONDS)
            with suppress(Unavailable), db.read() as connection:
                job = jobs.get(connection, job.id)
    return job


def _describe(version: "Version") -> str:
    about = version.summary
    state = "active" if version.active else "held back" if version.held_back else "stored"
    made = f"{version.created_at:%Y-%m-%d %H:%M} UTC"
    lines = [
        f"Version {version.id} ({state}): {version.model}, {version.preset} preset, {made}",
        f"  {about.users:,} users, {about.items:,} items, {about.rows:,} pairs"
        + ("; ratings from {:g} to {:g}".format(*about.scale) if about.scale else ""),
        *(f"  {name:14}{_figure(value, about.baseline.get(name))}" for name, value in about.metrics.items()),
    ]
    return "\n".join([*lines, f"  {version.held_back}"] if version.held_back else lines)


def _figure(value: float, baseline: float | None) -> str:
    return f"{value:.4f}" + ("" if baseline is None else f" (baseline {baseline:.4f})")
