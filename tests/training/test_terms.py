"""The links, the text neighbours and the blend, against plain versions of each."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

from lacuna.models.arrays import unit_rows
from lacuna.models.recommender import placement
from lacuna_workers.training.recommender import links
from lacuna_workers.training.recommender.blend import Blend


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


def test_neighbours_are_the_closest_other_texts():
    topics = unit_rows(np.random.default_rng(0).standard_normal((1200, 16), np.float32))
    found = placement.nearest(topics, topics[:700], np.arange(700)).toarray() > 0
    cosines = topics @ topics[:700].T
    expected = cosines >= np.sort(cosines)[:, -placement.NEIGHBOURS, None]
    np.fill_diagonal(expected, False)
    assert np.array_equal(found, expected)


def test_the_blend_recovers_the_weights_that_made_the_likes():
    rng, weights = np.random.default_rng(0), np.float32([1, 0.5, -2, 0])
    terms = rng.standard_normal((1000, 4, 100), np.float32)
    scores = weights @ terms + rng.standard_normal((1000, 100))
    hits = scores >= np.sort(scores)[:, -3, None]
    found, _ = Blend(csr_array(hits), hits.sum(axis=1)).fit(terms, np.float32([1, 1, 0, 1]), positive=2)
    assert found == pytest.approx(weights, abs=0.25)
