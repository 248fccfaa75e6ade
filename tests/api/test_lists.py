"""Recommendations, neighbours and search, over HTTP."""

import math
import time

import pytest

from lacuna.models.retrieval.ranked import Place
from lacuna.serving.pipeline import cursors, paging
from tests import shop
from tests.shop import ids, like

JAZZ = [f"book-{n}" for n in range(109, 115)]
LISTS = [
    "/users/reader-1/recommendations?",
    "/users/stranger/recommendations?",
    "/items/book-109/similar?",
    "/search?q=music&",
    "/search?q=music&user_id=reader-1&",
]


def shelves(client, answer):
    return {client.get(f"/items/{item_id}").json()["tags"][0] for item_id in ids(answer)}


def all_pages(client, url, between=lambda page: None):
    listed, page = [], {"next_cursor": ""}
    while page["next_cursor"] is not None:
        page = client.get(f"{url}&cursor={page['next_cursor']}").raise_for_status().json()
        listed += ids(page)
        between(page)
    return listed


def test_with_no_data_the_list_is_empty_and_labelled(client):
    answer = client.get("/users/u/recommendations").json()
    assert (
        answer.items()
        >= {"items": [], "source": "popular", "model_version": None, "next_cursor": None}.items()
    )
    assert ids(client.get("/search?q=tea")) == ids(client.get("/trending")) == []


def test_with_no_model_pages_hold_still_while_counts_change(client):
    for user in range(6):
        like(client, user, *range(user + 1))
    fans = iter(range(100, 200))

    def promote_the_last(_):
        for _ in range(4):
            like(client, next(fans), 5)

    assert all_pages(client, "/users/u/recommendations?m=2", promote_the_last) == list("012345")
    assert ids(client.get("/users/u/recommendations?m=1")) == ["5"]


def test_feedback_changes_the_very_next_answer(bookshop):
    assert bookshop.get("/users/new/recommendations").json()["source"] == "popular"
    like(bookshop, "new", *JAZZ[:4])
    answer = bookshop.get("/users/new/recommendations?m=5").json()
    assert (answer["source"], answer["model_version"]) == ("personal", 1)
    assert shelves(bookshop, answer) == {"music"} and not set(ids(answer)) & set(JAZZ[:4])
    assert bookshop.post("/recommendations", json={"history": JAZZ[:4], "m": 5}).json()["items"] == [
        entry | {"score": pytest.approx(entry["score"], abs=1e-5)} for entry in answer["items"]
    ]


@pytest.mark.parametrize("history", [JAZZ[:3], [*JAZZ[:3], "book-1", JAZZ[0]]])
def test_an_id_alone_is_a_like(bookshop, history):
    plain, spelt_out = (
        bookshop.post("/recommendations", json={"history": given}).json()["items"]
        for given in (history, [{"item_id": item_id, "kind": "like"} for item_id in history])
    )
    assert plain == spelt_out


@pytest.mark.parametrize("kind", ["unlike", "Product Removed from Wishlist"])
def test_taking_a_like_back_is_no_like(bookshop, kind):
    like(bookshop, "new", JAZZ[0], kind=kind)
    assert bookshop.get("/users/new/recommendations").json()["source"] == "popular"


def test_a_dislike_lowers_like_items(bookshop):
    def score(*more):
        query = {"history": ["book-1", *more], "candidates": [JAZZ[1]]}
        return bookshop.post("/recommendations", json=query).json()["items"][0]["score"]

    assert score(JAZZ[2], {"item_id": JAZZ[0], "kind": "dislike"}) < score(JAZZ[2]) < score(JAZZ[2], JAZZ[0])


def test_text_candidates_and_many_users(bookshop):
    def post(**query):
        return bookshop.post("/recommendations", json=query).raise_for_status().json()

    assert shelves(bookshop, post(text="a space book about black holes", m=3)) == {"space"}
    assert ids(post(history=JAZZ[:2], candidates=["book-1", JAZZ[3], "unknown"])) == [JAZZ[3], "book-1"]
    assert ids(post(candidates=[])) == []
    first, second = post(user_ids=["reader-1", "stranger"])["lists"]
    assert (first["user_id"], second["source"]) == ("reader-1", "popular")
    assert ids(first) == ids(bookshop.get("/users/reader-1/recommendations"))
    twenty = ids(post(user_id="reader-1", m=20))
    assert ids(post(user_id="reader-1", cursor=first["next_cursor"])) == twenty[10:]


def test_neighbours_and_search(bookshop):
    assert shelves(bookshop, bookshop.get(f"/items/{JAZZ[0]}/similar?m=5")) == {"music"}
    assert set(ids(bookshop.get("/search?q=jazz+piano&m=6"))) == set(JAZZ)
    like(bookshop, "one", *JAZZ)
    like(bookshop, "two", *JAZZ)
    twin = bookshop.get("/users/one/similar?m=1").json()["users"]
    assert twin == [{"user_id": "two", "score": pytest.approx(1, abs=1e-4)}]

    def rank_of_jazz(user):
        return ids(bookshop.get(f"/search?q=notes&m=300&user_id={user}")).index(JAZZ[-1])

    assert rank_of_jazz("one") < rank_of_jazz("stranger")


@pytest.mark.parametrize("url", LISTS)
def test_filters_leave_exactly_what_is_eligible(bookshop, url):
    bookshop.post("/items", json={"items": [{"item_id": id_, "tags": ["sale", "x"]} for id_ in JAZZ[1:4]]})
    url += "keep_seen=true&"
    assert set(ids(bookshop.get(f"{url}tag=sale&tag=none"))) == set(JAZZ[1:4])
    assert ids(bookshop.get(f"{url}all_tags=sale&all_tags=x&exclude={JAZZ[1]}&exclude={JAZZ[2]}")) == [
        JAZZ[3]
    ]
    assert ids(bookshop.get(f"{url}tag=sale&not_tag=x")) == []
    assert bookshop.get(f"{url}tags=sale").status_code == bookshop.get(f"{url}m=1001").status_code == 422


@pytest.mark.parametrize("url", LISTS)
def test_a_hidden_or_deleted_item_is_gone_at_once(bookshop, url):
    first, second, *_ = ids(bookshop.get(url))
    bookshop.patch(f"/items/{first}", json={"hidden": True})
    bookshop.delete(f"/items/{second}")
    now = ids(bookshop.get(url))
    assert len(now) == 10 and not {first, second} & set(ids(bookshop.get(f"{url}m=1000")))
    bookshop.patch(f"/items/{first}", json={"hidden": False})
    assert first in ids(bookshop.get(url))


@pytest.mark.parametrize("url", LISTS)
def test_feedback_between_pages_neither_repeats_nor_skips(bookshop, url):
    def like_the_first(page):
        like(bookshop, "reader-1", ids(page)[0])
        like(bookshop, "stranger", ids(page)[0])

    whole = ids(bookshop.get(f"{url}m=1000"))
    assert all_pages(bookshop, f"{url}m=30", like_the_first) == whole


def test_a_cursor_works_on_another_process_until_it_expires(bookshop, trained, monkeypatch):
    url = "/users/reader-1/recommendations?m=10&cursor="
    twenty, cursor = ids(bookshop.get(f"{url}&m=20")), bookshop.get(url).json()["next_cursor"]
    like(bookshop, "reader-1", *twenty[:10], rating=1)
    assert ids(shop.client_of(trained).get(url + cursor)) == twenty[10:]
    assert bookshop.get(f"{url}{cursor}&tag=music").status_code == 422
    assert bookshop.get(url + cursor[:-4]).status_code == 422
    later = time.time() + cursors.LIFE_SECONDS + 5
    monkeypatch.setattr(time, "time", lambda: later)
    assert bookshop.get(url + cursor).status_code == 410


def test_an_altered_cursor_breaks_no_list_and_moves_no_clock(bookshop, monkeypatch):
    monkeypatch.setattr(paging, "MOST_NAMED", 4)
    bookshop.patch("/items/book-1", json={"attributes": {"released": "2100-01-01"}}).raise_for_status()
    url = "/items/book-109/similar?filter=(released > CURRENT_DATE) IS NOT TRUE&cursor="
    cursor = cursors.Cursor.decode(bookshop.get(url).json()["next_cursor"])

    def altered(m=10, **fields):
        return bookshop.get(f"{url}{cursor._replace(**fields).encode()}&m={m}")

    assert ids(altered(1000, issued=2**32 - 1)) == ids(altered(1000))
    for fields in ({"listed": 2**32 - 1}, {"shift": math.nan}, {"after": Place(math.nan, 0)}):
        assert altered(**fields).status_code == 422
    assert altered(arrival=0, now=2**32 - 1, revision=2**64 - 1, names=b"").is_success


def test_a_deep_cursor_stays_short_past_an_item_seen_elsewhere(bookshop, monkeypatch):
    monkeypatch.setattr(paging, "MOST_NAMED", 4)
    url, lengths = "/users/reader-1/recommendations?m=10", []
    later = ids(bookshop.get(f"{url}&m=20"))[-1]

    def between(page):
        like(bookshop, "reader-1", later)
        lengths.append(len(page["next_cursor"] or ""))

    assert later not in all_pages(bookshop, url, between) and max(lengths) == lengths[0]


@pytest.mark.parametrize("settings", ["sqlite"], indirect=True)
def test_a_long_category_page_goes_on_past_its_caps(client):
    rows = [{"item_id": n, "attributes": {"parent_id": n // 2}} for n in range(6_000)]
    client.post("/items", json={"items": rows}).raise_for_status()
    query = {"candidates": list(range(6_000)), "keep_candidates": True, "max_per": {"parent_id": 1}}
    first = client.post("/recommendations", json=query).json()
    second = client.post("/recommendations", json=query | {"cursor": first["next_cursor"]})
    assert len(ids(first)) == len(set(ids(second)) - set(ids(first))) == 3_000


def test_many_users_are_counted_only_if_they_are_answered(bookshop, monkeypatch):
    query = {"user_ids": ["reader-1", "reader-2", "reader-3"]}
    assert all(
        one["recommendation_id"] for one in bookshop.post("/recommendations", json=query).json()["lists"]
    )
    monkeypatch.setattr("lacuna.engine.lists.MOST_EVENTS", 1)
    assert bookshop.post("/recommendations", json=query).status_code == 413
    assert bookshop.get("/admin/reports").json()["lists"] == 3


def test_diversity_counts_what_is_pinned(bookshop):
    like(bookshop, "fan", *JAZZ[:3])
    url = "/users/fan/recommendations?diversity=0.9&m=5"
    plain = ids(bookshop.get(url))
    assert ids(bookshop.get(f"{url}&pin={plain[0]}:1"))[1] not in JAZZ


def test_diversity_widens_a_list(bookshop):
    like(bookshop, "fan", *JAZZ[:3])
    plain, varied = (bookshop.get(f"/users/fan/recommendations?diversity={d}") for d in (0, 0.9))
    assert ids(plain)[0] == ids(varied)[0]
    assert len(shelves(bookshop, varied)) > len(shelves(bookshop, plain))


def test_explanations_are_the_models_own_terms(bookshop):
    def entry(history):
        query = {"history": history, "candidates": [JAZZ[5]], "explain": True}
        return bookshop.post("/recommendations", json=query).json()["items"][0]

    assert entry(["book-1", JAZZ[0], "book-200"])["because"][0]["item_id"] == JAZZ[0]
    # Whatever the history, all of a score that it does not explain is the item's own bias.
    unexplained = [
        e["score"] - sum(r["contribution"] for r in e["because"]) for e in map(entry, (JAZZ[:1], JAZZ[1:3]))
    ]
    assert unexplained[0] == pytest.approx(unexplained[1], abs=1e-4)


def test_attributes_come_on_request(bookshop):
    best = ids(bookshop.get("/users/reader-1/recommendations"))[0]
    bookshop.patch(f"/items/{best}", json={"attributes": {"price": 9.5}})
    plain, full = (
        bookshop.get(f"/users/reader-1/recommendations?{q}").json() for q in ("", "attributes=true")
    )
    assert full["items"][0] == plain["items"][0] | {"attributes": {"price": 9.5}}
