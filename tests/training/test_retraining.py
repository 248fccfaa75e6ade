"""Warm starts, and which versions are activated."""

from dataclasses import replace

import numpy as np
import pytest

from lacuna.models.arrays import unit_rows
from lacuna.models.artifact import Artifact
from lacuna.models.events import EventLog
from lacuna.models.recommender.model import Recommender, bias_terms
from lacuna.settings import Settings
from lacuna.store import versions
from lacuna.store.database import Database
from lacuna_workers.evaluation import splits
from lacuna_workers.evaluation.metrics import model_lists
from lacuna_workers.evaluation.promotion import judge, regression
from lacuna_workers.evaluation.validation import gains_of
from lacuna_workers.training.recommender import default_preset, second_stage, sequence
from lacuna_workers.training.recommender.train import RecommenderConfig, train
from tests import shop
from tests.training.synthetic import Remembering, command, interactions, shopping, store, topical

pytestmark = pytest.mark.usefixtures("short_text_network")

CONFIG = RecommenderConfig(encoder="none", tuning_seconds=0.1)
DATA = topical(users=240)
LIKES = DATA.strengths.toarray()


@pytest.fixture(scope="module")
def active():
    return train(DATA, CONFIG)


def test_a_retrain_starts_warm_until_a_tenth_has_changed_since_validation(active):
    monitor = Remembering()
    warm = train(topical(users=255), CONFIG, monitor=monitor, previous=active)
    assert warm.manifest["warm"] and warm.manifest["settings"] == active.manifest["settings"]
    assert "tuning" not in monitor.stages
    assert warm.manifest["network"]["epochs"] < active.manifest["network"]["epochs"]
    assert regression(warm, active) is None

    assert not train(topical(users=270), CONFIG, monitor=monitor, previous=warm).manifest["warm"]
    assert "tuning" in monitor.stages


@pytest.mark.parametrize(
    "data",
    [
        pytest.param(interactions(LIKES, ["unheard words", *DATA.catalogue.titles[1:]]), id="new words"),
        pytest.param(interactions(LIKES, ["akk all bmm"] * 20 + DATA.catalogue.titles[20:]), id="rewritten"),
        pytest.param(replace(DATA, log=DATA.log._replace(arrivals=DATA.log.arrivals + 500)), id="turnover"),
        pytest.param(
            interactions(np.pad(LIKES, [(0, 0), (0, 5)]), DATA.catalogue.titles + [""] * 5), id="ids"
        ),
    ],
)
def test_what_the_settings_were_not_fitted_to_ends_a_warm_start(active, data):
    assert not train(data, CONFIG, previous=active).manifest["warm"]


def test_a_sequence_network_that_validation_keeps_is_served_and_goes_on_in_a_warm_start(monkeypatch):
    def keeping(*arguments):
        ranker = second_stage.train_ranker(*arguments)
        ranker.manifest["sequence"] = True
        return ranker

    monkeypatch.setattr(sequence, "LEAST_STEPS", 0)
    monkeypatch.setattr(default_preset, "train_ranker", keeping)
    data = shopping(users=60, visits=5)
    first = train(data, CONFIG)
    warm = train(data, CONFIG, previous=first)
    assert warm.manifest["warm"] and "checked" not in warm.manifest["ranker"]
    before, after = (version.part("sequence").arrays["vectors"] for version in (first, warm))
    assert 0 < np.abs(after - before).mean() < 0.1 * np.abs(before).mean()


def test_a_length_weight_fitted_to_one_catalogue_cannot_lift_an_outlier_far():
    factors = unit_rows(np.random.default_rng(0).standard_normal((200, 8), np.float32))
    factors *= np.linspace(0.99, 1.01, 200, dtype=np.float32)[:, None]
    likes = np.ones(200, np.float32)
    usual = bias_terms(likes, factors)[:, 2]
    factors[:5] *= 1.5
    assert bias_terms(likes, factors)[:, 2].max() < 2 * usual.max()


def test_a_warm_start_that_ranks_worse_is_trained_again_from_nothing(active):
    stale = replace(active, manifest=active.manifest | {"settings": dict(active.manifest["settings"])})
    stale.manifest["settings"]["bias_weights"] = [50, 0, 0]
    retrained = train(topical(users=245), CONFIG, previous=stale)
    assert not retrained.manifest["warm"] and regression(retrained, active) is None


def test_stray_ids_without_text_do_not_take_over_the_lists_after_a_retrain():
    rng = np.random.default_rng(0)
    split = splits.per_user(topical(users=300, items=300, likes=12), 0.8, rng)
    strengths = np.pad(split.train.strengths.toarray(), [(0, 15), (0, 12)])
    for user in range(300, 315):
        strengths[user, [rng.integers(300, 312), *rng.integers(300, size=2)]] = 1
    strayed = interactions(strengths, split.train.catalogue.titles + [""] * 12)
    first = train(split.train, CONFIG)
    model = Recommender(train(strayed, CONFIG, previous=first))
    test = split.test.copy()
    test.resize(strengths.shape)
    after = model_lists(model, replace(split, train=strayed, test=test, candidates=np.ones(312, bool)), 10)
    assert after.ndcg(10).mean() > 0.85 * model_lists(Recommender(first), split, 10).ndcg(10).mean()
    assert (after.best_ranks[300:] == 10).mean() > 0.5


def test_versions_are_compared_on_likes_that_both_hid(active):
    # The same users with the same likes, drowned out by many more who like at random.
    noise = np.random.default_rng(0).random((5000, len(DATA.items))) < 0.1
    worse = train(interactions(np.vstack([LIKES, noise])), CONFIG.model_copy(update={"tuning_seconds": 0}))
    assert "users that both held out" in regression(worse, active)
    assert regression(active, worse) is None
    assert regression(train(topical(users=240, seed=1), CONFIG), active) is None


def scoring(version, gain, in_time=True, period=0, repeats=0.5):
    """The version, as if 200 users of a period had got about this nDCG, where the baseline got 0.1."""

    def gains(mean):
        keys, noise = 1000 * period + np.arange(200), np.resize([-0.02, 0.02], 200)
        arrays = {"keys": keys, "gains": mean + noise, "popular": np.full(200, 0.1)}
        return Artifact({"in_time": in_time}, arrays)

    scored = gains(gain).nest("repeats", gains(repeats))
    return version.copy().nest("validation", scored).nest("served", scored)


def test_a_quieter_season_does_not_hold_a_version_back_unless_it_loses_to_the_baseline(active):
    december = scoring(active, 0.4)
    assert regression(scoring(active, 0.15, period=1), december) is None
    assert "its baseline" in regression(scoring(active, 0.05, period=1), december)


def test_a_cut_in_time_is_not_compared_with_random_likes(active):
    assert regression(scoring(active, 0.2), scoring(active, 0.4, in_time=False)) is None
    assert "both held out" in regression(scoring(active, 0.2), scoring(active, 0.4))


def test_a_version_that_foresees_repeats_worse_is_held_back(active):
    assert "repeats" in regression(scoring(active, 0.4, repeats=0.3), scoring(active, 0.4))


def test_a_dated_version_keeps_its_gains_beside_recent_popularitys_and_own_purchases():
    version = train(shopping(users=60, visits=5), CONFIG)
    new, again = version.part("validation"), version.part("validation").part("repeats")
    assert new.manifest["in_time"] and len(new.arrays["gains"])
    assert again.arrays["popular"].mean() > 0.9  # each user's staple is what they take most


def test_more_items_to_choose_from_do_not_count_against_a_version(active):
    # Newcomers like the old items and twice as many new ones alike, so new ones are in every list.
    newcomers = topical(users=300, items=360, likes=20, seed=2)
    strengths = np.vstack([np.pad(LIKES, [(0, 0), (0, 240)]), newcomers.strengths.toarray()])
    grown = train(interactions(strengths, DATA.catalogue.titles + newcomers.catalogue.titles[120:]), CONFIG)
    assert regression(grown, active) is None


def test_the_model_that_would_be_served_is_judged_and_not_only_its_validation_fit(active):
    spoiled = active.copy()
    spoiled.pop("ranker")
    spoiled.arrays["bias"] = 100 * np.random.default_rng(0).random(len(DATA.items), np.float32)
    spoiled.nest("served", gains_of(Recommender(spoiled), splits.validation(DATA)))
    assert "against its validation fit's" in judge(spoiled, None, DATA).held_back


@pytest.mark.parametrize("opinion", [-1, 0])
def test_a_model_with_hardly_a_like_is_held_back_and_the_cause_is_named(opinion):
    liked = np.random.default_rng(0).random(DATA.log.size) < 0.04
    log = EventLog.of(
        *DATA.log[:2], strengths=np.where(liked, 1, opinion), ratings=np.where(liked, 5, 3 + 2 * opinion)
    )
    data = replace(DATA, log=log)
    assert (
        f"hardly a like to learn from: {liked.sum()} likes"
        in judge(train(data, CONFIG), None, data).held_back
    )


def test_a_training_counts_its_likes_and_says_when_it_is_no_better_than_chance(tmp_path):
    db = Database(Settings(home=tmp_path, encoder="none"))
    noise = np.random.default_rng(0).random((200, 150)) < 0.05
    store(db, interactions(noise))
    assert shop.train(db).error is None
    listed = command(db, "models", "list")
    assert f"({noise.sum():,} likes, 0 dislikes)" in listed and "no better than chance" in listed
    with db.read() as connection:
        assert versions.active(connection, "recommender").summary.figures["EASE"]["ndcg@10"].high < 0.1
