"""One store, reached in each of the three ways."""

import asyncio
import socket
import threading
from contextlib import contextmanager
from inspect import isasyncgen

import pytest
import uvicorn

import lacuna
from lacuna.api.server import create_app
from lacuna.jobs import dispatch
from lacuna.settings import Settings
from lacuna.store.database import Database
from lacuna_client import AsyncClient, Client
from lacuna_workers.local import drain
from tests.released.store import restore
from tests.servers import eventually
from tests.shop import KEYS


class Awaited:
    """An async client whose methods a plain test can call."""

    def __init__(self, client, runner):
        self.client, self.runner = client, runner

    def __getattr__(self, name):
        async def finish(*args, **options):
            args = [getattr(arg, "method", arg) for arg in args]
            result = call.method(*args, **options)
            return [value async for value in result] if isasyncgen(result) else await result

        def call(*args, **options):
            return self.runner.run(finish(*args, **options))

        call.method = getattr(self.client, name)
        return call


@contextmanager
def serving(settings):
    """The address of a real server in a thread of this process."""
    server = uvicorn.Server(uvicorn.Config(create_app(settings), log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        try:
            eventually(lambda: server.started or not thread.is_alive())
            assert server.started
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture
def store(tmp_path, monkeypatch):
    """With both models. Its jobs run in this process, which spares each the start of another."""

    def run_here(settings, _):
        db = Database(settings)
        drain(db)
        db.close()

    monkeypatch.setattr(dispatch, "start_local_runners", run_here)
    return restore(Settings(home=tmp_path / "home", encoder="none", **KEYS))


@pytest.fixture
def url(store):
    with serving(store) as url:
        yield url


@pytest.fixture(params=["library", "client", "async client"])
def shop(request, store):
    if request.param == "library":
        with lacuna.open(store.home, encoder="none") as library:
            yield library
    elif request.param == "client":
        with Client(request.getfixturevalue("url"), KEYS["admin_key"], trust_env=False) as client:
            yield client
    else:
        with asyncio.Runner() as runner:
            client = AsyncClient(request.getfixturevalue("url"), KEYS["admin_key"], trust_env=False)
            yield Awaited(client, runner)
            runner.run(client.close())
