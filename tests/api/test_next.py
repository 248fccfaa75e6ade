"""Lists that know order, baskets, repeats and trends, on a dated shop."""

from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

import lacuna
from lacuna.demo.trade import CRAZE, subject_of, trade
from lacuna.serving.pipeline import paging
from tests import shop
from tests.api.test_lists import all_pages
from tests.rules.test_lists import check_random_pages
from tests.shop import ids, like

END = datetime(2024, 6, 1, tzinfo=UTC)
TRADE = trade(END)
COFFEE, FILTERS = "supply-1", "extra-1"
DRINKER = next(event["user_id"] for event in TRADE.events if event["item_id"] == COFFEE)
LISTS = [
    "/users/reader-1/recommendations?",
    "/users/stranger/recommendations?",
    "/trending?",
    f"/items/{COFFEE}/together?",
    f"/users/{DRINKER}/again?",
]


@pytest.fixture(scope="module")
def dated_home(tmp_path_factory):
    home = tmp_path_factory.mktemp("dated") / "home"
    with lacuna.open(home, encoder="none") as library:
        library.add_items(TRADE.items)
        library.add_feedback(TRADE.events)
        library.train("recommender")
    return home


@pytest.fixture
def dated(dated_home, tmp_path):
    return shop.copy_of(dated_home, tmp_path)


@pytest.fixture
def store(dated):
    with shop.client_of(dated) as client:
        yield client


def post(client, **query):
    return client.post("/recommendations", json=query).raise_for_status().json()


def at(**ahead):
    return (END + timedelta(**ahead)).isoformat()


def test_the_end_of_a_history_counts_for_more(store):
    def lead(*history):
        scores = {entry["item_id"]: entry["score"] for entry in post(store, history=history, m=300)["items"]}
        return scores["book-2"] - scores["book-110"]

    assert lead("book-109", "book-1") > lead("book-1", "book-109")


def test_a_new_event_counts_in_the_next_request(store):
    like(store, "reader-1", "book-199", kind="purchase", timestamp=at(hours=1))
    answer = store.get("/users/reader-1/recommendations?explain=true").json()
    following = [entry for entry in answer["items"] if subject_of(entry["item_id"]) == subject_of("book-199")]
    assert following[0]["because"][0]["item_id"] == "book-199"


@pytest.mark.parametrize("who", [{}, {"user_id": "reader-1"}])
def test_the_basket_leads_and_the_user_only_leans(store, who):
    answer = post(store, basket=["supply-3"], keep_seen=True, **who)
    assert (answer["source"], ids(answer)[0]) == ("together", "extra-3")
    assert "supply-3" not in ids(post(store, basket=["supply-3"], m=1000, keep_seen=True, **who))
    assert ids(store.get("/items/supply-3/together", params=who | {"keep_seen": True}))[0] == "extra-3"


def test_again_has_only_the_users_own_items(store):
    answer = store.get(f"/users/{DRINKER}/again?m=1000").json()
    assert answer["source"] == "again" and COFFEE in ids(answer)[:3]
    assert set(ids(answer)) <= {event["item_id"] for event in TRADE.events if event["user_id"] == DRINKER}
    assert ids(store.get("/users/stranger/again")) == []


def test_trends_are_live_and_answer_for_a_stranger(store):
    trending, stranger = (store.get(url).json() for url in ("/trending", "/users/stranger/recommendations"))
    assert (trending["source"], stranger["source"]) == ("trending", "popular")
    assert ids(trending) == ids(stranger)
    now, ever = (store.get(f"/trending?m=6&not_tag=supplies{more}").text for more in ("", "&source=popular"))
    assert now.count(CRAZE) == 6 > ever.count(CRAZE)
    rows = [{"user_id": n, "item_id": "sudden", "timestamp": at(hours=1)} for n in range(100)]
    store.post("/feedback", json={"feedback": rows}).raise_for_status()
    assert ids(store.get("/trending"))[0] == "sudden"


def test_a_new_item_gains_neighbours_from_its_first_orders(store):
    for buyer in range(8):
        like(store, buyer, "book-50", "grinder", kind="purchase", timestamp=at(minutes=buyer))
    assert ids(store.get("/items/grinder/together"))[0] == "book-50"
    assert "grinder" in ids(store.get("/items/book-50/together"))


def test_seen_kinds_choose_what_is_left_out(store):
    like(store, "ann", "book-1", kind="view_item")
    like(store, "ann", "book-2", kind="purchase")
    history = [{"item_id": "book-3", "kind": "view"}, {"item_id": "book-4", "kind": "Purchase"}]

    def missing(**options):
        listed = ids(post(store, user_id="ann", history=history, m=1000, **options))
        return [n for n in range(1, 5) if f"book-{n}" not in listed]

    assert (missing(), missing(seen_kinds=["purchase"]), missing(keep_seen=True)) == (
        [1, 2, 3, 4],
        [2, 4],
        [],
    )


def test_an_audience_wants_the_item_and_lacks_it(store):
    audience = [user["user_id"] for user in store.get("/items/book-110/audience?m=20").json()["users"]]
    owners = {event["user_id"] for event in TRADE.events if event["item_id"] == "book-110"}
    musical = {
        user for user, books in TRADE.favourites.items() if any(18 <= subject_of(b) < 24 for b in books)
    }
    assert len(audience) == 20 and not owners & set(audience)
    assert len(musical & set(audience)) >= 16 and len(musical) < len(TRADE.favourites) / 2


@pytest.mark.parametrize("url", LISTS)
@pytest.mark.parametrize("named", [800, 40])
def test_traffic_between_pages_neither_repeats_nor_skips(store, monkeypatch, url, named):
    monkeypatch.setattr(paging, "MOST_NAMED", named)
    whole, fans = ids(store.get(f"{url}m=1000")), iter(range(10_000))

    def promote_the_last(page):
        for _ in range(3):
            like(store, next(fans), whole[-1], timestamp=at(hours=1))
        like(store, "reader-1", ids(page)[0], timestamp=at(hours=1))

    paged = all_pages(store, f"{url}m=25", promote_the_last)
    assert sorted(paged) == sorted(whole) and paged[:50] == whole[:50]


def test_two_stages_keep_every_rule(store):
    assert shop.engine_of(store).live.state.vectors.ranks_next
    check_random_pages(store, seed=1)


@pytest.mark.parametrize("url", LISTS)
def test_a_deep_cursor_repeats_no_pin(store, monkeypatch, url):
    monkeypatch.setattr(paging, "MOST_NAMED", 4)
    whole = ids(store.get(f"{url}m=1000"))
    assert sorted(all_pages(store, f"{url}m=9&pin={whole[2]}:1")) == sorted(whole)


@pytest.mark.parametrize("url", LISTS)
def test_a_large_boost_lifts_the_last_item_of_any_list(store, url):
    *others, last = ids(store.get(f"{url}m=1000"))
    boost = f"boost=CASE WHEN item_id = '{last}' THEN 1e9 END"
    assert ids(store.get(f"{url}m=1000&{boost}")) == [last, *others]


@pytest.mark.parametrize("url", LISTS[:4])
def test_exploring_with_nothing_to_explore_fills_the_page(store, url):
    assert len(ids(store.get(f"{url}explore=0.5&tag=supplies&keep_seen=true&m=2"))) == 2


def test_because_names_nothing_hidden_deleted_or_disliked(store):
    def named(*history):
        answer = post(store, history=list(history), explain=True, m=100)
        return {reason["item_id"] for entry in answer["items"] for reason in entry["because"]}

    books = ["book-1", "book-50", "book-109", "book-200"]
    assert named(*books) == set(books)
    store.patch("/items/book-1", json={"hidden": True})
    store.delete("/items/book-50")
    assert named(*books[:3], {"item_id": "book-200", "rating": 1}) == {"book-109"}


def test_a_category_page_keeps_every_candidate(store):
    own = ids(store.get("/users/reader-1/again"))
    candidates = ["unheard-of", *own, *(f"book-{n}" for n in range(100, 130))]
    answer = post(store, user_id="reader-1", candidates=candidates, keep_candidates=True)
    assert sorted(ids(answer)) == sorted(set(candidates)) and ids(answer)[-1] == "unheard-of"
    assert answer["next_cursor"] is None

    def page(**options):
        return post(store, candidates=candidates, keep_candidates=True, **options)

    for rule in ({"filter": "stock > 0"}, {"tag": ["music"]}, {"exclude": ["unheard-of"]}):
        assert "unheard-of" not in ids(page(**rule))
    capped = [page(max_per={"brand": 5})]
    while cursor := capped[-1]["next_cursor"]:
        capped.append(page(max_per={"brand": 5}, cursor=cursor))
    assert capped[1:] and sorted(id_ for one in capped for id_ in ids(one)) == sorted(set(candidates))
    many = {"candidates": list(range(1_001)), "keep_candidates": True}
    assert store.post("/recommendations", json=many).is_success
    assert store.post("/recommendations", json=many | {"diversity": 0.5}).status_code == 413


def test_an_export_feeds_an_email(store, dated, tmp_path):
    options = {"filter": "stock > 0 AND price < :most", "max_per": {"brand": 1}, "m": 3}
    store.put("/admin/scenarios/email", json=options | {"params": {"most": 30}}).raise_for_status()
    (tmp_path / "users.csv").write_text("user_id\nreader-2\nstranger\n")
    words = ["--scenario", "email", "--param", "most=20", "--titles", "--attributes", "price,brand"]
    words += ["--users", tmp_path / "users.csv"]
    shop.lacuna(dated, "export", "recommendations", tmp_path / "mail.csv", *words)
    mail = pl.read_csv(tmp_path / "mail.csv")
    for (user_id,), rows in mail.group_by("user_id"):
        answer = post(store, user_id=user_id, scenario="email", params={"most": 20})
        assert rows.select("item_id", "title").rows() == [(e["item_id"], e["title"]) for e in answer["items"]]
        assert rows["rank"].to_list() == [1, 2, 3] and rows["brand"].n_unique() == 3
    assert len(mail) == 6 and mail["price"].max() < 20
