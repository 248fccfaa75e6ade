"""Splits, metrics, and `lacuna evaluate`."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

from lacuna.settings import Settings
from lacuna.store import versions
from lacuna.store.database import Database
from lacuna_client.errors import Invalid
from lacuna_workers.evaluation import splits
from lacuna_workers.evaluation.metrics import Lists, chance
from tests import shop
from tests.training.synthetic import command, interactions, shopping, store, topical


@st.composite
def feedback(draw):
    """Likes, dislikes and rows that only mark an item as seen, each with a time."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32 - 1)))
    met = rng.random((draw(st.integers(1, 20)), 15)) < 0.5
    met[0, 0] = True
    strengths = csr_array(met, dtype=np.float32)
    strengths.data = rng.choice(np.float32([1, 1, 2, 0, -1]), strengths.nnz)
    return interactions(strengths, timestamps=rng.random(strengths.nnz)), rng


def cells(matrix):
    return set(zip(*matrix.tocoo().coords, strict=True))


def early(data):
    return splits.by_time(data, splits.moment_after(data, 0.7))


def likes(matrix):
    return (matrix > 0).sum(axis=1)


@given(feedback())
def test_no_split_trains_on_what_it_tests(case):
    data, rng = case
    made = [splits.per_user(data, 2, rng), early(data), splits.cold_items(data, 0.7, rng)]
    for split in [*made, splits.validation(data)]:
        train, test = cells(split.train.strengths), cells(split.test)
        assert not train & test and train | test <= cells(data.strengths)
        assert (split.test.data > 0).all() and likes(split.train.strengths)[split.users].all()
        assert split.candidates[split.test.indices].all()


@given(feedback())
def test_each_split_keeps_what_it_says(case):
    data, rng = case
    had = likes(data.strengths)
    assert np.array_equal(likes(splits.per_user(data, 2, rng).train.strengths), np.minimum(had, 2))
    assert np.array_equal(likes(splits.per_user(data, 0.8, rng).train.strengths), np.round(0.8 * had))
    times = early(data).train.log.timestamps
    assert np.array_equal(np.sort(times), np.sort(data.log.timestamps)[: len(times)])
    assert abs(len(times) - 0.7 * data.strengths.nnz) <= 1
    cold = splits.cold_items(data, 0.7, rng)
    assert not cold.candidates[cold.train.strengths.indices].any()


def test_validation_hides_the_same_likes_when_users_are_added():
    few, many = (splits.validation(topical(users)) for users in (100, 150))
    assert cells(few.test) < cells(many.test)


def test_validation_follows_time_and_parts_new_items_from_repeats():
    data = shopping(users=50)
    split = splits.validation(data)
    assert split.train.log.timestamps.max() < data.log.timestamps[split.hidden].min()
    assert cells(split.repeats) <= cells(split.train.strengths) and split.repeats.nnz
    assert not cells(split.test) & cells(split.train.strengths) and split.test.nnz


def test_where_the_end_of_a_log_has_one_date_that_date_is_held_out():
    data = interactions(np.ones((2, 4)), timestamps=np.resize([1.6e9, 1.6e9, 1.7e9, 1.7e9], 8))
    for split in (early(data), splits.validation(data)):
        assert cells(split.test) == {(0, 2), (0, 3), (1, 2), (1, 3)}


def test_metrics_on_a_worked_example():
    data = interactions([[1, 1, 1, 0, 0, 0], [1, 0, 0, 0, 0, 1]])
    split = splits.Split.hiding(data, data.log.items > 0)
    lists = Lists.of([np.array([1, 3, 2]), np.array([3, 1])], split, depth=3)
    assert lists.recall(1).tolist() == [0.5, 0] and lists.recall(3).tolist() == [1, 0]
    assert lists.ndcg(3) == pytest.approx([(1 + 1 / 2) / (1 + 1 / np.log2(3)), 0])
    assert lists.average_precision(3) == pytest.approx([(1 + 2 / 3) / 2, 0])
    assert [lists.coverage(m) for m in (1, 3)] == [2 / 6, 3 / 6]


def test_chance_is_the_mean_of_lists_in_random_order():
    rng = np.random.default_rng(0)
    split = splits.per_user(topical(users=2000), 5, rng)
    unseen = (np.setdiff1d(np.arange(120), split.train.history(user)[0]) for user in split.users)
    shuffled = Lists.of((rng.permutation(items)[:100] for items in unseen), split, 100)
    assert shuffled.ndcg(100).mean() == pytest.approx(chance(split, 100).mean(), abs=0.005)


@pytest.fixture
def db(tmp_path):
    db = Database(Settings(home=tmp_path / "home", encoder="none"))
    shop.stock(db)
    yield db
    db.close()


@pytest.fixture
def evaluate(db, tmp_path):
    """Runs the command in this process, and gives its table and its JSON."""

    def run(*words):
        path = tmp_path / "figures.json"
        return command(db, "evaluate", *words, "--json", path), json.loads(path.read_text())

    return run


def test_repeats_give_a_table_json_and_a_plot_and_store_nothing(db, evaluate, tmp_path):
    options = ["--split", "per-user", "-p", 3, "-m", 5, "-m", 30, "--repeats", 2]
    table, figures = evaluate("recommender", *options, "--plot", tmp_path / "recall.svg")
    assert list(figures["model"]) == ["ndcg@10", "recall@5", "recall@30", "map@30", "coverage@10"]
    ours, popular = (figures[method]["recall@30"] for method in ("model", "popular"))
    assert ours["mean"] > 1.5 * popular["mean"] and ours["deviation"] > 0
    assert f"{ours['mean']:.4f} ± {ours['deviation']:.4f}" in table
    assert "recall@M" in (tmp_path / "recall.svg").read_text()
    with db.read() as connection:
        assert not versions.listed(connection)


def test_dated_events_are_cut_in_time_with_repeats_apart_and_intervals(tmp_path):
    db = Database(Settings(home=tmp_path / "dated", encoder="none"))
    store(db, shopping())
    table = command(db, "evaluate", "recommender", "--cut", "2024-02-05", "-m", 10, "--json", tmp_path / "f")
    figures = json.loads((tmp_path / "f").read_text())
    assert "the events from 2024-02-05 00:00 UTC on" in table
    assert set(figures) == {"model", "popular", "recently popular", "own purchases", "EASE"}
    ours, ease, recent = (figures[method]["ndcg@10"] for method in ("model", "EASE", "recently popular"))
    assert ours["high"] > ours["mean"] > ours["low"] > ease["high"] > ease["low"] > recent["high"]
    assert figures["own purchases"].keys() == {"repeat ndcg@10", "repeat recall@10"}
    assert all(figures[method]["repeat ndcg@10"]["mean"] > 0.9 for method in ("model", "own purchases"))


def test_the_cold_split_also_ranks_new_items_among_all(evaluate):
    figures = evaluate("recommender", "--split", "cold", "-m", 20)[1]
    model, unfiltered, popular = (
        figures[method]["recall@20"]["mean"] for method in ("model", "model, among all items", "popular")
    )
    assert model > max(popular, unfiltered) and unfiltered > 0


def test_the_imputer_and_titles_stand_beside_their_baselines(evaluate):
    ratings = evaluate("imputer")[1]
    assert all(0 < method["mae"]["mean"] < method["rmse"]["mean"] < 2 for method in ratings.values())
    titles = evaluate("titles")[1]
    assert all(titles[method]["chrf"]["mean"] > 10 for method in ("decoder", "nearest neighbour"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--split", "per-user", "-p", 1000], "hides no like"),
        (["--cut", "1990-01-01"], "hides no like|timestamps"),
        (["--cut", "2024-01-01", "--split", "cold"], "split by time"),
        (["--plot", "recall.bmp"], "ends in .png"),
        (["--plot", "nowhere/recall.png"], "no folder nowhere"),
    ],
)
def test_what_cannot_work_is_refused_before_training(evaluate, options, message):
    with pytest.raises(Invalid, match=message):
        evaluate("recommender", *options)


def test_a_split_by_time_needs_timestamps():
    with pytest.raises(Invalid, match="timestamps"):
        splits.by_time(topical(), 0.8)
