"""What only the HTTP clients do."""

import pickle
import subprocess
import sys
import time
from email.utils import formatdate

import httpx
import pytest

from lacuna_client import Client, batches, errors, limits
from lacuna_client.operations import jobs, lists, models
from lacuna_client.types.files import ImportOptions
from lacuna_client.types.items import ItemsIn
from lacuna_client.types.lists import RecommendQuery
from lacuna_client.types.tables import TableOptions
from lacuna_client.types.titles import Subject


@pytest.fixture
def waits(monkeypatch):
    async def note(_, seconds):
        found.append(seconds)

    found = []
    monkeypatch.setattr(Client, "_sleep", note)
    return found


def behind_a_proxy(*answers):
    """A client whose requests get these answers in turn. `client.sent` has the requests."""
    sent, left = [], list(answers)

    def answer(request):
        sent.append(request)
        if isinstance(outcome := left.pop(0), Exception):
            raise outcome
        return outcome

    client = Client("http://127.0.0.1/under/", "key", transport=httpx.MockTransport(answer), retries=3)
    client.sent = sent
    return client


def test_it_waits_as_long_as_it_is_told_to(waits):
    client = behind_a_proxy(
        httpx.Response(429, headers={"Retry-After": "7"}),
        httpx.Response(503, headers={"Retry-After": formatdate(time.time() + 40, usegmt=True)}),
        httpx.ReadError("reset"),
        httpx.Response(200, json={"received": 1}),
    )
    assert client.add_feedback([{"user_id": "ann", "item_id": "b7"}]).received == 1
    assert 7 <= waits[0] < 9 and 30 < waits[1] < 51 and waits[2] < 2
    assert len({(request.url.path, request.content) for request in client.sent}) == 1
    assert client.sent[0].url.path == "/under/feedback"


def test_an_upload_is_sent_again_whole(waits, tmp_path):
    (tmp_path / "items.csv").write_text("item_id\nb7\n")
    client = behind_a_proxy(httpx.Response(503), httpx.Response(413, text="<html>"))
    with pytest.raises(errors.TooLarge, match="HTTP 413"):
        client.start_import("items", tmp_path / "items.csv")
    assert [request.content for request in client.sent] == [b"item_id\nb7\n"] * 2


@pytest.mark.parametrize(
    ("answers", "error"),
    [
        ([httpx.Response(429)] * 4, errors.Busy),
        ([httpx.Response(503, headers={"Retry-After": "3600"})], errors.Unavailable),
        ([httpx.ConnectError("refused")] * 4, errors.Unavailable),
        ([httpx.ReadTimeout("it may have rolled back")], errors.Unavailable),
        ([httpx.Response(504)], errors.Unavailable),
        ([httpx.Response(500)], errors.LacunaError),
    ],
)
def test_it_gives_up(waits, answers, error):
    client = behind_a_proxy(*answers)
    with pytest.raises(error):
        client.roll_back()
    assert len(client.sent) == len(answers)


def test_keys_and_limits(url):
    with Client(url, "wrong", trust_env=False) as client, pytest.raises(errors.Unauthorized):
        client.recommend("u1")
    with Client(url, "test-read", trust_env=False) as client:
        assert "lacuna_" in client.metrics() and client.ping() is None
        with pytest.raises(errors.TooLarge, match="URL"):
            client.search("jazz", exclude=range(10_000))
        with pytest.raises(errors.Forbidden, match="api key"):
            client.delete_user("u1")


def test_long_rows_are_batched_by_size(monkeypatch):
    monkeypatch.setattr(limits, "BODY_BYTES", 1_000)
    rows = [{"item_id": str(n), "description": "x" * 300} for n in range(7)]
    bodies = batches.bodies(ItemsIn, "items", rows)
    assert max(map(len, bodies)) <= 1_000
    assert [item.item_id for body in bodies for item in ItemsIn.model_validate_json(body).items] == [
        *"0123456"
    ]
    with pytest.raises(errors.TooLarge, match=r"items\.7"):
        batches.bodies(ItemsIn, "items", [*rows, {"item_id": "7", "description": "x" * 1_000}])


@pytest.mark.parametrize(
    ("arguments", "model", "others"),
    [
        (lists.Recommend, RecommendQuery, {"user_id", "user_ids"}),
        (jobs.Importing, ImportOptions, set()),
        (jobs.Filling, TableOptions, set()),
        (models.Subject, Subject, set()),
    ],
)
def test_every_option_is_typed(arguments, model, others):
    assert arguments.__optional_keys__ | others == model.model_fields.keys()


def test_an_error_can_cross_between_processes():
    error = pickle.loads(pickle.dumps(errors.NoSuch("item", "b7")))
    assert type(error) is errors.NoSuch and str(error) == "There is no item 'b7'."


@pytest.mark.parametrize(
    ("program", "unwanted"),
    [
        ("import lacuna", "pydantic numpy sqlalchemy httpx"),
        ("import lacuna_client.errors, lacuna_client.types.lists, lacuna_client.operations", "httpx"),
        ("from lacuna_client import Client", "lacuna numpy pandas polars orjson"),
    ],
)
def test_imports_stay_light(program, unwanted):
    check = f"; import sys; assert not sys.modules.keys() & {unwanted.split()}"
    subprocess.run([sys.executable, "-c", program + check], check=True)
