"""What a token reaches, and what it does not."""

import hmac
import json
import re
import time
from base64 import urlsafe_b64decode, urlsafe_b64encode
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from lacuna import keys
from lacuna.api import browser
from lacuna.settings import Settings
from tests import shop
from tests.servers import eventually

ME, OTHER, HIDDEN = "größe/7", "reader-2", "book-15"
MINE = f"/users/{shop.segment(ME)}/recommendations"


def bearing(token):
    return {"Authorization": f"Bearer {token}"}


def issue(client, **request):
    answer = client.post("/tokens", json={"user_id": ME, "scenarios": ["kitchen"], **request})
    return bearing(answer.raise_for_status().json()["token"])


def post(client, token, *events):
    rows = [{"user_id": ME, "item_id": "book-22", **event} for event in events]
    return client.post("/feedback", json={"feedback": rows}, headers=token)


def stored(client):
    return client.get(f"/users/{shop.segment(ME)}").json()["feedback"]


@pytest.fixture
def token(bookshop):
    shop.like(bookshop, ME, "book-1", "book-8", HIDDEN)
    bookshop.patch(f"/items/{HIDDEN}", json={"hidden": True}).raise_for_status()
    for name, options in {"kitchen": {"tag": ["cooking"], "explain": True}, "staff": {}}.items():
        bookshop.put(f"/admin/scenarios/{name}", json=options).raise_for_status()
    return issue(bookshop)


def test_a_token_reaches_its_users_lists_and_events_and_no_other_route(bookshop, token):
    allowed, reached = set(shop.ids(bookshop.get(MINE, params={"scenario": "kitchen", "m": 1000}))), set()
    for template, operations in bookshop.get("/openapi.json").json()["paths"].items():
        for method in operations:
            for user, scenario in ((ME, "kitchen"), (ME, "staff"), (ME, None), (OTHER, "kitchen")):
                path = template.replace("{user_id}", shop.segment(user)).replace("{item_id}", HIDDEN)
                body = {"feedback": [{"user_id": user, "item_id": "book-1"}]}
                query = {"scenario": scenario} if scenario else {}
                answer = bookshop.request(
                    method, re.sub(r"{\w+}", "1", path), params=query, json=body, headers=token
                )
                assert HIDDEN not in re.findall(r"book-\d+", answer.text) and OTHER not in answer.text
                if answer.status_code != 403 and template not in ("/healthz", "/readyz"):
                    listed = shop.ids(answer) if method == "get" else []
                    assert answer.is_success and set(listed) <= allowed | {"book-1", "book-8"}
                    reached.add((template, user, scenario if method == "get" else None))
    assert reached == {
        ("/users/{user_id}/recommendations", ME, "kitchen"),
        ("/users/{user_id}/again", ME, "kitchen"),
        ("/feedback", ME, None),
    }


def test_a_token_pages_through_its_scenario_and_can_give_no_other_option(bookshop, token):
    def ask(*options):
        return bookshop.get(MINE, params=[("scenario", "kitchen"), *options], headers=token)

    first = ask(("m", 3)).json()
    second = ask(("m", 3), ("cursor", first["next_cursor"]))
    assert shop.ids(first) + shop.ids(second) == shop.ids(bookshop.get(f"{MINE}?scenario=kitchen&m=6"))

    operation = bookshop.get("/openapi.json").json()["paths"]["/users/{user_id}/recommendations"]["get"]
    names = {option["name"] for option in operation["parameters"]} - {"scenario", "m", "cursor"}
    assert {"filter", "boost", "pin", "attributes", "keep_seen"} <= names
    assert {ask((name, "1")).status_code for name in [*names, "param.most"]} == {403}
    assert ask(("scenario", "staff")).status_code == 403
    assert ask(("m", 101)).status_code == 422

    for user, scenario in ((OTHER, "kitchen"), (ME, "staff")):
        url = f"/users/{shop.segment(user)}/recommendations?scenario={scenario}&m=3"
        foreign = issue(bookshop, user_id=user, scenarios=[scenario])
        cursor = bookshop.get(url, headers=foreign).json()["next_cursor"]
        assert ask(("m", 3), ("cursor", cursor)).status_code == 422


def test_nothing_that_a_token_is_given_counts_the_shops_traffic(bookshop, token):
    url, total = f"{MINE}?scenario=kitchen&m=3", bookshop.get("/admin/status").json()["feedback"]
    answers = [bookshop.get(url, headers=token) for _ in range(2)]
    cursor = answers[0].json()["next_cursor"]
    assert total.to_bytes(4, "little") not in urlsafe_b64decode(f"{cursor}==")
    for altered in (cursor[:-4], bookshop.get(url).json()["next_cursor"], "é"):
        assert bookshop.get(f"{url}&cursor={altered}", headers=token).status_code == 422
    lists = [int(answer.json()["recommendation_id"].rpartition("-")[2], 16) for answer in answers]
    requests = [int(answer.headers["X-Request-Id"], 16) for answer in answers]
    assert abs(lists[1] - lists[0]) > 1000 < abs(requests[1] - requests[0])


def test_a_tokens_events_touch_nothing_but_its_own_history(bookshop, token):
    before = stored(bookshop)
    for field in ("event_id", "order_id", "quantity", "value", "weight"):
        assert post(bookshop, token, {}, {field: 1}).status_code == 403
    assert post(bookshop, token, {}, {"user_id": OTHER}).status_code == 403
    assert post(bookshop, token, {"rating": 99}).status_code == 422
    assert post(bookshop, token, *[{}] * 101).status_code == 413
    assert bookshop.post("/feedback", content=b" " * 2**17, headers=token).status_code == 413
    for item_id in (HIDDEN, "Visit my site"):
        assert post(bookshop, token, {"item_id": item_id, "kind": "view"}).json() == {"received": 1}
    assert bookshop.get("/items/Visit my site").status_code == 404
    assert stored(bookshop) == before

    post(
        bookshop, token, {"rating": 4, "timestamp": "2999-01-01", "recommendation_id": "r1"}
    ).raise_for_status()
    (event,) = [event for event in stored(bookshop) if event not in before]
    assert (event["item_id"], event["rating"], event["recommendation_id"]) == ("book-22", 4, "r1")
    assert datetime.fromisoformat(event["timestamp"]) <= datetime.now(UTC)


def test_a_visitors_wrong_date_ages_no_item(bookshop, token):
    bookshop.post("/items", json={"items": [{"item_id": "fresh"}]}).raise_for_status()
    recent = datetime.now(UTC) - timedelta(minutes=5)
    events = [{"item_id": "fresh", "timestamp": when} for when in ("2001-01-01", recent.isoformat())]
    post(bookshop, token, *events).raise_for_status()
    arrivals = {"filter": "age_days < 1 AND item_id = 'fresh'"}
    assert shop.ids(bookshop.get(f"/users/{OTHER}/recommendations", params=arrivals)) == ["fresh"]
    assert recent in [datetime.fromisoformat(e["timestamp"]) for e in stored(bookshop) if e["timestamp"]]


def test_a_users_rate_is_limited_whichever_token_they_use(bookshop, monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: now)
    monkeypatch.setattr(browser, "time", clock)
    now, batch = 0.0, [{"item_id": "none"}] * 100
    answers = [post(bookshop, issue(bookshop, seconds=60 + n), *batch) for n in range(3)]
    assert [answer.status_code for answer in answers] == [200, 200, 429]
    assert post(bookshop, issue(bookshop, user_id=OTHER), {"user_id": OTHER}).is_success
    now += int(answers[-1].headers["Retry-After"])
    assert post(bookshop, issue(bookshop), *batch).is_success


def signed(claims, key, algorithm="HS256"):
    """By RFC 7519, with no library."""

    def encoded(part):
        return urlsafe_b64encode(part).rstrip(b"=")

    message = b".".join(encoded(json.dumps(part).encode()) for part in ({"alg": algorithm}, claims))
    return (message + b"." + encoded(hmac.digest(key.encode(), message, "sha256"))).decode()


def test_any_back_end_signs_a_token_and_a_rotation_revokes_it(tmp_path):
    settings = Settings(home=tmp_path, admin_key=shop.KEYS["admin_key"])
    with shop.client_of(settings) as client:
        key, claims = keys.load(settings), {"sub": ME, "exp": time.time() + 600}
        own, issued = bearing(signed(claims, key["api"][0])), issue(client)
        assert post(client, own, {}).is_success and post(client, issued, {}).is_success
        for wrong in (
            signed(claims, key["read"][0]),
            signed(claims | {"exp": time.time() - 1}, key["api"][0]),
            signed({"sub": ME}, key["api"][0]),
            signed(claims | {"scenarios": "kitchen"}, key["api"][0]),
            signed(claims, "", "none").rpartition(".")[0] + ".",
            "a.b.c",
        ):
            assert post(client, bearing(wrong), {}).status_code == 401
        assert (
            client.post("/tokens", json={"user_id": ME}, headers=bearing(key["read"][0])).status_code == 403
        )

        keys.change(settings, "api", "rotate")
        eventually(lambda: post(client, own, {}).status_code == post(client, issued, {}).status_code == 401)
        assert post(client, issue(client), {}).is_success


@pytest.mark.parametrize("origins", ["", "https://Shop.example/, http://localhost:3000"])
def test_only_the_listed_sites_may_read_an_answer(tmp_path, origins):
    with shop.client_of(Settings(home=tmp_path, cors_origins=origins)) as client:
        for site in ("https://shop.example", "https://other.example"):
            asking = {
                "Access-Control-Request-Method": "POST",
                "Access-Control-Request-Headers": "authorization",
            }
            preflight = client.options("/feedback", headers={"Origin": site, **asking})
            refusal = client.post("/feedback", headers={"Origin": site})
            allowed = {answer.headers.get("Access-Control-Allow-Origin") for answer in (preflight, refusal)}
            assert allowed == {site if origins and "shop" in site else None}
