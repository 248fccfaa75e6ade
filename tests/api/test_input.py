"""What goes in over HTTP comes out the same, and what is wrong is named and not stored."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from lacuna_client import limits
from tests.shop import AWKWARD_IDS, ids, like, segment


def rows(client):
    return client.get("/feedback").json()["feedback"]


def test_awkward_ids_are_ten_different_ids_on_every_route(client):
    client.post("/items", json={"items": [{"item_id": id_, "title": f"of {id_}"} for id_ in AWKWARD_IDS]})
    for id_ in AWKWARD_IDS:
        like(client, id_, id_)
    for id_ in AWKWARD_IDS:
        at = segment(id_)
        assert client.get(f"/items/{at}").json()["title"] == f"of {id_}"
        assert [row["item_id"] for row in client.get(f"/users/{at}").json()["feedback"]] == [id_]
        assert set(ids(client.get(f"/users/{at}/recommendations"))) == set(AWKWARD_IDS) - {id_}
        assert set(ids(client.get(f"/users/{at}/recommendations?m=999"))) == set(AWKWARD_IDS) - {id_}
        assert set(ids(client.get(f"/items/{at}/similar"))) == set(AWKWARD_IDS) - {id_}
    for left, id_ in enumerate(reversed(AWKWARD_IDS)):
        assert len(rows(client)) == 10 - left
        assert client.delete(f"/users/{segment(id_)}/feedback/{segment(id_)}").status_code == 204


def test_an_id_is_decoded_once(client):
    like(client, "50%2F50", "a")
    assert client.get("/users/50%252F50").json()["user_id"] == "50%2F50"
    assert client.get("/users/50%2F50").status_code == 404


def test_an_integer_id_means_its_decimal_string(client):
    like(client, 7, 12)
    assert [(row["user_id"], row["item_id"]) for row in rows(client)] == [("7", "12")]


def test_of_two_rows_for_one_event_the_later_wins(client):
    pair = {"user_id": "u", "item_id": "i"}
    twice = [pair | {"rating": 1, "weight": 3}, pair | {"rating": 2}]
    assert client.post("/feedback", json={"feedback": twice}).json() == {"received": 2}
    assert [(row["rating"], row["weight"]) for row in rows(client)] == [(2, 3)]


def test_writes_sent_at_once_are_each_stored_and_served(client):
    def write(n):
        like(client, f"u{n % 40}", "i", **({"rating": 5} if n < 40 else {"weight": 1}))
        return ids(client.get(f"/users/u{n % 40}/recommendations"))

    with ThreadPoolExecutor(20) as pool:
        assert list(pool.map(write, sorted(range(80), key=lambda n: n % 40))) == [[]] * 80
    assert Counter((row["rating"], row["weight"]) for row in rows(client)) == {(5, None): 40, (None, 1): 40}


def test_an_omitted_field_keeps_its_value_and_an_empty_one_clears_it(client):
    item = {
        "item_id": "i",
        "title": "T",
        "description": "D",
        "tags": ["a"],
        "hidden": True,
        "attributes": {"p": 1},
    }
    client.post("/items", json={"items": [item]})
    client.post("/items", json={"items": [{"item_id": "i", "title": "New"}]})
    assert client.get("/items/i").json() == item | {"title": "New"}
    cleared = client.patch("/items/i", json={"description": "", "tags": [], "attributes": {}}).json()
    assert cleared == item | {"title": "New", "description": None, "tags": [], "attributes": {}}
    assert client.patch("/items/other", json={"title": "T"}).status_code == 404


def test_timestamps_are_stored_as_utc(client):
    spellings = ["2024-03-01T13:00:00+01:00", "2024-03-01 12:00:00", 1709294400, 1709294400000, "1709294400"]
    start = datetime.now(UTC)
    for number, timestamp in enumerate([*spellings, ""]):
        like(client, "u", number, timestamp=timestamp)
    *given, arrived = [row["timestamp"] for row in rows(client)]
    assert given == ["2024-03-01T12:00:00Z"] * 5
    assert start <= datetime.fromisoformat(arrived) <= datetime.now(UTC)


@pytest.mark.parametrize("top", [1, 10])
def test_a_rating_of_zero_is_low_and_seen(client, top):
    like(client, "a", "bad", rating=0)
    like(client, "b", "bad", rating=0)
    like(client, "b", "good", rating=top)
    popular = client.get("/users/stranger/recommendations").json()["items"]
    assert [(entry["item_id"], round(entry["score"])) for entry in popular] == [("good", 1), ("bad", 0)]
    assert ids(client.get("/users/a/recommendations")) == ["good"]
    assert rows(client)[0]["rating"] == 0


BAD_ROWS = [
    ("feedback", '"user_id": "u", "rating": NaN', "rating"),
    ("feedback", '"user_id": "u", "rating": Infinity', "rating"),
    ("feedback", '"user_id": "u", "rating": true', "rating"),
    ("feedback", '"user_id": "u", "weight": -1', "weight"),
    ("feedback", '"user_id": "u", "timestamp": "soon"', "timestamp"),
    ("feedback", '"user_id": "u", "ratting": 1', "ratting"),
    ("feedback", '"user_id": "a\\u0000"', "user_id"),
    ("feedback", '"user_id": "\\ud800"', "user_id"),
    ("feedback", '"user_id": 1.5', "user_id"),
    ("feedback", f'"user_id": "{"x" * 257}"', "user_id"),
    ("items", '"title": "a\\u0000b"', "title"),
    ("items", '"tags": "a|b"', "tags"),
    ("items", '"attributes": {"price": NaN}', "attributes"),
    ("items", f'"attributes": {{"a": {"[" * 20}{"]" * 20}}}', "attributes"),
    ("items", f'"attributes": {{"a": "{"x" * limits.ATTRIBUTES_BYTES}"}}', "attributes"),
]


def test_a_bad_row_is_named_and_its_batch_is_not_stored(client):
    for entity, fields, name in BAD_ROWS:
        good = '{"item_id": "i", "user_id": "u"}' if entity == "feedback" else '{"item_id": "i"}'
        body = f'{{"{entity}": [{good}, {{"item_id": "j", {fields}}}]}}'
        refusal = client.post(f"/{entity}", content=body, headers={"Content-Type": "application/json"})
        assert (refusal.status_code, refusal.headers["Content-Type"]) == (422, "application/problem+json")
        assert refusal.json()["errors"][0]["field"] == f"{entity}.1.{name}"
    assert client.get("/items").json()["items"] == rows(client) == []


def test_limits_of_rows_size_and_nesting(client):
    too_many = [{"item_id": n} for n in range(limits.ROWS + 1)]
    assert "at most 10000" in client.post("/items", json={"items": too_many}).json()["detail"]
    assert client.post("/items", json={"items": too_many[1:]}).json()["received"] == limits.ROWS
    assert len(ids(client.get("/users/u/recommendations?m=1000"))) == 1000
    assert client.post("/items", content=b" " * (limits.BODY_BYTES + 1)).status_code == 413
    for path in ("/items", "/impute"):
        assert client.post(path, content=(b" " * 2**20 for _ in range(33))).status_code == 413
        nested = client.post(path, content="[" * 100_000, headers={"Content-Type": "application/json"})
        assert nested.status_code in (400, 422)


def test_listings_page_in_order_of_key(client):
    for user in AWKWARD_IDS:
        like(client, user, "b", "a")
    for entity, count in (("items", 2), ("users", 10), ("feedback", 20)):
        listed, page = [], {"next_cursor": ""}
        while page["next_cursor"] is not None:
            page = client.get(f"/{entity}", params={"limit": 3, "cursor": page["next_cursor"]}).json()
            listed += [tuple(row.values())[: 2 if entity == "feedback" else 1] for row in page[entity]]
        assert listed == sorted(set(listed)) and len(listed) == count
        assert client.get(f"/{entity}?cursor=%FF").status_code == 422


def test_a_misspelt_option_deletes_nothing(client):
    like(client, "u", "i", kind="purchase")
    for path in ("/users/u/feedback/i?kinds=view", "/users/u?item_id=j", "/items/i?user_id=v"):
        assert client.delete(path).status_code == 422
    assert len(rows(client)) == 1


def test_a_patch_never_brings_back_a_deleted_item(client):
    names = [f"i{n}" for n in range(10)]
    client.post("/items", json={"items": [{"item_id": name} for name in names]})
    with ThreadPoolExecutor(2) as pool:
        for name in names:
            pool.submit(client.patch, f"/items/{name}", json={"title": "T"})
            assert client.delete(f"/items/{name}").status_code == 204
    assert client.get("/items").json()["items"] == []


def test_digits_that_may_be_a_date_are_refused(client):
    feedback = [{"user_id": "u", "item_id": "i", "timestamp": "20240105"}]
    assert "feedback.0.timestamp" in client.post("/feedback", json={"feedback": feedback}).json()["detail"]
