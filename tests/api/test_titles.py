"""Titles, over HTTP."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests import shop
from tests.shop import like

JAZZ = [f"book-{n}" for n in range(109, 115)]


def titles(client, route, **query):
    return [
        entry["title"]
        for entry in client.post(f"/titles/{route}", json=query).raise_for_status().json()["titles"]
    ]


@pytest.mark.parametrize(
    "subject",
    [
        {"item_id": JAZZ[0]},
        {"description": "A music book about jazz piano."},
        {"item_ids": JAZZ},
        {"user_id": "fan"},
    ],
)
def test_each_kind_of_subject_gets_distinct_titles_on_its_topic(bookshop, subject):
    like(bookshop, "fan", *JAZZ)
    before = bookshop.get(f"/items/{JAZZ[0]}").json()
    made = titles(bookshop, "generate", n=3, **subject)
    assert len(set(made)) == len(made) > 0 and "jazz" in " ".join(made).lower()
    assert bookshop.get(f"/items/{JAZZ[0]}").json() == before


def test_a_cached_answer_never_outlives_what_it_came_from(bookshop):
    like(bookshop, "fan", *JAZZ)
    first = titles(bookshop, "generate", user_id="fan")
    like(bookshop, "fan", *JAZZ, rating=1)
    like(bookshop, "fan", *[f"book-{n}" for n in range(37, 43)])
    assert titles(bookshop, "generate", user_id="fan") != first


def test_a_draft_is_titled_in_its_own_words_though_no_item_has_them(bookshop):
    draft = "Rechargeable USB bicycle light, 400 lumen, waterproof"
    made = titles(bookshop, "generate", description=draft)
    assert "Bicycle Light" in made[0]
    assert set(re.findall(r"\w{4,}|\d+", " ".join(made).lower())) <= set(re.findall(r"\w+", draft.lower()))


def test_an_edited_description_gives_a_new_title(bookshop):
    for subject in ("falconry", "beekeeping"):
        bookshop.post(
            "/items", json={"items": [{"item_id": "new", "description": f"A book about {subject}."}]}
        )
        assert subject.title() in titles(bookshop, "generate", item_id="new")[0]


def test_a_shelf_is_named_by_what_its_items_share_and_never_by_a_fragment(bookshop):
    assert titles(bookshop, "generate", item_ids=JAZZ) == ["Jazz Piano", "Music"]
    assert titles(bookshop, "generate", item_ids=["book-109", "book-116", "book-123", "book-131"]) == [
        "Music"
    ]
    for reader in range(1, 20):
        answer = bookshop.post("/titles/generate", json={"user_id": f"reader-{reader}"}).json()
        assert not {"The Curious", "Jazz", "Short"} & {entry["title"] for entry in answer.get("titles", [])}


def test_sampling_follows_its_seed(trained, bookshop):
    query = {"item_id": JAZZ[0], "sample": True, "seed": 1}
    assert titles(bookshop, "generate", **query) == titles(shop.client_of(trained), "generate", **query)


def test_blanks_are_filled_and_the_given_words_stay_as_typed(bookshop):
    assert (
        titles(bookshop, "fill", title="a SHORT  history _ Jazz Piano")[0] == "a SHORT  history of Jazz Piano"
    )


def test_a_blank_is_not_filled_with_the_end_of_a_fixed_phrase(bookshop):
    assert "The Curious" not in titles(bookshop, "fill", title="The _")
    assert not any(
        "Curious" in title or "For of" in title for title in titles(bookshop, "fill", title="_ of the _")
    )


@pytest.mark.parametrize(
    ("route", "query", "cause"),
    [
        ("generate", {"item_id": "bare"}, "nothing to make a title from"),
        ("generate", {"description": "It is 42."}, "no phrase"),
        ("generate", {}, "exactly one"),
        ("fill", {"title": "no blank"}, "blank"),
        ("fill", {"title": "_ " * 20}, "blanks"),
        ("fill", {"title": "word " * 100 + "_"}, "at most 300"),
    ],
)
def test_a_hopeless_request_is_refused_with_its_cause(bookshop, route, query, cause):
    bookshop.post("/items", json={"items": [{"item_id": "bare"}]})
    refusal = bookshop.post(f"/titles/{route}", json=query)
    assert refusal.status_code == 422 and cause in refusal.json()["detail"]


def test_a_flood_is_turned_away_and_recommendations_keep_flowing(bookshop):
    def ask(number):
        if number % 10 == 0:
            return "list", bookshop.get("/users/reader-1/recommendations").status_code
        query = {"item_id": JAZZ[0], "n": 20, "sample": True, "seed": number}
        return "title", bookshop.post("/titles/generate", json=query).status_code

    with ThreadPoolExecutor(60) as pool:
        assert set(pool.map(ask, range(200))) == {("list", 200), ("title", 200), ("title", 429)}
