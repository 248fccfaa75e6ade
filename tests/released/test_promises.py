"""What release 0.1.0 stored opens whole, and a program that was written for it keeps working."""

import pytest
import typer

from lacuna.cli.main import cli
from lacuna.settings import Settings
from lacuna.store.database import Database
from tests import shop
from tests.released.store import RECORDED, restore


def differences(then, now, at=""):
    """Where `now` does not say all that `then` said. It may say more."""
    if isinstance(then, dict) and isinstance(now, dict):
        for name, value in then.items():
            if name not in now:
                yield f"{at}.{name} is gone"
            elif name in ("next_cursor", "database", "because"):  # a reason is never a disliked item
                yield from differences(bool(value), bool(now[name]), f"{at}.{name}")
            elif name == "feedback" and isinstance(value, list):
                yield from differences(
                    *(sorted(rows, key=_key) for rows in (value, now[name])), f"{at}.{name}"
                )
            else:
                yield from differences(value, now[name], f"{at}.{name}")
    elif isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        for position, pair in enumerate(zip(then, now, strict=True)):
            yield from differences(*pair, f"{at}[{position}]")
    elif now != (pytest.approx(then, abs=2e-3) if isinstance(then, float) else then):
        yield f"{at}: {then!r:.200} became {now!r:.200}"


def _key(row):
    return row["user_id"], row["item_id"], row["kind"]


@pytest.fixture(scope="module")
def upgraded(tmp_path_factory):
    return shop.client_of(restore(Settings(home=tmp_path_factory.mktemp("released"), **shop.KEYS)))


def changed_answers(client, answers):
    for path, body, then in answers:
        now = client.request("POST" if body else "GET", path, json=body).json()
        yield from differences(then, now, f"{path} {body or ''}")


@pytest.mark.parametrize("area", ["recommendations", "similar", "impute"])
def test_its_models_give_the_same_answers(upgraded, area):
    """But for u2, whose dislike of b4 outweighs their rating of it. That release added the two."""
    answers = [answer for answer in RECORDED["answers"] if area in answer[0] and "/u2/" not in answer[0]]
    # With dated events a stranger gets what is trending, unless the request says otherwise.
    answers = [(path + "?source=popular" * ("stranger" in path), *rest) for path, *rest in answers]
    assert answers and not [*changed_answers(upgraded, answers)]


def test_its_models_still_search_and_write_titles(upgraded):
    """Words count beside meaning in both, so scores differ."""
    for path, body, then in RECORDED["answers"]:
        if path.startswith("/search"):
            assert set(shop.ids(upgraded.get(path))[:3]) <= {*shop.ids(then), "new"}
        elif path.startswith("/titles"):
            old, new = (
                [one["title"] for one in answer["titles"]]
                for answer in (then, upgraded.post(path, json=body).json())
            )
            assert new == old if "fill" in path else any(title in "|".join(new) for title in old)


def test_its_rows_jobs_and_versions_are_all_there(settings):
    Database(restore(settings), upgrade=True).close()
    client = shop.client_of(settings)
    assert not [*changed_answers(client, RECORDED["records"])]
    assert {path: client.get(path).text for path in RECORDED["files"]} == RECORDED["files"]
    assert client.post("/admin/models/rollback", json={"model": "imputer"}).json()["id"] == 2
    assert client.post("/impute", json={"pairs": [{"item_id": "b1"}]}).json()["model_version"] == 2


def test_it_can_be_trained_again(tmp_path):
    db = Database(restore(Settings(home=tmp_path, encoder="none")))
    assert shop.train(db).result["version"] == 4
    db.close()


def test_every_route_takes_what_it_took(upgraded):
    then, now = (
        dict(_inputs(schema)) for schema in (RECORDED["openapi"], upgraded.get("/openapi.json").json())
    )
    del then["get /impute/table/{job_id}"]["report"]  # it works, and is left out of the schema
    table = next(path for path in RECORDED["files"] if "table" in path)
    assert upgraded.get(f"{table}?report=true").json()["kind"] == "table"
    for route, inputs in then.items():
        assert inputs.keys() <= now[route].keys(), route
        assert all(inputs.get(name) for name, required in now[route].items() if required), route


def _inputs(schema):
    """For each route, its parameters and the fields of its body, and whether each is required."""
    for path, methods in schema["paths"].items():
        for method, route in methods.items():
            inputs = {one["name"]: one.get("required", False) for one in route.get("parameters", [])}
            body = (
                route.get("requestBody", {}).get("content", {}).get("application/json", {}).get("schema", {})
            )
            if "$ref" in body:
                model = schema["components"]["schemas"][body["$ref"].rpartition("/")[2]]
                inputs |= {name: name in model.get("required", ()) for name in model["properties"]}
            yield f"{method} {path}", inputs


@pytest.mark.parametrize(("words", "options"), RECORDED["commands"].items())
def test_every_command_takes_what_it_took(words, options):
    command = typer.main.get_command(cli)
    for word in words.split():
        command = command.commands[word]
    assert set(options) <= {name for one in command.params for name in [*one.opts, *one.secondary_opts]}


def test_the_requests_of_its_manual_work(tmp_path):
    client = shop.client_of(restore(Settings(home=tmp_path, **shop.KEYS)))
    item = {"item_id": "b7", "title": "Jazz Piano", "tags": ["music"], "attributes": {"price": 12}}
    assert client.post("/items", json={"items": [item]}).json()["received"] == 1
    assert shop.like(client, "ann", "b7", rating=5)["received"] == 1
    assert shop.like(client, "ann", "b7", rating=5)["received"] == 1  # "A retry is safe."
    (row,) = client.get("/users/ann").json()["feedback"]
    assert not [*differences({"item_id": "b7", "kind": "like", "rating": 5.0, "title": "Jazz Piano"}, row)]

    url = "/users/ann/recommendations?m=3&tag=music&explain=true"
    first = client.get(url).json()
    assert first["source"] == "personal" and first["items"][0]["because"][0]["item_id"] == "b7"
    second = client.get(f"{url}&cursor={first['next_cursor']}")
    assert len({*shop.ids(first), *shop.ids(second)}) == 6

    assert client.patch("/items/b7", json={"hidden": True}).json()["attributes"] == {"price": 12}
    assert client.delete("/users/ann/feedback/b7?kind=like").status_code == 204
    refused = client.get("/users/ann")
    assert refused.status_code == 404 and {"type", "title", "status", "detail"} <= refused.json().keys()
    assert client.get("/search?q=jazz&m=0").json()["errors"][0]["field"] == "m"
