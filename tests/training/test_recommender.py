"""Whole trainings: quality on data whose answer is known, awkward data, and retrains."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from lacuna.models.arrays import unit_rows
from lacuna.models.recommender.model import Recommender
from lacuna_client.errors import Invalid
from lacuna_workers.evaluation import splits
from lacuna_workers.evaluation.baselines import popular_lists
from lacuna_workers.evaluation.metrics import model_lists
from lacuna_workers.training.recommender import tuning
from lacuna_workers.training.recommender.blend import Blend
from lacuna_workers.training.recommender.train import RecommenderConfig, train
from tests.training.synthetic import TOPICS, Remembering, interactions, title, topical

pytestmark = pytest.mark.usefixtures("short_text_network")

CONFIG = RecommenderConfig(encoder="none")
DATA = topical(users=240)
TOPIC_SIZE = len(DATA.items) // TOPICS


@pytest.fixture(scope="module")
def artifact():
    return train(DATA, CONFIG)


def scores(model, strengths):
    """The personal terms, for a history given as {item: strength}."""
    history = np.array(list(strengths))
    query = model.user_query(model.factors[history], np.float32(list(strengths.values())))
    return model.factors @ query.vector + query.link_weights @ model.links[history]


@pytest.mark.parametrize(("text", "keep"), [(True, 1), (True, 5), (False, 5)])
def test_the_users_topic_is_found_from_text_or_from_likes(text, keep):
    split = splits.per_user(topical(text=text), keep, np.random.default_rng(0))
    model = Recommender(train(split.train, CONFIG))
    assert model_lists(model, split, TOPIC_SIZE).recall(TOPIC_SIZE).mean() > 0.9
    assert popular_lists(split, TOPIC_SIZE).recall(TOPIC_SIZE).mean() < 0.3


def test_likes_overrule_texts_that_say_nothing():
    rng = np.random.default_rng(1)
    data = interactions(DATA.strengths, [title(rng.integers(TOPICS), rng) for _ in DATA.items])
    split = splits.per_user(data, 6, rng)
    lists = model_lists(Recommender(train(split.train, CONFIG)), split, TOPIC_SIZE)
    assert lists.recall(TOPIC_SIZE).mean() > 0.9


def test_items_without_feedback_reach_the_unfiltered_lists_of_the_users_they_suit():
    split = splits.cold_items(DATA, 0.8, np.random.default_rng(0))
    unfiltered = replace(split, candidates=np.ones_like(split.candidates))
    lists = model_lists(Recommender(train(split.train, CONFIG)), unfiltered, TOPIC_SIZE)
    assert lists.recall(TOPIC_SIZE).mean() > 0.9


def test_a_later_item_is_placed_among_its_topic(artifact):
    model, rng = Recommender(artifact), np.random.default_rng(5)
    factors, bias = model.place(model.embed([title(topic, rng) for topic in range(TOPICS)]))
    assert (np.argmax(factors @ model.factors.T, axis=1) % TOPICS).tolist() == list(range(TOPICS))
    assert model.bias.min() - 0.5 < bias.min() <= bias.max() < model.bias.max() + 0.5


def test_an_item_listed_again_under_the_same_text_takes_its_twins_place():
    rng = np.random.default_rng(0)
    titles = [" ".join(rng.choice([a + b for a in "klmnopqrst" for b in "aeiouy"], 4)) for _ in DATA.items]
    model = Recommender(
        train(interactions(DATA.strengths, titles), CONFIG.model_copy(update={"tuning_seconds": 0}))
    )

    def likeness():
        return np.sum(
            unit_rows(model.place(model.embed(titles))[0]) * unit_rows(model.factors), axis=1
        ).mean()

    with_twins = likeness()
    del model.artifact.manifest["usual_length"]  # as in format 1
    assert with_twins > likeness() + 0.08


def test_strengths_weigh_likes_and_a_dislike_sinks_its_topic(artifact):
    def by_topic(strengths):
        return scores(Recommender(artifact), strengths)[TOPICS:].reshape(-1, TOPICS).mean(axis=0)

    assert np.argsort(-by_topic({0: 3, 1: 1}))[:2].tolist() == [0, 1]
    assert np.argsort(-by_topic({0: 1, 1: 3}))[:2].tolist() == [1, 0]
    assert by_topic({0: 1, 1: -1}).argmin() == 1
    np.testing.assert_allclose(by_topic({0: 1, 1: 0}), by_topic({0: 1}), atol=1e-5)


def test_a_version_keeps_its_validation_metrics_beside_popularitys(artifact):
    metrics, baseline = artifact.manifest["metrics"], artifact.manifest["baseline"]
    assert metrics.keys() == baseline.keys()
    assert metrics["ndcg@10"] > 3 * baseline["ndcg@10"]


@pytest.mark.parametrize("preset", ["default", "paper"])
@pytest.mark.parametrize(
    ("strengths", "titles"),
    [
        pytest.param([[1]], None, id="one like"),
        pytest.param([[1, 1, 0], [0, 1, 1]], ["a b", "b c", ""], id="fewer users and items than factors"),
        pytest.param(np.zeros((0, 2)), ["夜の海", "Größe"], id="no feedback"),
        pytest.param(-np.ones((3, 4)), None, id="only dislikes"),
        pytest.param(np.ones((30, 9)), ["the same"] * 9, id="everyone likes everything"),
        pytest.param([[1e6, 1e-6, 0], [1e-6, 0, -1e6]], None, id="extreme weights"),
    ],
)
def test_awkward_data_gives_a_finite_model(strengths, titles, preset):
    artifact = train(interactions(strengths, titles), CONFIG.model_copy(update={"preset": preset}))
    assert all(np.isfinite(array).all() for array in artifact.arrays.values())
    assert np.isfinite(scores(Recommender(artifact), {0: 1})).all()


def test_only_no_data_at_all_fails():
    with pytest.raises(Invalid, match="nothing to train on"):
        train(interactions(np.zeros((0, 0))), CONFIG)


def test_a_second_attempt_resumes_and_ends_with_the_same_model(artifact):
    monitor = Remembering()
    train(DATA, CONFIG, monitor=monitor)
    monitor.stages.clear()
    resumed = train(DATA, CONFIG, monitor=monitor)
    assert not {"tuning", "text network"} & monitor.stages
    np.testing.assert_allclose(resumed.arrays["factors"], artifact.arrays["factors"], atol=1e-4)


@pytest.mark.parametrize("device", ["simulated", "cuda"], indirect=True)
def test_another_device_trains_as_good_a_model_and_the_cpu_goes_on_from_it(artifact, device):
    config = CONFIG.model_copy(update={"tuning_seconds": 0.1})
    found = train(DATA, config)
    assert found.manifest["metrics"]["ndcg@10"] > 0.9 * artifact.manifest["metrics"]["ndcg@10"]
    assert train(DATA, config, previous=found, device=torch.device("cpu")).manifest["warm"]


def test_a_user_who_likes_everything_does_not_shorten_the_shortlists_of_tuning(monkeypatch):
    shapes = []
    monkeypatch.setattr(tuning, "Blend", lambda hits, likes: shapes.append(hits.shape) or Blend(hits, likes))
    likes = np.vstack([DATA.strengths.toarray(), np.ones(len(DATA.items))])
    train(interactions(likes), CONFIG.model_copy(update={"tuning_seconds": 0.1}))
    assert shapes == [(240, 114)]
