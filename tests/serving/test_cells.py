"""A large catalogue's index and standings, against the exact scan."""

import random
from dataclasses import replace

import numpy as np
import pytest

from lacuna.models.arrays import NO_ITEMS, unit_rows
from lacuna.models.retrieval import cells, clusters
from lacuna.models.retrieval.index import Index
from lacuna.models.retrieval.offsets import Boost, Links, Offsets
from lacuna.models.retrieval.packing import Trial, pack_cells
from lacuna.models.retrieval.ranked import TOP, Place
from lacuna.models.retrieval.selection import Listed, Marked
from lacuna.serving.state.overlays import put_rows
from lacuna.settings import Settings
from tests import shop

BOOST = "&boost=CASE WHEN title LIKE '%25a%25' THEN 2 END"
SMALL_LIMITS = {
    "models.retrieval.clusters.LARGE": 50,
    "models.retrieval.cells.FEW": 4,
    "serving.pipeline.ranking.FIRST_LOOK": 2,
    "rules.evaluator._FEW": 1,
    "rules.evaluator.Evaluator._is_new": lambda *_: True,
}
ROWS, PACKED, WIDTH = 30_000, 29_900, 72


@pytest.fixture(scope="module")
def indexes():
    """Topics with a wide scatter, rows of many lengths and of none, and some that came or moved later."""
    rng = np.random.default_rng(0)
    topics = rng.normal(size=(150, WIDTH))
    rows = unit_rows(topics[np.arange(ROWS) % 150] + rng.normal(size=(ROWS, WIDTH))).astype(np.float32)
    rows *= rng.uniform(0.6, 1, (ROWS, 1)) * (rng.random((ROWS, 1)) > 0.01)
    bias = rng.normal(0, 0.05, ROWS).astype(np.float32)
    queries = unit_rows(rows[rng.integers(ROWS, size=(240, 5))].sum(axis=1))
    placed = clusters.cluster(rows[:PACKED], clusters.cluster(rows[:25_000]))
    exact = Index.of(rows, rng.permutation(ROWS).astype(np.uint64))
    trials = [Trial(query, Offsets(bias, 1), NO_ITEMS) for query in queries[:200]]
    index = replace(exact, cells=cells.Cells(pack_cells(exact, placed, bias, trials, trials)))
    moved = np.append(rng.choice(PACKED, 40, replace=False), np.arange(PACKED, ROWS)).astype(np.int32)
    put_rows(index, moved, np.resize(queries[200:], (len(moved), WIDTH)) * np.float32(0.8))
    return exact, index, bias, queries[200:]


@pytest.mark.parametrize("cosine", [False, True])
@pytest.mark.parametrize(
    ("share", "listed"), [(0.001, False), (0.1, False), (0.1, True), (0.5, False), (1, False)]
)
def test_a_search_finds_nearly_all_of_the_best_and_scores_them_exactly(indexes, share, listed, cosine):
    exact, index, bias, queries = indexes
    exact, index = (exact.by_cosine, index.by_cosine) if cosine else (exact, index)
    rng, found = np.random.default_rng(1), []
    allowed = Marked(rng.random(ROWS) < share)
    allowed = Listed(allowed.numbers, ROWS) if listed else allowed
    boost = Boost(rng.choice(np.float32([-1, 0, 0, 1]), ROWS), -1, 1)
    for at, query in enumerate(queries):
        linked = rng.choice(PACKED, 300, replace=False).astype(np.int32)
        links = Links.to(linked, rng.normal(0, 0.2, 300).astype(np.float32))
        offsets = Offsets(bias, float(not cosine), links, boost, 0.1 * (at % 2), shift=-3)
        excluded = np.append(exact.top(query, offsets, allowed, NO_ITEMS, 3).numbers, np.int32([-1, ROWS]))
        best, every = (exact.top(query, offsets, allowed, excluded, m) for m in (10, 500))
        ours = index.top(query, offsets, allowed, excluded, 10)
        truth = dict(zip(*every, strict=True))
        assert len(set(ours.numbers)) == len(best.numbers)
        assert ours.scores.tolist() == pytest.approx([truth[number] for number in ours.numbers], abs=1e-5)
        found.append(np.isin(best.numbers, ours.numbers).mean())
    assert np.mean(found) >= (1 if allowed.count <= cells.FEW else 0.98)


def test_pages_of_equal_scores_neither_repeat_nor_end_early(indexes):
    exact, index, *_ = indexes
    nothing, allowed = np.zeros(WIDTH, np.float32), np.ones(ROWS, bool)
    found, after = [], TOP
    for _ in range(3):
        page = index.top(nothing, Offsets(), allowed, NO_ITEMS, 50, after)
        found += page.numbers.tolist()
        after = Place(page.scores[-1], index.ties[found[-1]])
    assert found == exact.ties.argsort()[:150].tolist()


def test_every_list_of_a_large_catalogue_is_that_of_a_small_one(trained_home, tmp_path, monkeypatch):
    def answers(folder):
        settings, draw, found = shop.copy_of(trained_home, tmp_path / folder), random.Random(0), {}
        (settings.home / "snapshot.safetensors").unlink(missing_ok=True)
        with shop.client_of(settings) as client:
            live = shop.engine_of(client).live
            for step in range(3):
                for options in [
                    "",
                    "&tag=music",
                    BOOST,
                    f"&filter=title LIKE :p&param.p=%25{'aqe'[step]}%25",
                ]:
                    user, item = f"reader-{draw.randint(1, 50)}", f"book-{draw.randint(1, 200)}"
                    for path in [
                        f"/users/{user}/recommendations?keep_seen=false{options}",
                        f"/users/stranger/recommendations?m=5{options}",
                        f"/trending?m=5{options}",
                        f"/items/{item}/similar?m=10{options}",
                        f"/items/{item}/together?m=10{options}",
                        f"/search?q=winter+comets&user_id={user}{options}",
                        f"/users/{user}/similar?m=10",
                        f"/items/{item}/audience?m=10",
                    ]:
                        answer = client.get(path).raise_for_status().json()
                        for entry in answer.get("items") or answer.get("users", ()):
                            found[step, path, entry.get("item_id") or entry["user_id"]] = entry["score"]
                new = {"item_id": f"new-{step}", "title": "Winter Comets", "tags": ["music"]}
                client.post("/items", json={"items": [new]}).raise_for_status()
                for fan in range(40):
                    shop.like(client, f"fan-{fan}", new["item_id"], f"book-{draw.randint(1, 200)}")
                live.settle()
            return found, sorted(live.state.snapshot.manifest["cells"])

    exact, indexed = answers("small")
    assert not indexed
    for name, value in SMALL_LIMITS.items():
        monkeypatch.setattr(f"lacuna.{name}", value)
    ours, indexed = answers("large")
    assert indexed == ["embeddings", "factors", "users"] and len(ours) == len(exact)
    shared = {key: ours[key] for key in ours.keys() & exact.keys()}
    assert len(shared) >= 0.98 * len(exact)
    assert shared == pytest.approx({key: exact[key] for key in shared}, abs=1e-4)


def test_a_large_catalogue_with_no_texts_is_trained_indexed_and_served(tmp_path, monkeypatch):
    for name in ("models.retrieval.clusters.LARGE", "models.recommender.model.LARGE"):
        monkeypatch.setattr(f"lacuna.{name}", 50)
    monkeypatch.setattr(cells, "FEW", 4)
    draw, settings = random.Random(0), Settings(home=tmp_path, encoder="none", **shop.KEYS)
    with shop.client_of(settings) as client:
        engine = shop.engine_of(client)
        rows = [
            {"user_id": f"u{user}", "item_id": str(item)}
            for user in range(80)
            for item in draw.sample(range(user % 2, 60, 2), 10)
        ]
        client.post("/feedback", json={"feedback": rows}).raise_for_status()
        assert shop.train(engine.db).error is None
        engine.live.settle()
        assert "cells/factors" in engine.live.state.recommender.artifact.arrays
        for path in ("/users/u0/recommendations", "/items/2/similar"):
            assert [int(item) % 2 for item in shop.ids(client.get(path))] == [0] * 10
        assert shop.ids(client.get("/search?q=17")) == ["17"]
