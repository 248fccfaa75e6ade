"""The links, the text neighbours and the blend, against plain versions of each."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

from lacuna.models.arrays import unit_rows
from lacuna.models.recommender import placement
from lacuna_workers.training.device import to_device, to_host
from lacuna_workers.training.recommender import links, texts
from lacuna_workers.training.recommender.blend import Blend
from lacuna_workers.training.recommender.texts import Neighbours, Texts


def ease(likes):
    """B = I − P / diag P, with P the inverse of the ridged Gram matrix (Steck, 2019, Eq. 8)."""
    damping = (likes.sum(axis=0) + 1) ** -links.DAMPING
    z = likes * likes.sum(axis=1, keepdims=True) ** -links.DAMPING * damping
    identity = np.eye(z.shape[1])
    inverse = np.linalg.inv(z.T @ z + links.RIDGE * np.sum(z**2) / z.shape[1] * identity)
    return (identity - inverse / inverse.diagonal()) * damping[:, None] / damping


@given(st.integers(0, 2**32 - 1), st.integers(1, 25), st.integers(2, 25))
def test_links_are_ease_whichever_side_is_inverted(seed, users, items):
    likes = (np.random.default_rng(seed).random((users, items)) < 0.4).astype(np.float32)
    likes[0], likes[:, :2] = 1, 1
    np.testing.assert_allclose(links.fit_links(csr_array(likes)).toarray(), ease(likes), atol=1e-4)


def test_the_most_liked_items_keep_their_strongest_links_and_the_others_are_linked_too(monkeypatch):
    monkeypatch.setattr(links, "PER_ITEM", 5)
    likes = np.random.default_rng(0).random((200, 40)) < np.tile([0.05, 0.4], 20)
    likes[:, 2] = likes[:, 0]
    found = links.fit_links(csr_array(likes, dtype=np.float32), side=20).toarray()
    assert np.count_nonzero(found[1::2, 1::2], axis=1).tolist() == [5] * 20
    assert found[::2].any(axis=1).all() and found[:, ::2].any(axis=0).all()
    assert found[0, ::2].argmax() == 1


def random_topics(count, seed=0):
    return unit_rows(np.random.default_rng(seed).standard_normal((count, 16), np.float32))


def test_training_places_an_item_by_its_closest_anchors_as_serving_does(device, monkeypatch):
    monkeypatch.setattr(texts, "MAX_ANCHORS", 700)
    monkeypatch.setattr("lacuna_workers.training.device.BLOCK_CELLS", 200_000)
    topics, factors = random_topics(1200), random_topics(1200, seed=1)
    near = Neighbours.of(topics, -np.arange(1200.0))
    closest = np.argsort(-topics @ topics[:700].T)[:, : placement.NEIGHBOURS]
    assert np.array_equal(np.sort(near.columns), np.sort(closest))
    read = Texts(topics, near)
    lent = read.lent(to_device(factors))
    served = read.placement(lent).prior(topics[700:], placement.nearest(topics[700:], topics[:700]))
    np.testing.assert_allclose(to_host(read.prior(lent))[700:], served, atol=1e-5)
    assert not read.links.diagonal().any()


def test_an_anchors_links_do_not_grow_with_the_catalogue(monkeypatch):
    monkeypatch.setattr(texts, "MAX_ANCHORS", 40)
    topics = random_topics(3000)
    lengths = np.diff(Texts(topics, Neighbours.of(topics, np.ones(3000))).links.indptr)
    assert lengths.max() == texts.MOST_LINKS and lengths.min() > 0


@given(st.integers(0, 2**32 - 1), st.integers(0, 5), st.integers(0, 5), st.sampled_from([20, 400]))
def test_renewed_neighbours_are_those_of_a_fresh_search(seed, added, removed, count):
    before, rng = random_topics(count, seed), np.random.default_rng(seed)
    earlier = rng.permutation(np.append(rng.permutation(count)[removed:], [-1] * added)).astype(np.int32)
    topics = np.where(earlier[:, None] < 0, random_topics(len(earlier), seed + 1), before[earlier])
    popularity = rng.random(len(topics))
    renewed = Neighbours.of(before, np.ones(count)).renewed(topics, popularity, earlier)
    fresh = Neighbours.of(topics, popularity)
    np.testing.assert_allclose(np.sort(renewed.cosines), np.sort(fresh.cosines), atol=1e-5)
    cosines = np.einsum("ik,ink->in", topics, topics[renewed.anchors[renewed.columns]])
    np.testing.assert_allclose(renewed.cosines, cosines, atol=1e-5)


def test_the_blend_recovers_the_weights_that_made_the_likes(device):
    rng, weights = np.random.default_rng(0), np.float32([1, 0.5, -2, 0])
    terms = rng.standard_normal((1000, 4, 100), np.float32)
    scores = weights @ terms + rng.standard_normal((1000, 100))
    hits = scores >= np.sort(scores)[:, -3, None]
    blend = Blend(csr_array(hits), hits.sum(axis=1))
    found, _ = blend.fit(to_device(terms), np.float32([1, 1, 0, 1]), positive=2)
    assert found == pytest.approx(weights, abs=0.25)
