"""The sources' fits, beside plain dense algebra and on logs whose answers are known."""

import numpy as np
import pytest
import torch
from scipy.sparse import csr_array

from lacuna.models.arrays import unit_rows
from lacuna.models.artifact import Artifact
from lacuna.models.events import GUEST, EventLog
from lacuna.models.kinds import Kind
from lacuna.models.recommender.latest import DAY
from lacuna.models.recommender.sequence import SequenceNetwork
from lacuna.models.recommender.signals import Table
from lacuna_workers.training.device import using
from lacuna_workers.training.recommender import examples, holdout, likeness, scorer, sequence, sources
from lacuna_workers.training.recommender.neighbours import regress
from lacuna_workers.training.recommender.scorer import Sample
from tests.ranker.shops import COVERS, ITEMS, START, VOLUMES, shop
from tests.training.simulated import SIMULATED, SimulatedDevice


def dense(table: Table) -> np.ndarray:
    return csr_array((table.values, table.targets, table.starts), (len(table.starts) - 1,) * 2).toarray()


def table_of(source: Artifact, name: str) -> np.ndarray:
    return dense(Table(*(source.arrays[f"{name}/{field}"] for field in Table._fields)))


@pytest.mark.parametrize("ease", [False, True])
def test_a_table_is_a_ridge_regression_among_frequent_items_and_normalised_counts_elsewhere(
    ease: bool,
) -> None:
    rng, head = np.random.default_rng(0), slice(0, 8)
    x, y = (rng.random((2, 400, 12)) < np.repeat([0.3, 0.04], [8, 4])).astype(np.float32)
    y, ridges, gains = x if ease else y, *rng.uniform(1, 5, (2, 12)).astype(np.float32)
    gram = x.T @ x + np.diag(ridges)
    expected, inverse = x.T @ y / gram.diagonal()[:, None], np.linalg.inv(gram[head, head])
    expected[head, head] = -inverse / inverse.diagonal() if ease else inverse @ (x.T @ y)[head, head]
    expected = (expected * gains).clip(0) * (1 - np.eye(12))
    expected *= expected >= np.sort(expected)[:, -5:-4]
    table = regress(csr_array(x), None if ease else csr_array(y), ridges, gains, keep=5)
    assert dense(table) == pytest.approx(expected, abs=1e-5)
    assert all((np.diff(row) <= 0).all() for row in np.split(table.values, table.starts))


def test_what_is_ordered_together_is_not_what_is_viewed_together() -> None:
    together = table_of(sources.fit_together(shop(200), ITEMS), "together")
    assert together[:VOLUMES].argmax(axis=1).tolist() == list(range(COVERS, COVERS + VOLUMES))
    assert not together[:VOLUMES, :VOLUMES].any()


def test_nothing_follows_from_one_guests_order_to_the_next() -> None:
    orders = np.arange(40) // 2
    log = EventLog.of(GUEST, [0, 1, 2, 3] * 10, orders=orders, timestamps=START + DAY * orders)
    fitted = sources.fit_follows(log, 4)
    assert np.argwhere(table_of(fitted, "follows")).tolist() == [[0, 1], [2, 3]]
    assert np.argwhere(table_of(fitted, "precedes")).tolist() == [[1, 0], [3, 2]]


def test_a_large_catalogue_finds_similar_texts_within_its_cells(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(likeness, "REACH", 50)
    rng = np.random.default_rng(0)
    twins = rng.standard_normal((200, 80)).repeat(2, axis=0) + 0.01 * rng.standard_normal((400, 80))
    twins[:2] = 0
    similar = table_of(likeness.fit_text(twins.astype(np.float16), [""] * 400), "similar")
    assert not similar[:2].any() and not similar[:, :2].any()
    assert np.mean(similar.argmax(axis=1) == np.arange(400) ^ 1) > 0.95


def test_titles_that_share_a_rare_word_are_similar_whatever_their_embeddings() -> None:
    titles = [f"Brand{item // 2}, the cream no. {item}" for item in range(400)]
    embeddings = np.random.default_rng(0).standard_normal((400, 80), np.float32)
    similar = table_of(likeness.fit_text(embeddings, titles), "similar")
    assert np.array_equal(similar.argmax(axis=1), np.arange(400) ^ 1)


@pytest.mark.parametrize("distinct", [0, 1, 300])
def test_akin_items_have_the_largest_products_of_factors(monkeypatch, distinct: int) -> None:
    monkeypatch.setattr(likeness, "REACH", 150)
    rows = np.random.default_rng(0).standard_normal((distinct, 4), np.float32)
    factors = np.resize(unit_rows(rows), (300, 4))
    starts, targets = likeness.fit_akin(factors).arrays.values()
    products = factors @ factors.T * (1 - np.eye(300))
    found = np.zeros(300)
    found[np.diff(starts) > 0] = products[np.diff(starts) > 0, targets[starts[:-1][np.diff(starts) > 0]]]
    assert found == pytest.approx(products.max(axis=1), abs=1e-5)


def test_the_sequence_network_learns_what_two_events_say_and_is_served_as_trained(monkeypatch) -> None:
    for name, value in {"LEAST_STEPS": 0, "EPOCHS": (30, 30), "BATCH": 256, "NEGATIVES": 32}.items():
        monkeypatch.setattr(sequence, name, value)
    rng = np.random.default_rng(0)
    first, second = rng.integers(4, size=(2, 400))
    items = np.stack([first, 4 + second, 8 + (first + second) % 4], axis=1)  # neither alone says anything
    log = EventLog.of(np.arange(400).repeat(3), items.ravel(), timestamps=START + 60 * np.arange(1200))
    fitted = sequence.fit_sequence(log, rng.standard_normal((12, 8), np.float32), 0, lambda _: None)
    numbers = np.array([*range(11, -1, -1), -1], np.int32)  # a later catalogue, reversed and with a new item
    fitted = sequence.continue_sequence(
        fitted, numbers, log._replace(items=11 - log.items), 0, lambda _: None
    )
    fitted.arrays["kinds"] = fitted.arrays["kinds"][: Kind.LIKE + 1]  # as if the other kinds were newer
    served, kinds = SequenceNetwork.of(fitted), np.full(2, Kind.LIKE, np.uint8)
    assert len(served.kinds) == len(Kind)
    for history in (11 - items[:20]).astype(np.int32):
        queries = served.queries(history[:2], kinds, np.ones(2, np.float32), -1)
        chances = np.exp(served.vectors[served.rows_of(np.arange(14, dtype=np.int32))] @ queries[0])
        assert chances.argmax() == history[2] and 0.3 < chances.sum() < 3
        vectors = torch.tensor(served.vectors[served.rows[history[:2]], None, :-1])
        trained = sequence.Recurrence(served)(vectors, torch.tensor(kinds[:, None]).long(), torch.ones(1))
        assert queries[[1, 0], :-1] == pytest.approx(trained[:, 0].detach().numpy(), abs=5e-3)


def test_the_networks_keep_their_tensors_on_the_device(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(sequence, "LEAST_STEPS", 0)
    monkeypatch.setattr(scorer, "LEAST_STEPS", 0)
    rng = np.random.default_rng(0)
    factors, rows = rng.random((ITEMS, 8), np.float32), rng.random((70, 5, 3), np.float32)
    samples = [Sample(row, row[0], row[:, 0].copy(), np.ones(5, np.float32), 1) for row in rows]

    def fitted() -> list[np.ndarray]:
        recurrent = sequence.fit_sequence(shop(5), factors, 0, lambda _: None).arrays.values()
        network = scorer.fit_network(samples, (np.ones(3, bool),) * 2, 0.3, 0)
        return [*recurrent, *network, *likeness.fit_akin(factors).arrays.values()]

    with SimulatedDevice(), using(SIMULATED):
        there = fitted()
    for moved, plain in zip(there, fitted(), strict=True):
        assert moved == pytest.approx(plain, abs=1e-3)


def test_a_long_log_is_read_from_its_latest_likes_and_some_shoppers(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(holdout, "MOST_LIKES", 500)
    monkeypatch.setattr(examples, "MOST_LATE", 100)
    log = shop(100)
    latest = holdout.latest_likes(log)
    assert 500 <= latest.size <= 503 and latest.timestamps.min() == np.sort(log.timestamps)[-500]
    asked = examples.dated_examples(log, holdout.log_end(log), np.random.default_rng(0))
    assert {example.user % 3 for example in asked} == {0}
