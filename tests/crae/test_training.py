from itertools import chain, repeat

import numpy as np
import pytest
import torch

from lacuna.models.arrays import unit_rows
from lacuna.models.titles.config import NetworkConfig
from lacuna_workers.training.crae import text_network
from lacuna_workers.training.crae.autoencoder import LearningConfig, Targets, Trainer
from lacuna_workers.training.crae.corpus import MAX_TOKENS, Corpus
from lacuna_workers.training.crae.schedule import PATIENCE, fit
from lacuna_workers.training.crae.text_network import train_text_network
from lacuna_workers.training.monitor import Monitor
from lacuna_workers.training.recommender.paper import PaperConfig, train_paper
from tests.crae.topics import catalogue, interactions, with_feedback

SMALL = {"code_size": 8, "state_size": 16}


class Recorder(Monitor):
    def __init__(self, dies_at=None):
        self.curve, self.checkpoints, self.dies_at = [], {}, dies_at

    def report(self, stage, fraction, **losses):
        if len(self.curve) == self.dies_at:
            raise KeyboardInterrupt
        self.curve.append(losses)

    def save(self, name, checkpoint):
        self.checkpoints[name] = checkpoint

    def load(self, name):
        return self.checkpoints.get(name)


def small_trainer(data, device=None):
    corpus = Corpus.of(data.catalogue, titles_only=True)
    return Trainer(corpus, NetworkConfig(**SMALL), LearningConfig(), seed=0, device=device)


def topic_targets(items):
    codes = 0.5 * np.eye(8, dtype=np.float32)[np.arange(items) % 3]
    return Targets(codes, codes)


@pytest.mark.parametrize(
    "network",
    [{}, {"noise_precision": 10, "candidate": "sigmoid"}, {"pooling": (30, 40), "learn_pooling": True}],
    ids=["fused", "robust", "pooled"],
)
def test_items_with_no_text_or_no_feedback_join_their_topic(network):
    data = interactions(untitled=6, unread=30)
    model = train_paper(data, PaperConfig(network=NetworkConfig(**SMALL, **network)), monitor=Monitor())
    factors = unit_rows(model.factors)
    centres = np.stack([factors[6 + topic : -30 : 3].mean(axis=0) for topic in range(3)])
    right = (factors @ centres.T).argmax(axis=1) == np.arange(240) % 3
    assert not model.prior[:6].any()
    assert right[:6].all()
    # With noise in the cell, seeds give from 0.8 up, where chance gives a third.
    assert right[-30:].mean() > (0.7 if "noise_precision" in network else 0.9)


@pytest.mark.parametrize("titles", [["", "", ""], ["Alone", "", ""], ["机器学习", "Война и мир", "?!"]])
def test_next_to_no_data_gives_a_finite_model(titles):
    data = with_feedback(catalogue(titles), np.eye(1, 3))
    paper = train_paper(data, PaperConfig(epochs=2), monitor=Monitor())
    default = train_text_network(data.catalogue, paper.prior, paper.factors, np.ones(3), monitor=Monitor())
    for array in [paper.factors, default.prior, *default.network.arrays.values()]:
        assert np.isfinite(array).all()


def test_a_long_description_is_cut_short():
    corpus = Corpus.of(catalogue(["Short", ""], ["word " * 10_000, "Only this"]), titles_only=False)
    assert corpus.lengths.tolist() == [MAX_TOKENS + 3, 4]


def test_training_stops_when_held_out_texts_get_worse_and_keeps_the_best():
    trainer, monitor = small_trainer(interactions(900)), Recorder()
    targets = topic_targets(900)
    misleading = Targets(-10 * targets.gamma, targets.starts)
    report = fit(trainer, chain([targets] * 2, repeat(misleading)).__next__, 60, monitor, (0, 1))
    assert (report["epochs"], len(monitor.curve)) == (2, 2 + PATIENCE)
    kept = trainer.losses(np.flatnonzero(trainer.corpus.held_out), targets)
    assert kept.words == pytest.approx(report["held_out_words"])


def test_a_second_attempt_resumes_from_the_checkpoint():
    data, targets, monitor = interactions(900), topic_targets(900), Recorder(dies_at=3)
    with pytest.raises(KeyboardInterrupt):
        fit(small_trainer(data), lambda: targets, 5, monitor, (0, 1))
    monitor.dies_at = None
    assert fit(small_trainer(data), lambda: targets, 5, monitor, (0, 1))["epochs"] == 5
    assert len(monitor.curve) == 5
    assert monitor.curve[3]["held_out"] < monitor.curve[2]["held_out"]


@pytest.fixture(scope="module")
def corrected():
    """A network trained where the prior is blind to the topic that the factors show."""
    data, factors = interactions(900), topic_targets(900).gamma
    return (
        data,
        factors,
        train_text_network(data.catalogue, 0 * factors, factors, np.ones(900), monitor=Monitor()),
    )


def test_the_residual_adds_what_the_prior_misses(corrected):
    _, factors, result = corrected
    assert (result.prior.argmax(axis=1) == factors.argmax(axis=1)).mean() > 0.95
    assert result.report["residual_gain"] > 0.5


def test_a_warm_start_keeps_what_was_learned_and_a_perfect_prior_is_left_alone(corrected):
    data, factors, cold = corrected
    reordered = catalogue([*data.catalogue.titles[:0:-1], "Entirely new words"])
    factors = factors[::-1].copy()
    warm = train_text_network(
        reordered, factors, factors, np.ones(900), previous=cold.network, monitor=Monitor()
    )
    assert warm.report["epochs"] == 1
    assert warm.report["held_out_words"] < 1.1 * cold.report["held_out_words"]
    np.testing.assert_array_equal(warm.prior, factors)


def test_a_warm_epoch_takes_the_new_titles_and_some_others_for_each(corrected, monkeypatch):
    data, factors, cold = corrected
    monkeypatch.setattr(text_network, "LEAST_REHEARSED", 0)
    taken, epoch = [], Trainer.epoch
    monkeypatch.setattr(
        Trainer, "epoch", lambda self, items, *a, **k: taken.append(items) or epoch(self, items, *a, **k)
    )
    for titles in (data.catalogue.titles, ["Entirely new words", *data.catalogue.titles[1:]]):
        train_text_network(
            catalogue(titles), factors, factors, np.ones(900), previous=cold.network, monitor=Monitor()
        )
    (items,) = taken
    assert 0 in items and len(items) == 1 + text_network.REHEARSED


def test_training_is_seeded_and_leaves_the_global_generator_out():
    results = []
    for global_seed in (1, 2):
        with torch.random.fork_rng():
            torch.manual_seed(global_seed)
            trainer = small_trainer(interactions(60), torch.device("cpu"))
            trainer.epoch(trainer.corpus.training, topic_targets(60), 0, (1, 0))
            results.append(trainer.gamma())
    np.testing.assert_array_equal(*results)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_each_device_in_its_own_precision_matches_float32_on_the_cpu(device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")
    data, targets = interactions(), topic_targets(240)
    reference, fast = small_trainer(data, torch.device("cpu")), small_trainer(data, torch.device(device))
    reference.bf16 = False
    for trainer in (reference, fast):
        for epoch in range(3):
            trainer.epoch(trainer.corpus.training, targets, epoch, (1, 1))
    items = reference.corpus.written
    assert fast.losses(items, targets) == pytest.approx(reference.losses(items, targets), rel=0.03)
    np.testing.assert_allclose(fast.gamma(), reference.gamma(), atol=0.05)
