"""The fast solves against the paper's equations, solved densely."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

from lacuna.models.recommender import als
from lacuna.models.recommender.model import user_vectors
from lacuna_workers.training.device import to_device, to_host
from lacuna_workers.training.recommender import solvers

SEEDS = st.integers(0, 2**32 - 1)


def confidences(rng, rows, columns):
    """Likes, a few dislikes, and rows with no entry."""
    signs = rng.choice([0, 1, -1], (rows, columns), p=[0.7, 0.25, 0.05]) * (rng.random((rows, 1)) > 0.1)
    return (signs * rng.uniform(1, 10, (rows, columns))).astype(np.float32)


def dense_solve(entries, fixed, ridges, priors, background):
    """x = (Yᵀ C Y + λI)⁻¹ (Yᵀ C R + λ prior), row by row."""
    fixed, result = fixed.astype(float), []
    for row, ridge, prior in zip(entries, ridges, priors, strict=True):
        weighted = fixed.T * np.where(row == 0, background, np.abs(row))
        system = weighted @ fixed + ridge * np.eye(fixed.shape[1])
        result.append(np.linalg.solve(system, weighted @ (row > 0) + ridge * prior))
    return np.array(result)


@given(SEEDS, st.integers(1, 12), st.integers(1, 40), st.integers(1, 20), st.sampled_from([0.01, 1]))
def test_the_update_is_the_papers(seed, rows, columns, width, background):
    rng = np.random.default_rng(seed)
    entries, ridges = confidences(rng, rows, columns), rng.uniform(0.5, 20, rows).astype(np.float32)
    fixed, prior, start = (rng.standard_normal((n, width), np.float32) for n in (columns, rows, rows))
    found = als.solve(
        csr_array(entries), fixed, ridges, prior=prior, start=start, background=background, steps=80
    )
    np.testing.assert_allclose(found, dense_solve(entries, fixed, ridges, prior, background), atol=3e-3)


def test_sweeps_over_many_blocks_are_the_two_updates_in_turn(device, monkeypatch):
    monkeypatch.setattr(solvers, "BLOCK_FLOATS", 500_000)
    rng = np.random.default_rng(0)
    by_user = csr_array(confidences(rng, 1100, 600))
    by_item = csr_array(by_user.T)
    users, items, prior = (rng.standard_normal((n, 16), np.float32) for n in (1100, 600, 600))
    found = to_device(users.copy()), to_device(items.copy())
    solvers.Sweeps(by_user, 16).run(*found, (5, 7), to_device(prior), 2)
    for _ in range(2):
        users = als.solve(by_user, items, 5, start=users)
        items = als.solve(by_item, users, 7, prior=prior, start=items)
    np.testing.assert_allclose(np.vstack([*map(to_host, found)]), np.vstack([users, items]), atol=1e-3)


@pytest.mark.parametrize("device", ["simulated", "cuda"], indirect=True)
def test_a_tensor_left_on_the_cpu_is_refused(device):
    there = to_device(np.ones(3)) * 2
    with pytest.raises(RuntimeError, match="two devices"):
        there + torch.ones(3)
    with pytest.raises(TypeError):
        there.numpy()


def test_each_device_folds_users_in_as_serving_does(device):
    rng = np.random.default_rng(0)
    strengths = csr_array(confidences(rng, 40, 30) / 5)
    factors = rng.standard_normal((30, 16), np.float32) / 4
    found = to_host(solvers.fold_in(strengths, to_device(factors), 0.3))
    np.testing.assert_allclose(found, user_vectors(strengths, factors, 0.3), atol=1e-3)


def test_every_sweep_lowers_the_loss():
    rng = np.random.default_rng(0)
    entries = confidences(rng, 60, 50)
    users, items, prior = (rng.standard_normal((n, 8), np.float32) for n in (60, 50, 50))
    losses = []
    for _ in range(6):
        users = als.solve(csr_array(entries), items, 2, start=users)
        items = als.solve(csr_array(entries.T), users, 3, prior=prior, start=items)
        misses = np.where(entries == 0, 1, np.abs(entries)) * ((entries > 0) - users @ items.T) ** 2
        losses.append(misses.sum() + 2 * np.sum(users**2) + 3 * np.sum((items - prior) ** 2))
    assert (np.diff(losses) < 0).all()


@given(SEEDS, st.integers(1, 30), st.integers(1, 20), st.sampled_from([0.01, 0.3, 3]))
def test_a_fold_in_is_the_update_for_u_and_a_sum_over_the_history(seed, items, width, confidence):
    rng = np.random.default_rng(seed)
    strengths = confidences(rng, 5, items) / 5
    factors, history = rng.standard_normal((items, width), np.float32) / width**0.5, csr_array(strengths)
    vectors, weights = als.fold_in(history.indptr, history.indices, history.data, factors, confidence)
    for vector, row in zip(vectors, strengths, strict=True):
        weighted = factors.T * confidence * np.abs(row)
        u = np.linalg.solve(weighted @ factors + np.eye(width), weighted @ np.where(row > 0, 1, -als.DISLIKE))
        np.testing.assert_allclose(vector, u / (np.linalg.norm(u) or 1), atol=3e-3)
    history.data = weights
    np.testing.assert_allclose(history @ factors, vectors, atol=1e-4)
