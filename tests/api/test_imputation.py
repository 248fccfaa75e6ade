"""Ratings, over HTTP."""

import pytest

from lacuna.engine import ratings
from lacuna_client import limits
from tests import shop
from tests.shop import like

MUSIC = [f"book-{n}" for n in range(109, 129)]
SPACE = [f"book-{n}" for n in range(37, 57)]


def impute(client, *pairs, **more):
    body = {"pairs": [{"user_id": user, "item_id": item} for user, item in pairs], **more}
    return client.post("/impute", json=body).raise_for_status().json()["ratings"]


def test_without_an_imputer_the_answer_says_how_to_train_one(client):
    refusal = client.post("/impute", json={"pairs": [{"user_id": "u", "item_id": "i"}]})
    assert refusal.status_code == 409 and "lacuna train imputer" in refusal.json()["detail"]


def test_each_answer_has_its_source_and_an_interval_within_the_scale(bookshop):
    rated = {row["item_id"]: row["rating"] for row in bookshop.get("/users/reader-1").json()["feedback"]}
    known, unrated = next(iter(rated)), next(item for item in MUSIC if item not in rated)
    pairs = [("reader-1", known), ("reader-1", unrated), ("stranger", unrated), ("reader-1", "no such book")]
    stored, modelled, *fallbacks = answers = impute(bookshop, *pairs)
    assert [(a["user_id"], a["item_id"]) for a in answers] == pairs
    assert [a["source"] for a in answers] == ["stored", "model", "fallback", "fallback"]
    assert [a["unknown"] for a in answers] == [None, None, "user", "item"]
    assert impute(bookshop, ("stranger", "no such book"))[0]["unknown"] == "both"
    assert stored["low"] == stored["rating"] == stored["high"] == rated[known]
    assert all(1 <= a["low"] <= a["rating"] <= a["high"] <= 5 for a in answers)
    assert all(a["high"] - a["low"] > modelled["high"] - modelled["low"] for a in fallbacks)


def test_supplied_and_newly_stored_ratings_give_the_same_estimates(trained, bookshop):
    given = [{"item_id": i, "rating": 5} for i in MUSIC[:10]] + [
        {"item_id": i, "rating": 1} for i in SPACE[:10]
    ]
    pairs = [("new", MUSIC[0]), ("new", MUSIC[-1]), ("new", SPACE[-1])]
    own, music, space = supplied = impute(bookshop, *pairs, ratings=given)
    assert (own["source"], music["source"]) == ("stored", "model") and music["rating"] > space["rating"] + 1
    assert bookshop.get("/users/new").status_code == 404

    like(bookshop, "new", *MUSIC[:10], rating=5)
    like(bookshop, "new", *SPACE[:10], rating=1)
    assert impute(bookshop, *pairs) == supplied


def test_a_trained_users_new_ratings_count_before_and_after_a_new_snapshot(trained, bookshop):
    pairs = [("reader-1", "book-144"), ("reader-2", "book-144")]
    before = impute(bookshop, *pairs)
    like(bookshop, "reader-1", *MUSIC, rating=5 if before[0]["rating"] < 3 else 1)
    like(bookshop, "reader-2", "book-1", kind="view")
    after = impute(bookshop, *pairs)
    assert abs(after[0]["rating"] - before[0]["rating"]) > 0.5 and after[1] == before[1]
    (trained.home / "snapshot.safetensors").unlink()
    assert impute(shop.client_of(trained), *pairs) == after


def test_a_stored_rating_is_given_as_it_is_though_it_is_off_the_scale(bookshop):
    like(bookshop, "reader-1", "book-1", rating=9)
    (answer,) = impute(bookshop, ("reader-1", "book-1"))
    assert (answer["rating"], answer["source"]) == (9, "stored")


def test_a_new_item_is_estimated_from_its_text_and_again_when_that_is_edited(bookshop):
    like(bookshop, "fan", *MUSIC, rating=5)
    like(bookshop, "fan", *SPACE, rating=1)
    answers = []
    for shelf in ("music", "space"):
        item = {"item_id": "new", "description": f"A {shelf} book.", "tags": [shelf]}
        bookshop.post("/items", json={"items": [item]})
        answers += impute(bookshop, ("fan", "new"))
    assert [a["source"] for a in answers] == ["model", "model"]
    assert answers[0]["rating"] > answers[1]["rating"] + 1


def test_a_new_items_ratings_count_before_and_after_a_new_snapshot(trained, bookshop):
    bookshop.post("/items", json={"items": [{"item_id": "hit"}, {"item_id": "flop"}]})
    pairs = [("reader-99", "hit"), ("reader-99", "flop")]
    assert [a["unknown"] for a in impute(bookshop, *pairs)] == ["item", "item"]
    for reader in range(1, 21):
        like(bookshop, f"reader-{reader}", "hit", rating=5)
        like(bookshop, f"reader-{reader}", "flop", rating=1)
    hit, flop = answers = impute(bookshop, *pairs)
    assert hit["source"] == "model" and hit["rating"] > flop["rating"] + 1
    (trained.home / "snapshot.safetensors").unlink()
    assert impute(shop.client_of(trained), *pairs) == answers


def test_a_request_that_needs_too_much_work_is_refused_and_says_what_to_do(bookshop, monkeypatch):
    like(bookshop, "fan", *MUSIC, rating=5)
    monkeypatch.setattr(ratings, "REQUEST_SECONDS", -1)
    assert impute(bookshop, ("reader-2", "book-1"))
    refusal = bookshop.post("/impute", json={"pairs": [{"user_id": "fan", "item_id": "book-1"}]})
    assert refusal.status_code == 413 and "Send fewer" in refusal.json()["detail"]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"pairs": [{"user_id": "u"}]}, "pairs.0.item_id"),
        ({"pairs": [{"item_id": "i", "timestamp": "soon"}]}, "pairs.0.timestamp"),
        ({"pairs": [{"item_id": "i"}] * (limits.ROWS + 1)}, "at most 10000"),
        ({"pairs": [{"item_id": "i"}], "ratings": [{"item_id": "book-1", "rating": 9}]}, "outside the scale"),
        (
            {
                "pairs": [{"item_id": "i", "user_id": u} for u in "ab"],
                "ratings": [{"item_id": "i", "rating": 1}],
            },
            "same",
        ),
    ],
)
def test_a_bad_request_names_its_cause(bookshop, body, cause):
    refusal = bookshop.post("/impute", json=body)
    assert refusal.status_code == 422 and cause in refusal.json()["detail"]
