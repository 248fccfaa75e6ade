"""What lies before the routes: the connection, and a proxy."""

import re
import socket
import sys
import threading
import time
from itertools import repeat
from pathlib import Path

import httpx
import pytest
import uvicorn
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, StreamingResponse

from lacuna.api import protocol
from lacuna.settings import Settings
from tests import shop
from tests.servers import eventually, free_port, nginx

DROPPED = threading.Event()
POST = b"POST / HTTP/1.1\r\nHost: x\r\n"


async def count_bytes(scope, receive, send):
    if scope["path"] == "/endless":
        await StreamingResponse(repeat(bytes(2**16)))(scope, receive, send)
        DROPPED.set()
        return
    try:
        body = b"" if scope["path"] == "/unread" else await Request(scope, receive).body()
    except ClientDisconnect:
        return
    await PlainTextResponse(f"{len(body)} bytes")(scope, receive, send)


@pytest.fixture(scope="module")
def port():
    options = {"lifespan": "off", "log_config": None, "timeout_keep_alive": 1}
    server = uvicorn.Server(
        uvicorn.Config(count_bytes, port=free_port(), http=protocol.BoundedHttp, **options)
    )
    thread = threading.Thread(target=server.run)
    thread.start()
    eventually(lambda: server.started)
    yield server.config.port
    server.should_exit = True
    thread.join()


def exchange(port, *pieces, pause=0.0):
    """All that the server says before it closes the connection."""
    with socket.create_connection(("127.0.0.1", port), timeout=30) as connection:
        for piece in pieces:
            connection.sendall(piece)
            time.sleep(pause)
        return connection.makefile("rb").read()


@pytest.mark.parametrize(
    "start",
    [
        b"GET /",
        POST + b"A: ",
        POST + b"A: b\r\n" * 10_000,
        POST + b"Transfer-Encoding: chunked\r\n\r\n0\r\n" + b"Trailer: ",
    ],
    ids=["address", "one header", "many headers", "trailer"],
)
def test_a_head_that_never_ends_is_refused(port, start):
    with socket.create_connection(("127.0.0.1", port), timeout=30) as connection:
        connection.sendall(start.ljust(2 * protocol.HEAD_BYTES + 1, b"a"))
        answer = connection.recv(1_000)
    assert answer.startswith(b"HTTP/1.1 431") and b"application/problem+json" in answer


def test_the_limit_is_on_each_head_and_not_on_bodies(port):
    request = POST + b"A: " + b"a" * 60_000 + b"\r\nContent-Length: 500000\r\n\r\n" + bytes(500_000)
    assert exchange(port, request * 3).count(b"500000 bytes") == 3


@pytest.mark.parametrize(
    ("pieces", "statuses"),
    [
        ([], []),
        ([POST], [b"408"]),
        ([POST + b"Content-Length: 9\r\n\r\nhalf"], [b"408"]),
        ([POST + b"\r\n", POST], [b"200", b"408"]),
        ([b"POST /unread HTTP/1.1\r\nContent-Length: 9\r\n\r\n", b"half"], [b"200"]),
        ([b"POST /unread HTTP/1.1\r\nContent-Length: 4\r\n\r\n", b"late"], [b"200"]),
    ],
)
def test_a_client_that_falls_silent_is_dropped(port, monkeypatch, pieces, statuses):
    monkeypatch.setattr(protocol, "READ_SECONDS", 1)
    assert re.findall(rb"HTTP/1.1 (\d+)", exchange(port, *pieces, pause=0.1)) == statuses


@pytest.mark.skipif(sys.platform != "linux", reason="needs TCP_USER_TIMEOUT")
def test_a_client_that_stops_reading_is_dropped(port, monkeypatch):
    monkeypatch.setattr(protocol, "WRITE_SECONDS", 1)
    with socket.socket() as connection:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1_024)
        connection.connect(("127.0.0.1", port))
        connection.sendall(b"GET /endless HTTP/1.1\r\n\r\n")
        assert DROPPED.wait(30)


def test_behind_nginx_as_the_manual_says(tmp_path):
    manual = (Path(__file__).parents[2] / "docs/reference/operations.md").read_text()
    directives = re.search(r"```nginx\n(.*?)```", manual, re.DOTALL)[1]
    # The broker's port is closed, so the upload's job stays queued.
    settings = Settings(
        home=tmp_path / "home", root_path="/recs", redis_url=f"redis://127.0.0.1:{free_port()}"
    )
    with (
        shop.server(settings) as direct,
        nginx(tmp_path, directives.replace(":8000", f":{direct.base_url.port}")) as proxy,
        httpx.Client(base_url=proxy, headers=shop.ADMIN, timeout=60, trust_env=False) as client,
    ):
        client.post("/recs/items", json={"items": [{"item_id": "box/12"}]}).raise_for_status()
        assert client.get("/recs/items/box%2F12").json()["item_id"] == "box/12"
        assert shop.ids(client.get("/recs/users/a%2Fb/recommendations", params={"exclude": ["x" * 200] * 90}))

        upload = client.post("/recs/admin/import?entity=items", content=b"item_id\n" + b"a\n" * 2**20)
        assert client.get(upload.headers["Location"]).json()["kind"] == "import"

        links = re.findall(r"""["'](/[^"']+\.\w+)["']""", client.get("/recs/docs").text)
        assert "/recs/openapi.json" in links
        assert all(client.get(link).is_success for link in links)
        assert client.get("/recs/openapi.json").json()["servers"] == [{"url": "/recs"}]
        assert client.get("/recs/dashboard/main.js").is_success and direct.head("/healthz").is_success

        weak = {"Authorization": "Bearer test-read"}
        paths = ["/admin/status", "/recs/admin/status", "/recs/recs/admin/status"]
        assert [direct.get(path, headers=weak).status_code for path in paths] == [403, 403, 404]
