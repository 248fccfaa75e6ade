"""The serving state: its scale, its snapshot, and what it derives from events."""

import errno
from pathlib import Path

import pytest
from sqlalchemy import update

from lacuna.models.artifact import Artifact
from lacuna.serving.state import current, live, logs
from lacuna.settings import Settings
from lacuna.store import schema
from lacuna.store.database import Database
from tests import shop
from tests.servers import eventually
from tests.shop import engine_of, ids, like

JAZZ = {"title": "Jazz Piano", "description": "A music book about jazz piano.", "tags": []}
STARS = {"title": "Black Holes", "description": "An astronomy book about black holes.", "tags": []}


def afresh(settings):
    (settings.home / "snapshot.safetensors").unlink()
    return shop.client_of(settings)


def scores(client, path, entries="items"):
    found = client.get(path).raise_for_status().json()[entries]
    return {
        entry.get("item_id") or entry["user_id"]: pytest.approx(entry["score"], abs=1e-4) for entry in found
    }


def test_the_scale_is_one_to_five_until_many_ratings_or_one_beyond_it_say_otherwise(tmp_path):
    client = shop.client_of(Settings(home=tmp_path, **shop.KEYS))
    engine = engine_of(client)
    first = engine.live.state
    like(client, "ann", "mug", rating=1)
    assert first.history("ann").strengths.tolist() == [-1]
    like(client, "bob", *range(2_000), rating=4)
    like(client, "cy", "mug", rating=9)
    like(client, "cy", "cap", rating=8)
    assert engine.live.state is first  # strays change no scale, so they cost no snapshot
    like(client, "cy", "pen", rating=10)
    assert engine.live.state.feedback_weights.scale == (1, 10)


def test_half_a_star_among_few_ratings_is_no_thumb(tmp_path):
    client = shop.client_of(Settings(home=tmp_path, **shop.KEYS))
    like(client, "ann", "mug", rating=0.5)
    assert engine_of(client).live.state.feedback_weights.scale == (0.5, 5)


def test_a_large_write_of_items_is_filtered_at_once_and_found_by_its_words_soon(tmp_path, monkeypatch):
    monkeypatch.setattr(current, "INDEXED_AT_ONCE", 1)
    client = shop.client_of(Settings(home=tmp_path, **shop.KEYS))
    following = engine_of(client).live
    jazz = [{"item_id": item_id, "attributes": {"size": {"cm": 3}}, **JAZZ} for item_id in "abcd"]
    client.post("/items", json={"items": jazz}).raise_for_status()
    assert len(ids(client.get("/trending", params={"filter": "size.cm = 3"}))) == 4
    [found] = ids(client.get("/search?q=jazz"))
    client.delete(f"/items/{(waiting := min({*'abcd'} - {found}))}")
    following.settle()
    assert set(ids(client.get("/search?q=jazz"))) == {*"abcd"} - {waiting}


def test_an_export_from_a_mistyped_home_keeps_the_last_one(tmp_path):
    (path := tmp_path / "events.csv").write_text("kept")
    done = shop.lacuna(Settings(home=tmp_path / "typo"), "export", "feedback", path, check=False)
    assert done.returncode and path.read_text() == "kept"


def test_one_star_in_a_request_is_a_dislike_on_a_store_with_no_ratings(trained):
    with Database(trained).write() as connection:
        connection.execute(update(schema.events).values(rating=None))
    shop.train(Database(trained))
    client = shop.client_of(trained)
    one, none = (
        client.post("/recommendations", json={"history": ["book-1", {"item_id": "book-109", **said}]})
        for said in ({"rating": 1}, {"kind": "dislike"})
    )
    assert ids(one) == ids(none)


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data[: len(data) // 2],
        lambda data: b"",
        lambda data: data[:9_000].ljust(len(data), b"\0"),
    ],
)
def test_a_damaged_snapshot_is_built_again(trained, damage):
    before = ids(shop.client_of(trained).get("/users/reader-1/recommendations"))
    path = trained.home / "snapshot.safetensors"
    data = path.read_bytes()
    path.unlink()  # a process has it mapped
    path.write_bytes(damage(data))
    (leftover := trained.home / ".tmpAbC123").write_bytes(data)
    assert ids(shop.client_of(trained).get("/users/reader-1/recommendations")) == before
    assert not leftover.exists()


def test_the_earlier_version_serves_if_the_snapshots_own_turns_corrupt(trained):
    db = Database(trained)
    newer = shop.train(db).result["version"]
    assert shop.client_of(trained).get("/readyz").json()["recommender"] == newer
    with db.write() as connection:
        blob = connection.execute(schema.versions.select().filter_by(id=newer)).one().blob
        connection.execute(update(schema.blobs).filter_by(name=blob, position=0).values(data=b"bad"))
    (trained.home / "models" / f"{blob}.safetensors").unlink()
    assert shop.client_of(trained).get("/readyz").json()["recommender"] == 1


def test_with_no_room_for_a_snapshot_writes_succeed_and_are_served(tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    client = shop.client_of(settings := Settings(home=tmp_path, **shop.KEYS))
    monkeypatch.setattr(Artifact, "save", full)
    like(client, "ann", "mug", rating=10)  # a new scale, and so a new snapshot
    assert engine_of(client).live.state.feedback_weights.scale == (1, 10)
    assert ids(shop.client_of(settings).get("/users/bob/recommendations")) == ["mug"]
    monkeypatch.setattr(live.Live, "catch_up", full)
    assert like(client, "ann", "pen") == {"received": 1}


def test_a_replaced_snapshot_is_let_go(tmp_path, monkeypatch):
    monkeypatch.setattr(live, "RELEASE_SECONDS", 0)
    with shop.client_of(Settings(home=tmp_path, **shop.KEYS)) as client:
        like(client, "ann", "mug", rating=10)
        eventually(
            lambda: f"{tmp_path}/snapshot.safetensors (deleted)" not in Path("/proc/self/maps").read_text()
        )


def test_similar_users_follow_the_text_of_an_untrained_item(trained):
    client = shop.client_of(trained)
    client.post("/items", json={"items": [{"item_id": "fresh", **JAZZ}]})
    like(client, "early", "fresh")
    client = afresh(trained)
    before = scores(client, "/users/early/similar", "users")
    client.patch("/items/fresh", json=STARS)
    engine_of(client).live.settle()
    after = scores(client, "/users/early/similar", "users")
    assert after.keys().isdisjoint(before)
    assert after.keys() == scores(afresh(trained), "/users/early/similar", "users").keys()


def test_an_id_that_is_posted_again_starts_afresh(trained):
    client = shop.client_of(trained)
    client.delete("/items/book-109")
    client.post("/items", json={"items": [{"item_id": id_, **STARS} for id_ in ("book-109", "twin")]})
    engine_of(client).live.settle()
    for process in (client, afresh(trained)):
        again, twin = (ids(process.get(f"/items/{id_}/similar")) for id_ in ("book-109", "twin"))
        assert again[1:] == twin[1:]


def test_a_large_users_lists_are_made_from_their_latest_events(tmp_path, monkeypatch):
    monkeypatch.setattr(logs, "LATEST", 3)
    monkeypatch.setattr(logs, "_MANY_CHANGED", 0)
    client = shop.client_of(settings := Settings(home=tmp_path, **shop.KEYS))
    for day in range(1, 7):
        like(client, "ann", day, kind="purchase", timestamp=f"2024-01-0{day}")
    state = engine_of(client := afresh(settings)).live.state
    arrival, user = state.arrival, state.users.ids.number("ann")
    like(client, "ann", 5, kind="return")

    def said(events):
        return [
            (state.items.ids[item], value) for item, value in zip(events.items, events.strengths, strict=True)
        ]

    assert said(state.users.events(user)) == [("5", 0), ("6", 1), ("5", 0)]
    assert said(state.users.events(user, until=arrival)) == [("4", 1), ("5", 1), ("6", 1)]
    assert said(state.since(arrival)) == [("5", 0)]
    assert sorted(state.items.ids[item] for item in state.users.seen(user, ["buy"])) == list("12346")
    assert len(state.history("ann").items) == 6
    like(client, "ann", 7)
    assert said(state.users.events(user))[-1] == ("7", 1)
