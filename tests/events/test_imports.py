"""Imports that are undone, stopped and tried again, and the store of an earlier release."""

import json
import signal
import subprocess
import sys
from contextlib import suppress

import pytest

from lacuna.engine import transfer
from lacuna.engine.transfer import import_file
from lacuna.jobs import dispatch
from lacuna.store import imports, schema
from lacuna.store.database import Database
from lacuna_client.errors import Conflict, Invalid
from lacuna_client.types.files import ImportOptions
from lacuna_workers.local import drain
from tests import shop
from tests.operations.rows import count
from tests.released.store import RECORDED, restore
from tests.shop import engine_of, like


@pytest.fixture
def load(db, tmp_path):
    def load(text, entity="feedback", **options):
        (path := tmp_path / "in.csv").write_text(text)
        return import_file(db, entity, path, ImportOptions(**options))

    return load


def rows(client, *fields):
    return [tuple(row[name] for name in fields) for row in client.get("/feedback").json()["feedback"]]


def after_a_batch(monkeypatch, action):
    """Store one row a batch, and act once between the first two."""
    monkeypatch.setattr(transfer, "_BATCH_ROWS", 1)
    storing, actions = imports.storing, [action]

    def interrupted(db, import_id, batch):
        if batch and actions:
            actions.pop()()
        return storing(db, import_id, batch)

    monkeypatch.setattr(imports, "storing", interrupted)


def test_an_undo_puts_back_what_was_overwritten_in_any_order(settings, load):
    client = shop.client_of(settings)
    first, second, third = (
        load(f"user,item,rating\nann,mug,{n}\nbob,only-{n},5\n").import_id for n in (3, 4, 5)
    )
    for import_id, rating in ((second, 5), (third, 3)):
        assert client.post(f"/admin/imports/{import_id}/undo").json()["changed"] == 2
        assert rows(client, "rating")[0] == (rating,)
    assert [item["item_id"] for item in client.get("/items").json()["items"]] == ["mug", "only-3"]
    listed = client.get("/admin/imports").json()["imports"]
    assert [(one["id"], one["state"]) for one in listed] == [
        (third, "undone"),
        (second, "undone"),
        (first, "finished"),
    ]
    assert client.post("/admin/imports/99/undo").status_code == 404


def test_a_job_undoes_an_import_in_a_large_store(settings, db, load, monkeypatch):
    client = shop.client_of(settings)
    monkeypatch.setattr(dispatch, "send_ready", lambda db: None)
    monkeypatch.setattr("lacuna.engine.imports.UNDONE_AT_ONCE", 2)
    like(client, "cy", "cap")
    load("user,item\nann,mug\nbob,cap\n")
    accepted = client.post("/admin/imports/1/undo")
    assert (accepted.status_code, accepted.json()["state"], count(db, schema.events)) == (202, "undoing", 3)
    drain(db)
    assert shop.finished(client, accepted)["result"]["state"] == "undone"
    assert rows(client, "user_id") == [("cy",)] and count(db, schema.items) == 1


def test_of_two_uploads_that_wait_the_later_wins(settings, db, monkeypatch):
    client = shop.client_of(settings)
    monkeypatch.setattr(dispatch, "send_ready", lambda db: None)
    for rating in (2, 5):
        lines = ["user,item,rating,date", f"ann,cap,{rating},", f"ann,mug,{rating},2024-01-05"]
        client.post("/admin/import?entity=feedback", content="\n".join(lines))
    drain(db)
    assert rows(client, "rating") == [(5,), (5,)]
    client.post("/admin/imports/2/undo")
    assert rows(client, "rating") == [(2,), (2,)]


def test_an_undo_keeps_what_was_posted_while_the_import_ran(settings, load, monkeypatch):
    client = shop.client_of(settings)
    after_a_batch(monkeypatch, lambda: like(client, "bob", "mug", rating=5, timestamp="2024-01-05"))
    load("user,item,rating,value,date\nann,mug,2,9,2024-01-05\nbob,mug,2,9,2024-01-05\n")
    assert rows(client, "rating", "value") == [(2, 9), (5, 9)]
    client.post("/admin/imports/1/undo")
    assert rows(client, "user_id", "rating") == [("bob", 5)]


def test_a_merge_brings_back_no_visitor_who_was_erased_during_an_import(settings, load, monkeypatch):
    client = shop.client_of(settings)

    def erase_and_merge():
        client.delete("/users/visitor").raise_for_status()
        client.post("/users/ann/merge", json={"from": "visitor"}).raise_for_status()

    after_a_batch(monkeypatch, erase_and_merge)
    load("user,item\nvisitor,cap\nvisitor,mug\n")
    assert rows(client, "user_id") == []


@pytest.mark.parametrize("settings", ["sqlite"], indirect=True)
def test_the_same_rows_saved_another_way_finish_an_import(db, load, monkeypatch):
    """Other line lengths put the rows in other batches."""

    def stop():
        raise SystemExit

    monkeypatch.setattr("lacuna.files.delimited._BLOCK", 256)
    monkeypatch.setattr("lacuna.files.spool._RANGE_BYTES", 300)
    monkeypatch.setattr("lacuna.files.spool._SAMPLES_PER_RANGE", 1)
    after_a_batch(monkeypatch, stop)
    monkeypatch.setattr(transfer, "_BATCH_ROWS", 100)
    lines = ["user,item", *(f"u{n * 37 % 101},mug" for n in range(101))]
    for padding in ("", " " * 9):
        with suppress(SystemExit):
            load(f"{padding}\n".join(lines))
    assert count(db, schema.events) == 101


@pytest.mark.parametrize("settings", ["sqlite"], indirect=True)
def test_the_account_doubts_many_ratings_of_zero(load):
    text = "user,item,rating\n" + "".join(f"u{n},mug,{[0, 0, 0, 8, 10][n % 5]}\n" for n in range(50))
    assert "30 ratings are 0" in load(text).describe()


def test_an_undo_brings_back_no_erased_user(settings, db, load):
    client = shop.client_of(settings)
    load("event_id,user,item\ne1,ann,mug\n")
    moved = load("event_id,user,item\ne1,bob,mug\n").import_id
    client.delete("/users/ann")
    assert count(db, schema.replaced_events) == 0
    client.post(f"/admin/imports/{moved}/undo")
    assert rows(client, "user_id") == []


def test_a_second_attempt_undoes_no_later_write(settings, db, monkeypatch):
    client = shop.client_of(settings)
    monkeypatch.setattr(dispatch, "send_ready", lambda db: None)
    lines = [f"{user},mug,2" for user in ("ann", "bob", "cy", "di")] + ["di,cap,2", "di,pen,2"]
    client.post("/admin/import?entity=feedback", content="\n".join(["user,item,rating", *lines]))

    def write_and_stop():
        assert rows(client, "user_id") == [("ann",)]
        for path in ("/users/ann", "/users/bob", "/users/di/feedback/pen", "/items/cap"):
            client.delete(path)
        like(client, "cy", "mug", rating=5)
        raise SystemExit

    after_a_batch(monkeypatch, write_and_stop)
    with pytest.raises(SystemExit):
        drain(db)
    assert client.get("/admin/imports").json()["imports"][0]["needs"]
    drain(db)
    assert client.get("/admin/jobs/1").json()["state"] == "succeeded"
    assert rows(client, "user_id", "item_id", "rating") == [("cy", "mug", 5), ("di", "mug", 2)]
    assert count(db, schema.erasures) == 0


def test_nor_does_a_second_attempt_at_items(settings, db, monkeypatch):
    client = shop.client_of(settings)
    monkeypatch.setattr(dispatch, "send_ready", lambda db: None)
    client.post("/admin/import?entity=items", content="item_id,title\na,Old\nb,Old\nc,Old\n")

    def write_and_stop():
        client.patch("/items/a", json={"title": "New"}).raise_for_status()
        client.delete("/items/b")
        raise SystemExit

    after_a_batch(monkeypatch, write_and_stop)
    with pytest.raises(SystemExit):
        drain(db)
    drain(db)
    assert {item["item_id"]: item["title"] for item in client.get("/items").json()["items"]} == {
        "a": "New",
        "c": "Old",
    }


@pytest.mark.parametrize("merging", [False, True])
def test_what_is_written_to_an_item_during_an_import_outranks_it(settings, db, load, monkeypatch, merging):
    client, stored = shop.client_of(settings), {"price": 1, "stock": 1, "sale": 1}
    client.post(
        "/items", json={"items": [{"item_id": n, "title": "Old", "attributes": stored} for n in "bcd"]}
    )

    def write():
        client.patch("/items/b", json={"title": "Old", "attributes": {"stock": 0, "sale": None}})
        posted = [{"item_id": "c", "attributes": {"stock": 0}}, {"item_id": "e", "title": "Posted"}]
        client.post("/items", json={"items": posted})
        load("item_id,title,price\nd,Later,3\n", "items", attributes="price")

    after_a_batch(monkeypatch, write)
    in_file = dict.fromkeys(stored, 2)
    more = in_file if merging else {"attributes": in_file}
    text = "\n".join(json.dumps({"item_id": n, "title": "File", "tags": ["file"], **more}) for n in "abcde")
    load(text, "items", attributes="all" if merging else None)
    items = client.get("/items").json()["items"]
    assert [(item["title"], item["attributes"]) for item in items] == [
        ("File", in_file),
        ("Old", {"price": 2, "stock": 0}),
        ("File", {"stock": 0}),
        ("Later", in_file | {"price": 3}),
        ("Posted", in_file),
    ]
    assert all(item["tags"] == ["file"] for item in items)
    assert client.get("/admin/status").json()["items"] == 5
    load(text, "items")
    assert client.get("/items/b").json()["title"] == "File" and count(db, schema.item_edits) == 0


def test_an_undo_stops_an_import_that_is_running(settings, db, load, monkeypatch):
    client = shop.client_of(settings)
    after_a_batch(monkeypatch, lambda: client.post("/admin/imports/1/undo"))
    with pytest.raises(Conflict, match="was undone"):
        load("user,item\nann,mug\nbob,mug\n")
    assert count(db, schema.events) == 0


def test_undated_rows_keep_the_files_order_through_an_export(settings, db, load, tmp_path):
    load("user,item\nann,pen\nbob,cap\nann,cap\nann,mug\n", kind="purchase")
    transfer.export_file(db, "feedback", path := tmp_path / "out.csv")
    assert [line.split(",")[1:3] for line in path.read_text().splitlines()[1:4]] == [
        [item, "purchase"] for item in ("pen", "cap", "mug")
    ]
    state = engine_of(shop.client_of(settings)).live.state
    items = state.users.events(state.users.ids.number("ann")).items.tolist()
    assert [state.items.ids[item] for item in items] == ["pen", "cap", "mug"]


@pytest.mark.parametrize(
    "values", [[1] * 16 + [2, 3, 5, 1], [3], [0] * 19 + [9]], ids=["counts", "threes", "unrated"]
)
@pytest.mark.parametrize("settings", ["sqlite"], indirect=True)
def test_ratings_of_which_hardly_one_is_a_like_stop_the_import(db, load, values):
    text = "user,item,rating\n" + "".join(f"u{n},mug,{values[n % len(values)]}\n" for n in range(60))
    with pytest.raises(Invalid, match=r"likes and \d+ dislikes.*--columns weight=HEADER"):
        load(text)
    assert count(db, schema.events) == count(db, schema.imports) == 0
    assert load(text, columns="weight=rating").changed == 60
    db.settings.rating_scale = (0, 10)
    assert "with ratings on a scale of 0 to 10" in load(text).describe()


def test_named_attributes_are_merged_with_the_stored_ones(settings, load):
    load("item_id,price,stock\nmug,9,1\n", "items", attributes="all")
    load("item_id,stock\nmug,0\n", "items", attributes="stock")
    assert shop.client_of(settings).get("/items/mug").json()["attributes"] == {"price": 9, "stock": 0}


KILLED_MIGRATION = """
import os, signal, sys
from sqlalchemy import Engine, event
from lacuna.settings import Settings
from lacuna.store.database import Database
import lacuna_migrations, alembic.command

for fatal in sys.argv[1:]:
    if not os.fork():
        @event.listens_for(Engine, "after_cursor_execute")
        def die(connection, cursor, statement, *_):
            if fatal in statement:
                os.kill(os.getpid(), signal.SIGKILL)
        Database(Settings(), upgrade=True)
        os._exit(0)
    print(os.waitstatus_to_exitcode(os.wait()[1]))
"""


def test_a_migration_that_is_killed_leaves_the_store_as_it_was(settings):
    points = ["CREATE TABLE events", "INSERT INTO events", "DROP TABLE feedback", "SET version_num='0002'"]
    command, environment = (
        [sys.executable, "-c", KILLED_MIGRATION, *points],
        shop.environment(restore(settings)),
    )
    assert subprocess.check_output(command, env=environment, text=True).split() == [f"-{signal.SIGKILL}"] * 4

    Database(settings, upgrade=True).close()
    client, recorded = shop.client_of(settings), {path: then for path, _, then in RECORDED["records"]}
    then, now = (
        recorded["/feedback?limit=1000"]["feedback"],
        client.get("/feedback?limit=1000").json()["feedback"],
    )
    assert sorted(repr([*row.values()][:6]) for row in now) == sorted(repr([*row.values()]) for row in then)
    status = client.get("/admin/status").json()
    assert (status["feedback"], status["users"]) == (len(then), len({row["user_id"] for row in then}))
    assert status["items"] == len(client.get("/items?limit=1000").json()["items"])
