"""One real server on SQLite, with its local job runner."""

import json
import os
import signal
import socket
import subprocess
from contextlib import ExitStack, closing

import httpx
import pytest

from lacuna.settings import Settings
from lacuna.store import jobs
from lacuna.store.database import Database
from lacuna_client.types.admin import Job
from tests import shop
from tests.operations.cluster import ONE_THREAD, events
from tests.operations.rows import lapse, reread
from tests.operations.traffic import Traffic
from tests.servers import eventually

GENERATED_READ_KEY = {"LACUNA_READ_KEY": ""}


@pytest.fixture
def store(tmp_path):
    with closing(Database(Settings(home=tmp_path / "home", encoder="none", lease_seconds=600))) as db:
        shop.stock(db)
        yield db


def feedback_file(path, rows):
    path.write_text(
        "user_id,item_id\n" + "".join(f"bulk-{n // 20},book-{n % 200 + 1}\n" for n in range(rows))
    )
    return path


def test_no_acknowledged_write_is_lost_to_sigkill(store):
    traffic = Traffic(pause=0)
    with shop.server(store.settings) as api, ExitStack() as visitors:
        for _ in range(4):
            visitors.enter_context(traffic.to(api, doomed=True))
        traffic.flows(60)
        api.process.kill()
    with shop.server(store.settings) as api:
        traffic.assert_nothing_lost(store, api)


def test_bulk_imports_beside_a_server_lock_nobody_out(store, tmp_path):
    traffic, path = Traffic(pause=0.02), feedback_file(tmp_path / "bulk.csv", 200_000)
    with shop.server(store.settings, **ONE_THREAD) as api:
        with traffic.to(api):
            shop.lacuna(store.settings, "import", "feedback", path)
            traffic.flows()
        eventually(lambda: "book-1" not in shop.ids(api.get("/users/bulk-9990/recommendations?m=1000")))
        traffic.assert_nothing_lost(store, api)
    assert traffic.refusals == []
    assert "locked" not in (store.settings.home / "serve.log").read_text()


def test_a_job_outlives_its_killed_runner(store, tmp_path):
    content = feedback_file(tmp_path / "bulk.csv", 20_000).read_bytes()

    def kill_the_runner():
        with store.write() as connection:  # the job cannot end meanwhile
            if jobs.latest_attempts(connection):
                (started,) = eventually(lambda: events(store.settings.home / "jobs.log", "job started"))
                os.kill(started["pid"], signal.SIGKILL)
                return True
        return False

    with shop.server(store.settings, **ONE_THREAD) as api:
        accepted = api.post("/admin/import?entity=feedback", content=content)
        eventually(kill_the_runner)
        lapse(store, job := Job(**accepted.json()))
        assert shop.finished(api, accepted)["state"] == "succeeded"
        assert len(api.get("/users/bulk-999").json()["feedback"]) == 20
    assert reread(store, job).attempts == 2


def test_a_key_is_replaced_without_downtime_and_never_logged(store):
    def read_keys(*options):
        variables = shop.environment(store.settings, **GENERATED_READ_KEY)
        printed = subprocess.check_output([shop.LACUNA, "keys", *options], env=variables, text=True)
        return printed.split()[0].removeprefix("LACUNA_READ_KEY=").split(",")

    def status(key):
        return api.get("/users/a/recommendations", headers={"Authorization": f"Bearer {key}"}).status_code

    with shop.server(store.settings, **GENERATED_READ_KEY) as api:
        new, old = read_keys("--rotate", "read")
        eventually(lambda: status(new) == 200)
        assert status(old) == 200
        assert read_keys("--retire", "read") == [new]
        eventually(lambda: status(old) == 401)
        assert status(new) == 200
    assert (store.settings.home / "keys.json").stat().st_mode & 0o777 == 0o600
    log = (store.settings.home / "serve.log").read_text()
    assert not any(key in log for key in (old, new, shop.KEYS["admin_key"]))


def test_a_stopping_server_finishes_the_requests_it_has_begun(store):
    body = json.dumps({"feedback": [{"user_id": "last", "item_id": "book-1"}]}).encode()
    headers = shop.ADMIN | {"Host": "lacuna", "Content-Type": "application/json", "Expect": "100-continue"}
    lines = [f"{name}: {value}" for name, value in (headers | {"Content-Length": len(body)}).items()]

    def refuses():
        try:
            api.get("/healthz")
        except httpx.TransportError:
            return True

    with (
        shop.server(store.settings) as api,
        socket.create_connection(("127.0.0.1", api.base_url.port)) as slow,
    ):
        slow.sendall("\r\n".join(["POST /feedback HTTP/1.1", *lines, "", ""]).encode())
        assert b" 100 " in slow.recv(1024)
        api.process.terminate()
        eventually(refuses)
        slow.sendall(body)
        assert b" 200 " in slow.recv(1024)
        api.process.wait(timeout=60)
    (logged,) = events(store.settings.home / "serve.log", "request")
    assert (logged["route"], logged["status"]) == ("/feedback", 200)
    assert logged["request_id"]
