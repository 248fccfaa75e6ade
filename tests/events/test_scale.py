"""Everyday requests do no work in proportion to the catalogue, the events or the change log."""

import polars as pl
import pytest
from sqlalchemy import event

from lacuna.engine.transfer import import_file
from lacuna.settings import Settings
from lacuna.store.upserts import upsert_feedback
from tests import shop

ROWS = 10_000  # items, events, and entries of the log
STRIDE = 100  # of SQLite's instructions, of which a scan takes several for each row


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    client = shop.client_of(Settings(home=tmp_path_factory.mktemp("scale"), **shop.KEYS))
    engine, client.strides = shop.engine_of(client), []
    with engine.writing() as db:
        upsert_feedback(db, pl.DataFrame({"user_id": range(ROWS), "item_id": range(ROWS)}).cast(pl.String))
    client.post("/items", json={"items": [{"item_id": "0", "title": "First"}]})
    client.delete("/items/9")

    @event.listens_for(db.engine, "checkout")
    def count(connection, *_):
        connection.set_progress_handler(lambda: client.strides.append(None), STRIDE)

    return client


@pytest.mark.parametrize(
    ("route", "body"),
    [
        ("GET /admin/status", None),
        ("GET /admin/reports", None),
        ("GET /items?limit=5", None),
        ("GET /users?limit=5", None),
        ("GET /feedback?limit=5", None),
        ("GET /users/1", None),
        ("POST /feedback", {"feedback": [{"user_id": "1", "item_id": "2"}]}),
        ("POST /items", {"items": [{"item_id": "2", "title": "New"}]}),
        ("PATCH /items/3", {"hidden": True}),
        ("POST /users/4/merge", {"from": "5"}),
        ("DELETE /users/6/feedback/6", None),
        ("DELETE /items/7", None),
    ],
)
def test_a_request(store, route, body):
    store.strides.clear()
    store.request(*route.split(), json=body).raise_for_status()
    assert len(store.strides) * STRIDE < ROWS / 2


def test_a_small_import(store, tmp_path):
    (path := tmp_path / "in.csv").write_text("user,item\n1,8\n1,9\n")
    store.strides.clear()
    assert import_file(shop.engine_of(store).db, "feedback", path).changed == 1
    assert len(store.strides) * STRIDE < ROWS / 2
