"""The commands that keep running, and those that set them up."""

import os
import signal
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Literal

import typer

from lacuna.cli.base import cli, open_database

RoleOption = Literal["read", "api", "admin"] | None
GRACE_SECONDS = 20
KEEP_ALIVE_SECONDS = 75  # longer than a load balancer's usual 60, so that it is the one to close


@cli.command()
def serve(
    host: str = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535)] = 8000,
    workers: Annotated[int, typer.Option(min=1, help="API processes.")] = 1,
    demo: Annotated[
        bool, typer.Option("--demo", help="Serve a generated catalogue, apart from your data.")
    ] = False,
) -> None:
    """Serve the API and the dashboard."""
    import uvicorn

    from lacuna import logs

    address = f"http://{'127.0.0.1' if host == '0.0.0.0' else host}:{port}"
    if demo:
        from lacuna.cli.demo import prepare

        prepare(address)
    else:
        open_database().close()  # so that a fault is one clear message, not one from each process
        typer.echo(f"Dashboard: {address}/   API docs: {address}/docs   Keys: lacuna keys")
    logs.configure()
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # a request's products are small, and processes many
    with ExitStack() as cleanup:
        if workers > 1:
            folder = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="lacuna-metrics-"))
            os.environ.setdefault("PROMETHEUS_MULTIPROC_DIR", folder)
        uvicorn.run(
            "lacuna.api.server:from_environment",
            factory=True,
            host=host,
            port=port,
            workers=workers,
            http="lacuna.api.protocol:BoundedHttp",
            ws="none",
            timeout_keep_alive=KEEP_ALIVE_SECONDS,
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=GRACE_SECONDS,
            timeout_worker_healthcheck=60,  # a first start compiles code
        )


@cli.command()
def worker(
    concurrency: Annotated[int, typer.Option(min=1, help="Jobs at once; they share the cores.")] = 1,
    gpu: Annotated[
        bool | None,
        typer.Option(
            "--gpu-queue/--cpu-queue", help="The queue to read; by default, the GPU's if there is one."
        ),
    ] = None,
) -> None:
    """Run jobs from Redis, on a GPU if there is one."""
    from lacuna_workers.celery_app import work

    db = open_database()
    db.close()
    work(db.settings, concurrency, gpu)


@cli.command()
def scheduler() -> None:
    """Start due retrainings, resend lost jobs and prune. Each API process does this too."""
    from lacuna import logs
    from lacuna.jobs.scheduler import running

    logs.configure()
    stops = {signal.SIGINT, signal.SIGTERM}
    signal.pthread_sigmask(signal.SIG_BLOCK, stops)
    with running(open_database()):
        signal.sigwait(stops)


@cli.command()
def migrate() -> None:
    """Create the database's schema, or bring it up to date."""
    from lacuna.store.schema import SCHEMA

    open_database(upgrade=True)
    typer.echo(f"The database has schema {SCHEMA}.")


@cli.command()
def backup(file: Path) -> None:
    """Copy the embedded store, models included, while it is in use."""
    open_database(create=False).back_up(file)
    typer.echo(f"Wrote {file}. To restore it, copy it into an empty LACUNA_HOME as lacuna.db.")


@cli.command()
def keys(
    rotate: Annotated[
        RoleOption, typer.Option(help="Add a new key for this role; the old still works.")
    ] = None,
    retire: Annotated[RoleOption, typer.Option(help="Drop all but this role's newest key.")] = None,
) -> None:
    """Print the keys, newest first."""
    from lacuna import keys
    from lacuna.settings import Settings

    settings = Settings()
    settings.home.mkdir(mode=0o700, parents=True, exist_ok=True)
    if rotate:
        keys.change(settings, rotate, "rotate")
    if retire:
        keys.change(settings, retire, "retire")
    for role, its_keys in keys.load(settings).items():
        typer.echo(f"LACUNA_{role.upper()}_KEY={','.join(its_keys)}")
