"""What times and unrated events add, from an import to the answers."""

from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest

from lacuna.settings import Settings
from lacuna.store.database import Database
from lacuna_workers.training.imputer.scores import coverage, rmse
from tests import shop

USERS, ITEMS, DAYS = 150, 40, 3
RNG = np.random.default_rng(0)
CAMPS = np.arange(USERS) % 2  # each likes the items of its own parity, and views them
MOODS = RNG.normal(0, 0.6, (USERS, DAYS))
VIEWERS = range(USERS - 10, USERS)  # they have rated nothing


def rating(user, item, day):
    taste = 0.7 if CAMPS[user] == item % 2 else -0.7
    return float(np.clip(3 + taste + MOODS[user, day] + RNG.normal(0, 0.25), 1, 5))


def moment(day, seconds):
    return 1_700_000_000 + 30 * 86_400 * day + seconds


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    return Settings(home=tmp_path_factory.mktemp("sittings"), encoder="none", **shop.KEYS)


@pytest.fixture(scope="module")
def sittings(settings):
    """A client of a trained store, and ratings that it was not given."""
    feedback, hidden = [], []
    for user in range(USERS):
        for place, item in enumerate(RNG.permutation(ITEMS).tolist()):
            event = {
                "user_id": f"u{user}",
                "item_id": f"i{item}",
                "timestamp": moment(place % DAYS, 20 * place),
            }
            if place < 18 and user not in VIEWERS:
                (feedback if place < 15 else hidden).append(
                    event | {"rating": rating(user, item, place % DAYS)}
                )
            elif place >= 24 and CAMPS[user] == item % 2:
                feedback.append(event | {"kind": "view"})
    with shop.client_of(settings) as client:
        client.post("/feedback", json={"feedback": feedback}).raise_for_status()
    db = Database(settings)
    assert shop.train(db, "imputer").error is None
    db.close()
    with shop.client_of(settings) as client:
        yield client, pl.DataFrame(hidden)


def impute(client, pairs):
    return pl.DataFrame(client.post("/impute", json={"pairs": pairs}).raise_for_status().json()["ratings"])


def test_a_timestamp_brings_in_the_mood_of_that_sitting_and_narrows_the_interval(sittings):
    client, hidden = sittings
    truth = hidden["rating"].to_numpy()
    dated, undated = (
        impute(client, hidden.drop(left).to_dicts()) for left in (["rating"], ["rating", "timestamp"])
    )
    assert rmse(dated["rating"].to_numpy(), truth) < 0.7 * rmse(undated["rating"].to_numpy(), truth)
    assert (dated["high"] - dated["low"]).mean() < 0.8 * (undated["high"] - undated["low"]).mean()
    for answers in (dated, undated):
        assert 0.7 < coverage(answers["low"].to_numpy(), answers["high"].to_numpy(), truth) < 0.92


def test_a_file_of_pairs_gives_what_http_gives_with_and_without_times(sittings, settings, tmp_path):
    client, hidden = sittings
    pairs = hidden.head(30).drop("rating").to_dicts()
    for pair in pairs:
        pair["timestamp"] = datetime.fromtimestamp(pair["timestamp"], UTC).isoformat()
    pairs[0]["timestamp"], pairs[1]["user_id"] = None, "stranger"
    pl.DataFrame(pairs).write_csv(tmp_path / "pairs.csv")
    shop.lacuna(settings, "impute", "pairs", tmp_path / "pairs.csv", tmp_path / "out.jsonl", "--intervals")
    assert pl.read_ndjson(tmp_path / "out.jsonl").to_dicts() == impute(client, pairs).to_dicts()


def test_a_user_who_has_only_viewed_gets_estimates_of_their_own(sittings):
    pairs = [{"user_id": f"u{user}", "item_id": f"i{item}"} for user in VIEWERS for item in range(ITEMS)]
    answers = impute(sittings[0], pairs)
    liked = (CAMPS[VIEWERS, None] == np.arange(ITEMS) % 2).ravel()
    assert set(answers["source"]) == {"model"}
    assert answers["rating"].filter(liked).mean() > answers["rating"].filter(~liked).mean() + 0.8
