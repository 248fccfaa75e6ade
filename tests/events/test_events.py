"""What an event is, and what each kind says."""

import time
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest
from sqlalchemy import event

from lacuna.settings import Settings
from lacuna.store import changes, posts, sweeps
from lacuna.store.upserts import upsert_feedback
from tests import shop
from tests.shop import engine_of, ids, like


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    """For tests that each keep to a user of their own."""
    return shop.client_of(Settings(home=tmp_path_factory.mktemp("events"), **shop.KEYS))


def events(client, user, *fields):
    rows = client.get(f"/users/{user}").json().get("feedback", [])
    return [tuple(row[name] for name in fields) if fields[1:] else row[fields[0]] for row in rows]


def post(client, *rows):
    client.post("/feedback", json={"feedback": rows}).raise_for_status()


def strength(client, user, item="mug"):
    state = engine_of(client).live.state
    history = state.history(user)
    return dict(zip(history.items, history.strengths.tolist(), strict=True)).get(state.items.ids.number(item))


def kind(name, **fields):
    return {"kind": name, **fields}


STORIES = {
    "a view weighs less": ([kind("Product Viewed")], 0.3),
    "repeats count by their logarithm": ([kind("purchase")] * 3, 2),
    "kinds add up": ([kind("view_item"), kind("AddToCart"), kind("buy")], 1.9),
    "a checkout that is left is a cart": ([kind("begin_checkout"), kind("view_cart")], 0.9),
    "an impression is not even seen": ([kind("impression")], None),
    "a refund cancels a purchase": ([kind("purchase", quantity=2), kind("refund")], 0),
    "so does a negative quantity": ([{"quantity": 2}, {"quantity": -2}], 0),
    "but not if some are kept": ([{"quantity": 12}, {"quantity": -2}], 1),
    "nor two purchases": ([kind("purchase"), kind("purchase"), kind("return")], 1),
    "nor a later one": ([kind("return"), kind("purchase")], 1),
    "a removal cancels an addition": ([kind("add_to_cart"), kind("remove_from_cart")], 0),
    "a dislike outweighs all before it": ([kind("purchase", weight=12), kind("dislike")], -1),
    "and so does one star": ([kind("purchase")] * 3 + [{"rating": 1}], -1),
    "until a like takes it back": ([kind("dislike"), kind("like")], 1),
    "an unlike cancels a like": ([kind("view"), kind("favorite"), kind("like"), kind("unlike")], 0.3),
    "but not a later one": ([kind("like"), kind("unlike"), kind("like")], 1),
    "nor a rating": ([{"rating": 4}, kind("unlike")], 0.5),
    "and brings back no dislike": ([kind("dislike"), kind("like"), kind("unlike")], 0),
    "a wish is removed alone": ([kind("like"), kind("AddToWishlist"), kind("remove_from_wishlist")], 1),
    "unless it was sent as a like": ([kind("like"), kind("remove_from_wishlist")], 0),
    "the latest rating wins": ([{"rating": 1}, {"rating": 5}, {"rating": 4}], 0.5),
    "and the latest total": ([kind("play", weight=7), kind("play", weight=3)], 2),
}


@pytest.mark.parametrize("story", STORIES)
def test_what_a_pairs_events_say(api, story):
    rows, expected = STORIES[story]
    for day, row in reversed(list(enumerate(rows, 1))):  # it is their time that counts, not their arrival
        like(api, story, "mug", timestamp=f"2024-01-{day:02}", **row)
    assert strength(api, story) == (None if expected is None else pytest.approx(expected))
    assert ("mug" in ids(api.get(f"/users/{story}/recommendations"))) == (expected is None)


def test_a_setting_overrides_a_kind_under_every_spelling(tmp_path):
    client = shop.client_of(Settings(home=tmp_path, kind_weights={"view": 2, "click": 0.5}, **shop.KEYS))
    for spelling, expected in (("view_item", 2), ("click", 0.5)):
        like(client, spelling, "mug", kind=spelling)
        assert strength(client, spelling) == expected


def test_a_row_with_no_time_is_the_latest_and_a_retry_adds_nothing(client, monkeypatch):
    like(client, "ann", "mug", rating=1, timestamp="2019-01-01")
    batch = [{"user_id": "ann", "item_id": "mug", **row} for row in (kind("view"), {"rating": 5})]
    post(client, *batch)
    first = client.get("/users/ann").json()
    post(client, *batch)
    assert client.get("/users/ann").json() == first
    assert events(client, "ann", "rating") == [5, None, 1]
    assert strength(client, "ann") == pytest.approx(1 + 0.3)

    like(client, "ann", "mug", kind="view", recommendation_id="another list")
    monkeypatch.setattr(posts, "RETRY_SECONDS", 0)
    post(client, batch[0])
    assert events(client, "ann", "kind").count("view") == 3


def test_a_change_of_mind_and_back_has_the_last_word(api):
    for rating in (5, 1, 5):
        like(api, "fickle", "mug", rating=rating)
    assert (events(api, "fickle", "rating"), strength(api, "fickle")) == ([5, 1], 1)
    for kinds in (("like", "unlike"), ("add_to_wishlist", "remove_from_wishlist")):
        for spelling in (*kinds, kinds[0]):
            like(api, kinds[0], "mug", kind=spelling)
        assert strength(api, kinds[0]) == 1


def test_what_is_read_can_be_posted_again_as_it_is(client):
    order = {"order_id": "o1", "quantity": 2, "value": 9.5, "recommendation_id": "r1"}
    post(client, {"item_id": "mug", **order}, {"user_id": "ann", "item_id": "mug", "event_id": "e", **order})
    client.post("/feedback", json={"feedback": [{"user_id": "ann", "item_id": "pen"}], "undated": True})
    before = client.get("/feedback").json()
    assert [(row["user_id"], row["kind"], bool(row["timestamp"])) for row in before["feedback"]] == [
        (None, "purchase", True),
        ("ann", "purchase", True),
        ("ann", "like", False),
    ]
    post(client, *before["feedback"], *client.get("/users/ann").json()["feedback"])
    assert client.get("/feedback").json() == before
    assert client.post("/feedback", json={"feedback": [{"item_id": "mug"}]}).status_code == 422


def test_purchases_of_one_instant_are_an_order(api):
    like(api, "shopper", "cap", "mug", kind="purchase")
    like(api, "shopper", "pen", kind="purchase")
    like(api, "shopper", "pen", kind="view")
    users = engine_of(api).live.state.users
    cap, mug, pen, view = users.events(users.ids.number("shopper")).orders.tolist()
    assert cap == mug != pen != view == -1


def test_a_users_events_come_in_pages_newest_first(api):
    like(api, "reader", *range(5), timestamp="2024-01-01")
    like(api, "reader", 9, timestamp="2023-01-01")
    listed, page = [], {"next_cursor": ""}
    while page["next_cursor"] is not None:
        page = api.get("/users/reader", params={"limit": 4, "cursor": page["next_cursor"]}).json()
        listed += [row["item_id"] for row in page["feedback"]]
    assert listed == list("432109")


def test_a_visitor_is_merged_and_erased_with_the_user(client):
    for user in ("visitor-9", "ann"):
        like(client, user, "mug", timestamp="2024-01-01")
    like(client, "visitor-9", "cap")
    assert client.post("/users/ann/merge", json={"from": "visitor-9"}).json() == {
        "user_id": "ann",
        "moved": 2,
    }
    like(client, "visitor-9", "pen")
    assert events(client, "ann", "item_id") == ["pen", "cap", "mug"]
    assert ids(client.get("/users/ann/recommendations")) == []
    assert "was merged" in client.get("/users/visitor-9").json()["detail"]
    assert client.post("/users/ann/merge", json={"from": "ann"}).status_code == 422

    client.delete("/users/ann")
    assert client.get("/feedback").json()["feedback"] == []
    like(client, "visitor-9", "pen")
    assert client.get("/users").json()["users"] == [{"user_id": "visitor-9", "rows": 1}]


def test_old_events_expire_and_undated_ones_do_not(settings, monkeypatch):
    monkeypatch.setattr(sweeps, "RANGE_ROWS", 2)
    client = shop.client_of(settings)
    for days in (400, 31, 29):
        like(client, f"u{days}", "cap", "mug", timestamp=(datetime.now(UTC) - timedelta(days)).isoformat())
    client.post("/feedback", json={"feedback": [{"user_id": "undated", "item_id": "mug"}], "undated": True})
    engine = engine_of(client)
    sweeps.expire(engine.db)
    assert client.get("/admin/status").json()["users"] == 4

    settings.keep_events_days = 30
    for _ in range(2):
        with engine.writing() as db:
            sweeps.expire(db)
        assert [user["user_id"] for user in client.get("/users").json()["users"]] == ["u29", "undated"]
        assert strength(client, "u31") is None
        like(client, "late", "mug", timestamp=time.time() - 40 * 86_400)


def test_a_deleted_item_takes_no_events_until_it_is_posted_again(client):
    like(client, "ann", "mug")
    client.delete("/items/mug")
    like(client, "bob", "mug", "pen", kind="view")
    assert (client.get("/items/mug").status_code, ids(client.get("/users/x/recommendations"))) == (
        404,
        ["pen"],
    )
    client.post("/items", json={"items": [{"item_id": "mug"}]})
    like(client, "bob", "mug")
    assert events(client, "bob", "item_id") == ["mug", "pen"]


def test_deleting_an_item_and_the_status_read_no_more_events_than_they_must(tmp_path):
    client = shop.client_of(Settings(home=tmp_path, **shop.KEYS))
    post(client, *({"user_id": n % 500, "item_id": n % 7} for n in range(3_500)))
    like(client, "ann", "mug")
    steps, engine = [], engine_of(client).db.engine
    event.listen(
        engine, "checkout", lambda driver, *_: driver.set_progress_handler(lambda: steps.append(1), 100)
    )
    assert client.delete("/items/mug").status_code == 204
    assert client.get("/admin/status").json()["feedback"] == 3_500
    assert 0 < len(steps) * 100 < 3_500  # SQLite takes several steps for each row that it reads


def test_an_item_loses_the_events_that_this_process_has_not_seen_too(settings, db, monkeypatch):
    client = shop.client_of(settings)
    monkeypatch.setattr(changes, "MOST_LISTED", 2)
    for count, follow in ((1, False), (3, False), (3, True)):
        upsert_feedback(db, pl.DataFrame({"user_id": list("abc")[:count], "item_id": f"{count} {follow}"}))
        if follow:
            engine_of(client).live.catch_up()
        assert client.delete(f"/items/{count} {follow}").status_code == 204
        assert client.get("/feedback").json()["feedback"] == []


def test_a_patch_merges_attributes_and_null_removes_one(client):
    client.post(
        "/items", json={"items": [{"item_id": "mug", "attributes": {"price": 9, "stock": 1, "sale": True}}]}
    )
    patched = client.patch("/items/mug", json={"attributes": {"stock": 0, "sale": None, "new": "x" * 9_000}})
    assert patched.json()["attributes"] == {"price": 9, "stock": 0, "new": "x" * 9_000}
    assert "16,384 bytes" in client.patch("/items/mug", json={"attributes": {"more": "x" * 9_000}}).text
    assert client.get("/items/mug").json() == patched.json()


def test_ten_thousand_kinds_on_one_pair_are_that_many_events(api):
    post(api, *({"user_id": "busy", "item_id": "mug", "kind": f"kind {n}"} for n in range(10_000)))
    assert len(events(api, "busy", "kind")) == 10_000
    assert strength(api, "busy") == pytest.approx(13.29, abs=0.01)
