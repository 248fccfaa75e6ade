"""Saved scenarios, over HTTP."""

import pytest

from lacuna.settings import Settings
from tests import shop
from tests.servers import eventually
from tests.shop import ids

ITEMS = [
    {
        "item_id": str(n),
        "tags": [["red"], ["blue"], ["red", "blue"]][n % 3],
        "attributes": {"price": n, "stock": n % 2, "brand": "AB"[n // 6]},
    }
    for n in range(12)
]


@pytest.fixture
def stocked(tmp_path):
    with shop.client_of(Settings(home=tmp_path, encoder="none", **shop.KEYS)) as client:
        client.post("/items", json={"items": ITEMS}).raise_for_status()
        shop.like(client, "ann", "0", kind="purchase")
        shop.like(client, "ann", "1", kind="view")
        yield client


def listed(client, saved, **asked):
    client.put("/admin/scenarios/home", json=saved).raise_for_status()
    answer = client.post("/recommendations", json={"scenario": "home", **asked})
    return list(map(int, ids(answer)))


def test_a_scenario_is_kept_as_given_and_followed_by_other_processes(client, settings):
    saved = {"filter": "price < :most", "params": {"most": 3}, "max_per": {"brand": 5}}
    client.post("/items", json={"items": ITEMS}).raise_for_status()
    with shop.client_of(settings) as other:

        def seen():
            return other.post("/recommendations", json={"scenario": "a/b"})

        assert seen().status_code == 404
        assert client.put("/admin/scenarios/a%2Fb", json=saved).json() == saved
        assert other.get("/admin/scenarios/a%2Fb").json() == saved
        assert other.get("/admin/scenarios").json() == {"scenarios": {"a/b": saved}}
        eventually(lambda: seen().is_success and len(ids(seen())) == 3)
        client.put("/admin/scenarios/a%2Fb", json={"m": 1})
        eventually(lambda: len(ids(seen())) == 1)
        assert client.delete("/admin/scenarios/a%2Fb").status_code == 204
        eventually(lambda: seen().status_code == 404)
    assert client.delete("/admin/scenarios/a%2Fb").status_code == 404
    assert client.get("/admin/scenarios/a%2Fb").status_code == 404


def test_a_request_can_narrow_a_scenario_and_not_widen_it(stocked):
    cheap = {"filter": "price < :most", "params": {"most": 4}}
    cases = [
        ({"filter": "price < 2 OR price > 9"}, {"filter": "stock = 1 OR price = 5"}, {1, 11}),
        ({"filter": "price < 2 -- a note"}, {"filter": "true"}, {0, 1}),
        (cheap, {"params": {"most": 100}}, {0, 1, 2, 3}),
        (cheap, {"params": {"most": 2}}, {0, 1}),
        (cheap, {"filter": "price >= :most - 2"}, {2, 3}),
        (cheap, {"filter": None, "params": {}}, {0, 1, 2, 3}),
        (cheap, {"pin": [{"item_id": "9", "position": 1}]}, {0, 1, 2, 3}),
        (cheap, {"candidates": ["1", "9"], "keep_candidates": True}, {1}),
        ({"filter": "price < :most"}, {"params": {"most": 1}}, {0}),
        ({"tag": ["red"]}, {"tag": ["blue"]}, {2, 5, 8, 11}),
        ({"not_tag": ["red"], "exclude": ["1"]}, {"not_tag": [], "exclude": ["4"]}, {7, 10}),
        (cheap | {"keep_seen": False}, {"user_id": "ann", "keep_seen": True}, {2, 3}),
        (cheap | {"keep_seen": False}, {"user_id": "ann", "seen_kinds": ["like"]}, {2, 3}),
        (cheap | {"seen_kinds": ["purchase"]}, {"user_id": "ann", "keep_seen": True}, {1, 2, 3}),
        (cheap | {"seen_kinds": ["purchase"]}, {"user_id": "ann", "seen_kinds": ["view"]}, {2, 3}),
    ]
    for saved, asked, expected in cases:
        assert set(listed(stocked, saved, **asked)) == expected, (saved, asked)
    assert len(listed(stocked, {"max_per": {"brand": 2}}, max_per={"brand": 9})) == 4
    assert len(listed(stocked, {"max_per": {"brand": 2}}, max_per={"brand": 1})) == 2
    assert set(listed(stocked, {"source": "again"}, user_id="ann", source=None)) == {0, 1}
    pins = [{"item_id": "7", "position": 1}, {"item_id": "8", "position": 2}]
    assert listed(stocked, {"pin": [{"item_id": "9", "position": 1}], "m": 5}, pin=pins, m=2) == [9, 8]


def test_a_query_string_gives_params_one_by_one_or_as_json(stocked):
    def get(params):
        return stocked.get(f"/trending?filter=price IN :these AND :brand IS DISTINCT FROM brand&{params}")

    assert set(ids(get("param.these=1&param.these=7&param.brand=A"))) == {"7"}
    assert set(ids(get('param.these=1&param.these=7&params={"brand":null}'))) == {"1", "7"}
    assert get("params=[1]&param.these=1").status_code == get("params={").status_code == 422


def test_a_scenario_is_checked_when_saved_and_outlives_its_attribute(stocked):
    for options, message in [
        ({"filter": "prise < 1"}, "Did you mean 'price'"),
        ({"filter": "price < :most", "params": {"most": "few"}}, "not 'few'"),
        ({"boost": "1 +"}, "boost, at"),
        ({"filter": "1" * 4_001}, "4000 characters"),
        ({"max_per": {"brnd": 1}}, "Did you mean 'brand'"),
        ({"cursor": "a"}, "cursor"),
    ]:
        refusal = stocked.put("/admin/scenarios/bad", json=options)
        assert refusal.status_code == 422 and message in refusal.text
    assert stocked.get("/admin/scenarios").json() == {"scenarios": {}}
    assert stocked.get("/admin/scenarios", headers={"Authorization": "Bearer test-api"}).status_code == 403

    stocked.patch("/items/3", json={"attributes": {"recalled": True}}).raise_for_status()
    assert len(listed(stocked, {"filter": "recalled IS NOT TRUE", "max_per": {"recalled": 1}}, m=20)) == 11
    stocked.delete("/items/3").raise_for_status()
    assert len(ids(stocked.post("/recommendations", json={"scenario": "home", "m": 20}))) == 11
