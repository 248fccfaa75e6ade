"""Attribution, reports and experiments, over HTTP."""

import time
from collections import Counter
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from sqlalchemy import event, select

from lacuna.engine import Engine, lists
from lacuna.store import measuring
from lacuna.store.database import Outage
from lacuna_client.types.lists import ListQuery
from tests import shop

DAY = 86_400
FIGURES = ("lists", "clicks", "conversions", "value")
VARIANTS = {"a": {"share": 0.5}, "b": {"share": 0.5, "source": "trending", "tag": ["odd"]}}


@pytest.fixture
def site(client):
    items = [{"item_id": f"i{n}", "tags": ["odd" if n % 2 else "even"]} for n in range(12)]
    client.post("/items", json={"items": items}).raise_for_status()
    client.put("/admin/scenarios/home", json={"m": 3, "tag": ["even"], "exclude": ["i1"]}).raise_for_status()
    return client


def start(client, name="trial", **changes):
    return client.put(f"/admin/experiments/{name}", json={"scenario": "home", "variants": VARIANTS} | changes)


def show(client, user="ann", **options):
    return client.get(f"/users/{user}/recommendations", params=options).raise_for_status().json()


def send(client, *events):
    client.post("/feedback", json={"feedback": events}).raise_for_status()


def did(kind, item="i0", user="ann", after=None, **fields):
    named = {"recommendation_id": after["recommendation_id"]} if after else {}
    return {"user_id": user, "item_id": item, "kind": kind, **named, **fields}


def totals(client, **query):
    report = client.get("/admin/reports", params=query).raise_for_status().json()
    assert all(report[name] == sum(row[name] for row in report["rows"]) for name in FIGURES)
    return tuple(report[name] for name in FIGURES)


def test_events_are_credited_once_to_the_last_list_that_led_to_them(site):
    home, plain, now = show(site, scenario="home"), show(site), time.time()
    assert home["recommendation_id"] != show(site, scenario="home")["recommendation_id"]
    assert not show(site, scenario="home", preview=True)["recommendation_id"]
    events = [
        did("Order Completed", timestamp=now + 6 * DAY, value=20),  # it arrives before its click
        did("click", after=plain, timestamp=now),
        did("click", after=home, timestamp=now + 1),
        did("purchase", "i2", after=home, value=1.5),
        did("impression", "i4", after=plain, timestamp=now),
        did("purchase", "i4", timestamp=now + 5, value=300),
        # None of these counts.
        did("purchase", timestamp=now - 1, value=1_000),
        did("purchase", timestamp=now + 8 * DAY, value=1_000),
        did("purchase", timestamp=None, value=1_000),
        did("purchase", timestamp=now + 9, value=-20, quantity=-1),
        did("purchase", user="bob", timestamp=now + 2),
        did("purchase", "i6", timestamp=now + 2),
        did("view", timestamp=now + 3),
        did("dislike", "i8", after=home),
        did("click", "i9", recommendation_id=home["recommendation_id"][:9] + "made-up"),
    ]
    for one in [*events, *events]:
        send(site, one)
    assert totals(site, scenario="home") == (2, 1, 2, 21.5)
    assert totals(site) == (3, 2, 3, 321.5)
    assert totals(site, since=(datetime.now(UTC) + timedelta(1)).isoformat()) == (0, 0, 0, 0)
    assert totals(site, since="0001-01-01", until="9999-12-31") == totals(site)

    site.delete("/users/ann").raise_for_status()
    assert totals(site) == (3, 0, 0, 0)


def test_reports_agree_with_a_plain_count_under_two_processes_and_a_restart(site, settings):
    start(site).raise_for_status()
    rng, counted, variants = np.random.default_rng(0), Counter(), {}
    for _ in range(2):
        with shop.client_of(settings) as other:
            for visit in range(60):
                user = f"u{rng.integers(40)}"
                shown = show((site, other)[visit % 2], user, scenario="home", m=1, explore=0.1)
                assert variants.setdefault(user, shown["variant"]) == shown["variant"]
                counted[shown["variant"], "lists"] += 1
                if rng.random() < 0.3:
                    click = did("click", "i0", user, shown)
                    send(site, click)
                    send(other, click)
                    counted[shown["variant"], "clicks"] += 1
    rows = site.get("/admin/reports?scenario=home").json()["rows"]
    assert (
        sum((Counter({(row["variant"], name): row[name] for name in FIGURES}) for row in rows), Counter())
        == counted
    )
    found = site.get("/admin/experiments/trial").json()["variants"]
    assert {key: one["users"] for key, one in found.items()} == Counter(variants.values())
    assert {(key, name): found[key][name] for key, name in counted} == counted


def test_an_experiment_from_its_start_to_its_winner(site):
    assert start(site).json()["users_needed"] is None
    assert site.post("/admin/experiments/trial/adopt").status_code == 409
    seen = {user: show(site, user, scenario="home") for user in map(str, range(160))}
    for shown in seen.values():
        odd = [int(item[1:]) % 2 for item in shop.ids(shown)]
        assert (odd, shown["source"] == "trending") == (
            [shown["variant"] == "b"] * 3,
            shown["variant"] == "b",
        )
    assert site.post("/recommendations", json={"scenario": "home"}).json().get("variant") is None
    keen = [user for user, shown in seen.items() if shown["variant"] == "b" or int(user) % 9 == 0]
    send(site, *(did("click", shop.ids(seen[user])[0], user, seen[user]) for user in keen))

    result = start(site).json()  # the same again changes nothing
    lift = result["variants"]["b"]["lift"]
    assert result["verdict"] == "b" and 0 < lift["low"] < lift["estimate"] and not result["split_mismatch"]
    assert result["variants"]["b"]["per_user"] == {"lists": 1, "clicks": 1, "conversions": 0, "value": 0}
    assert start(site, metric="value").json()["verdict"] is None and start(site).json() == result

    assert site.post("/admin/experiments/trial/adopt").json()["adopted"] == "b"
    saved = site.get("/admin/scenarios/home").json()
    assert (saved["m"], saved["tag"], saved["exclude"], saved["source"]) == (3, ["odd"], ["i1"], "trending")
    assert show(site, "0", scenario="home").get("variant") is None
    assert site.post("/admin/experiments/trial/adopt", json={"variant": "a"}).status_code == 409
    assert site.get("/admin/experiments/trial").json()["variants"] == result["variants"]
    assert start(site).json()["variants"]["b"]["users"] == 0


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"scenario": "nowhere"}, "no scenario"),
        ({"variants": {"a": {"share": 0.5}}}, "at least 2"),
        ({"variants": VARIANTS | {"c": {"share": 0.5}}}, "add up to 1"),
        ({"variants": VARIANTS | {"b": {"share": 0.5, "filter": "price <"}}}, "variants.b: filter"),
    ],
)
@pytest.mark.parametrize("settings", ["sqlite"], indirect=True)
def test_a_bad_experiment_is_refused(site, changes, words):
    refused = start(site, **changes)
    assert refused.status_code == 422 and words in refused.json()["detail"]
    assert start(site).is_success and start(site, "second").status_code == 409
    assert site.delete("/admin/experiments/trial").is_success and start(site, "second").is_success


@pytest.fixture
def other(site, db):
    """Another process, which writes its counts only when a test says so."""
    start(site).raise_for_status()
    return Engine(db)


def serve(engine, user):
    return lists.recommend_to_user(engine, user, ListQuery(scenario="home"))


def users(client):
    return sum(one["users"] for one in client.get("/admin/experiments/trial").json()["variants"].values())


def test_an_erased_user_does_not_come_back_with_a_late_count(site, other, db, monkeypatch):
    send(site, did("click", user="visitor", after=show(site, "visitor", scenario="home")))
    site.post("/users/ann/merge", json={"from": "visitor"}).raise_for_status()
    show(site, "onlooker", scenario="home")
    assert users(site) == 2
    for user in ("ann", "bob"):
        serve(other, user)
    site.delete("/users/ann").raise_for_status()
    site.delete("/users/onlooker")
    other.meter.flush()
    assert users(site) == 1

    serve(other, "ann")  # a new visit counts
    other.meter.flush()
    monkeypatch.setattr(measuring, "ERASED_SECONDS", 0)
    other.meter.prune()
    with db.read() as connection:
        assert set(connection.scalars(select(measuring.exposures.c.user_id))) == {"ann", "bob"}


def test_a_read_touches_no_database_and_its_count_outlasts_an_outage(site, other, db, monkeypatch):
    serve(other, "ann")
    statements = []
    event.listen(db.engine, "before_cursor_execute", lambda *call: statements.append(call[2]))
    serve(other, "bob")
    assert not statements

    def fail(*_):
        raise Outage("down")

    with monkeypatch.context() as patch, pytest.raises(Outage):
        patch.setattr(measuring, "add_trials", fail)  # after the counts of lists, in their transaction
        other.meter.flush()
    other.meter.flush()
    assert totals(site)[0] == 2 == users(site)


def test_old_counts_expire(site, other, db, monkeypatch):
    serve(other, "ann")
    other.meter.flush()
    other.meter.prune()
    assert totals(site)[0] == 1 == users(site)
    monkeypatch.setattr(measuring, "KEPT_DAYS", -1)
    other.meter.prune()
    assert totals(site)[0] == 0 == users(site)
