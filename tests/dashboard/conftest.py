import threading
from contextlib import closing
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from lacuna import api
from lacuna.store.database import Database
from lacuna_workers.local import drain
from tests import shop
from tests.dashboard.pages import signed_in
from tests.servers import Redis, chromium


@pytest.fixture(scope="package")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="package")
def picture_host():
    """The origin of a site that has `/icon.svg`."""
    handler = partial(SimpleHTTPRequestHandler, directory=Path(api.__file__).with_name("dashboard"))
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as host:
        threading.Thread(target=host.serve_forever).start()
        yield f"http://127.0.0.1:{host.server_port}"
        host.shutdown()


@pytest.fixture(scope="package")
def served(trained_home, picture_host, tmp_path_factory):
    """The trained bookshop with prices, and a broker but no worker: a job waits until `served.work()`."""
    settings = shop.copy_of(trained_home, tmp_path_factory.mktemp("dashboard"))
    variables = {"LACUNA_IMAGE_ORIGINS": picture_host, "LACUNA_SIMULATED": "true"}
    with (
        Redis() as redis,
        shop.server(settings, LACUNA_REDIS_URL=redis.url, **variables) as client,
        closing(Database(settings.model_copy(update={"redis_url": redis.url}))) as db,
    ):
        items = [
            {"item_id": f"book-{n}", "attributes": {"price": n % 30, "brand": f"Press {n % 4}"}}
            for n in range(1, 217)
        ]
        client.post("/items", json={"items": items}).raise_for_status()
        client.db, client.work = db, lambda: drain(db)
        yield client


@pytest.fixture
def page(browser, served):
    with signed_in(browser, served) as page:
        yield page
