"""The product as tests use it: in this process for speed, or as real processes."""

import os
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

import httpx
from starlette.testclient import TestClient

from lacuna.api.server import create_app
from lacuna.demo.books import bookshop
from lacuna.settings import Settings
from lacuna.store import jobs, upserts
from lacuna_workers.local import drain
from tests.servers import eventually, free_port

LACUNA = str(Path(sys.executable).with_name("lacuna"))
KEYS = {"read_key": "test-read", "api_key": "test-api", "admin_key": "test-admin"}
ADMIN = {"Authorization": "Bearer test-admin"}
AWKWARD_IDS = ["007", "7", "1e5", "NA", "null", "Ab", "aB", "größe-42", "a b", "box/12"]


def segment(id_):
    return quote(id_, safe="")


def ids(answer):
    answer = answer if isinstance(answer, dict) else answer.raise_for_status().json()
    return [entry["item_id"] for entry in answer["items"]]


def like(client, user_id, *item_ids, **fields):
    rows = [{"user_id": user_id, "item_id": item_id, **fields} for item_id in item_ids]
    return client.post("/feedback", json={"feedback": rows}).raise_for_status().json()


def stock(db):
    items, feedback = bookshop()
    upserts.upsert_items(db, items)
    upserts.upsert_feedback(db, feedback)


def train(db, model="recommender", preset="default"):
    """Run a training job in this process, and return its row."""
    with db.write() as connection:
        job = jobs.submit(connection, model, {"preset": preset})
    drain(db)
    with db.read() as connection:
        return jobs.get(connection, job.id)


def copy_of(home, folder):
    return Settings(home=shutil.copytree(home, folder / "trained"), encoder="none", **KEYS)


def client_of(settings):
    """Use it in `with` for the background threads that follow other processes' writes."""
    return TestClient(create_app(settings), headers=ADMIN)


def engine_of(client):
    app = client.app
    while not hasattr(app, "_engine"):
        app = app._app
    return app._engine


def environment(settings, **more):
    keys = {f"LACUNA_{name.upper()}": key for name, key in KEYS.items()}
    return os.environ | settings.environment() | keys | more


def lacuna(settings, *words, check=True, **options):
    command = [LACUNA, *map(str, words)]
    done = subprocess.run(command, env=environment(settings), capture_output=True, text=True, **options)
    assert not (check and done.returncode), done.stderr
    return done


@contextmanager
def process(settings, *words, **variables):
    """A `lacuna` command in a process group of its own, which is killed on the way out."""
    settings.home.mkdir(parents=True, exist_ok=True)
    with (settings.home / f"{words[0]}.log").open("ab") as log:
        env, command = environment(settings, **variables), [LACUNA, *map(str, words)]
        child = subprocess.Popen(command, env=env, stdout=log, stderr=log, start_new_session=True)
    try:
        yield child
    finally:
        with suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)
        child.wait()


@contextmanager
def server(settings, *options, **variables):
    """A client of a real `lacuna serve`, which is `client.process`."""
    port = free_port()
    with (
        process(settings, "serve", "--port", port, *options, **variables) as child,
        httpx.Client(
            base_url=f"http://127.0.0.1:{port}", headers=ADMIN, timeout=60, trust_env=False
        ) as client,
    ):

        def ready():
            assert child.poll() is None, (settings.home / "serve.log").read_text()
            with suppress(httpx.TransportError):
                return client.get("/readyz").is_success

        eventually(ready, seconds=120)
        client.process = child
        yield client


def finished(client, accepted):
    """Wait for the job that a 202 response names."""
    address = accepted.raise_for_status().headers["Location"]
    return eventually(lambda: (job := client.get(address).json())["finished_at"] and job, seconds=180)
