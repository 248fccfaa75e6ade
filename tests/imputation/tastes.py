"""Seeded ratings whose answer is known: biases and two taste factors, plus noise."""

import numpy as np
from scipy.sparse import csr_array

from lacuna.models.feedback import Scale
from lacuna.models.imputer.data import Ratings
from lacuna.models.vocabulary import Vocabulary
from lacuna_workers.training.imputer import join, plan, train_part
from lacuna_workers.training.monitor import Monitor

NOISE = 0.3


def stars(users=120, items=60, seed=0):
    """A full matrix of ratings from 1 to 5."""
    rng = np.random.default_rng(seed)
    tastes = rng.normal(0, 0.7, (users, 2)) @ rng.normal(0, 0.7, (2, items))
    biases = rng.normal(0, 0.3, (users, 1)) + rng.normal(0, 0.3, items)
    return np.clip(3 + tastes + biases + rng.normal(0, NOISE, (users, items)), 1, 5).astype(np.float32)


def sample(matrix, share=0.4, seed=0):
    return np.random.default_rng([seed, 1]).random(matrix.shape) < share


def ratings(matrix, known=None, scale=None):
    matrix = np.asarray(matrix, np.float32)
    cells = np.int32(np.nonzero(np.ones_like(matrix) if known is None else known))
    values = csr_array((matrix[*cells], tuple(cells)), matrix.shape)
    ids = (Vocabulary.of(map(str, range(count))) for count in matrix.shape)
    return Ratings(*ids, values, scale or Scale.holding(values.data))


def brief(data, preset="default", **network):
    """The preset's plan with a few epochs and sweeps, for tests of mechanics and not of quality."""
    full = plan(data, preset, seed=0)
    sweeps = {"burn_in": 3, "validation_sweeps": 3, "sweeps": 3}
    short = {
        "network": full.network.model_copy(update={"epochs": 2} | network),
        "factors": full.factors and full.factors.model_copy(update=sweeps),
    }
    return full.model_copy(update=short)


def trained(data, planned):
    parts = [train_part(data, planned, index, Monitor()) for index in range(planned.parts)]
    return join(data, planned, parts, Monitor())
