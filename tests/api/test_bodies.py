"""No body costs much to refuse, whichever route it is sent to."""

import re
import threading
import tracemalloc

import orjson
import pytest

from lacuna.api import bodies
from lacuna.settings import Settings
from lacuna_client import limits
from tests import shop


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with shop.client_of(Settings(home=tmp_path_factory.mktemp("home"), **shop.KEYS)) as client:
        yield client


def json_routes(client):
    """Each route that takes JSON, with its body's fields."""
    schema = client.get("/openapi.json").json()
    for path, operations in schema["paths"].items():
        for method, operation in operations.items():
            if body := operation.get("requestBody", {}).get("content", {}).get("application/json"):
                model = schema["components"]["schemas"][body["schema"]["$ref"].rpartition("/")[2]]
                yield method, re.sub(r"{\w+}", "1", path), model["properties"]


def test_every_route_checks_sizes_before_elements(client):
    for method, path, fields in json_routes(client):
        field = next(iter(fields))
        (fault,) = client.request(method, path, json={field: [{}] * 20_000}).json()["errors"]
        assert fault == {"field": field, "message": "List should have at most 10000 items, not 20000"}, path
        (fault,) = client.request(method, path, json=dict.fromkeys(map(str, range(20_000)))).json()["errors"]
        assert "at most 10000 fields" in fault["message"], path
        assert client.request(method, path, content=b"[" * (limits.BODY_VALUES + 1)).status_code == 413, path
        assert client.request(method, path, content=b"[" * 100_000).status_code == 400, path


def test_every_collection_stops_at_its_first_bad_element(client):
    for method, path, fields in json_routes(client):
        for field in fields:
            for junk in ([[[]]] * 50, {str(n): [[]] for n in range(50)}):
                answer = client.request(method, path, json={field: junk, "unknown": 1}).json()
                places = {fault["field"].split(".")[1] for fault in answer["errors"] if "." in fault["field"]}
                assert len([place for place in places if place.isdigit()]) <= 1, (path, field)


def test_a_flood_of_bad_tags_takes_little_memory(client):
    body = orjson.dumps({"items": [{"item_id": "a", "tags": [None] * 100}] * 2_000})
    tracemalloc.start()
    answer = client.post("/items", content=body)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert [fault["field"] for fault in answer.json()["errors"]] == ["items.0.tags.0"]
    assert peak < 20 * len(body)


@pytest.mark.parametrize(
    "option", [{"explain": True}, {"explore": 0.1}, {"diversity": 0.1}, {"max_per": {"tags": 1}}]
)
def test_a_dear_option_for_too_many_users_is_refused_with_a_number_that_works(client, option):
    def ask(users):
        return client.post("/recommendations", json={"user_ids": ["ann"] * users, "m": 1_000, **option})

    refusal = ask(100)
    assert refusal.status_code == 413
    most = int(re.search(r"at most (\d+) users", refusal.json()["detail"])[1])
    assert (ask(most).status_code, ask(most + 1).status_code) == (200, 413)


def test_a_large_body_is_read_off_the_event_loop_and_as_a_small_one_is(client, monkeypatch):
    def parse(model, body):
        threads.append(threading.current_thread().name)
        return real(model, body)

    real, threads = bodies.parse, []
    monkeypatch.setattr(bodies, "parse", parse)
    for row in ('{"user_id": 7, "item_id": "b"}', '{"user_id": 7, "item_id": "b", "rating": NaN}', "{"):
        body = f'{{"feedback": [{row}]}}'
        small, large = (client.post("/feedback", content=body.ljust(size)) for size in (0, 2**16))
        assert (small.status_code, small.json()) == (large.status_code, large.json())
    assert threads == ["AnyIO worker thread"] * 3
