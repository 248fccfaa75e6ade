"""The default preset's item factors: alternating least squares around a prior made from text."""

from typing import NamedTuple, Self

import numpy as np
import torch
from pydantic import BaseModel, ConfigDict, PositiveFloat
from scipy.sparse import csr_array
from torch import Tensor

from lacuna.models.arrays import Floats
from lacuna.models.recommender.data import Interactions
from lacuna_workers.training.device import to_device, to_host, to_unit_rows
from lacuna_workers.training.recommender.neighbours import scaled
from lacuna_workers.training.recommender.solvers import Sweeps
from lacuna_workers.training.recommender.texts import Texts

FIRST_SWEEPS, LATER_SWEEPS = 3, 4
VOTE = 0.5  # an anchor's vote is this power of its degree
DAMPING = (0.25, 0.5)  # the powers of a user's and an item's degree that a confidence is divided by


class FactorSettings(BaseModel):
    """What tuning searches. The background confidence β is 1."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)

    alpha: PositiveFloat
    """The added confidence in a like, for a user and an item of average degree."""
    user_ridge: PositiveFloat = 8
    """λu / α."""
    item_ridge: PositiveFloat = 40
    """λv: the smaller, the less an item with feedback keeps of its text."""
    whitening: PositiveFloat = 0.07
    """In the fold-in, the mean eigenvalue of VᵀV over λu."""
    confidence: PositiveFloat = 0.1
    """In the fold-in, the confidence in a like: the larger, the less that similar likes add up."""

    @classmethod
    def suiting(cls, strengths: csr_array) -> Self:
        """Where tuning starts: the sparser the data, the more a like counts."""
        return cls(alpha=3 * float((np.prod(strengths.shape) + 1) / (strengths.nnz + 1)) ** 0.5)


class Factors(NamedTuple):
    """What is kept of a factorisation."""

    items: Tensor  # V, (items, K): unit rows
    lent: Tensor  # (anchors, K): what each anchor adds to its neighbours' prior


class Factorisation:
    """U and V, fitted on the device around the smoothed topics, then around the factors of similar texts."""

    def __init__(self, data: Interactions, texts: Texts, settings: FactorSettings, seed: int) -> None:
        self._ridges = settings.user_ridge * settings.alpha, settings.item_ridge
        confidences, (items, width) = _confidences(data.strengths, settings.alpha), texts.topics.shape
        self._sweeps = Sweeps(confidences, width)
        self.degrees = np.bincount(confidences.indices, minlength=items).astype(np.float32)

        self.prior = texts.prior(texts.lent(texts.topics))
        # Without text, all zeros would be a fixed point.
        noise = to_device(np.random.default_rng(seed).standard_normal((items, width), np.float32))
        self._items = noise.mul_(0.01).add_(self.prior)
        self._users = noise.new_zeros(confidences.shape[0], width)
        self.sweep(self.prior, FIRST_SWEEPS)
        self._lent = texts.lent(self._directions(), (self.degrees + 1) ** VOTE)
        self.sweep(texts.prior(self._lent), LATER_SWEEPS)

    def sweep(self, prior: Tensor, sweeps: int) -> None:
        """The two update rules of section 3.5."""
        self.prior = prior
        if self.degrees.any():
            self._sweeps.run(self._users, self._items, self._ridges, prior, sweeps)

    def factors(self) -> Factors:
        return Factors(self._directions(), self._lent)

    def _directions(self) -> Tensor:
        """An item without feedback stays at its prior."""
        return to_unit_rows(torch.where(to_device(self.degrees[:, None] > 0), self._items, self.prior))


def _confidences(strengths: csr_array, alpha: float) -> csr_array:
    """C, lowered for busy users and items. A user with one entry relates no two items, and is left out."""
    entries = strengths.copy()
    entries.eliminate_zeros()
    entries = entries[np.diff(entries.indptr) > 1]
    if not entries.nnz:
        return entries
    degrees = np.diff(entries.indptr), np.bincount(entries.indices, minlength=entries.shape[1]) + 1
    entries = scaled(entries, *((n.mean() / n) ** power for n, power in zip(degrees, DAMPING, strict=True)))
    entries.data = np.sign(entries.data) + np.float32(alpha) * entries.data
    return entries


def whitening(factors: Tensor, ridge: float) -> tuple[Floats, float]:
    """W and c, for which V W has rows of mean square 1, and W Wᵀ = c (VᵀV + ridge I)⁻¹."""
    spectrum, basis = np.linalg.eigh(to_host(factors.T @ factors).astype(np.float64))
    spectrum, placed = np.maximum(spectrum, 0), int(factors.norm(dim=1).count_nonzero())
    scale = max(placed, 1) / max(np.sum(spectrum / (spectrum + ridge)), 1e-6)
    return ((basis * np.sqrt(scale / (spectrum + ridge))) @ basis.T).astype(np.float32), float(scale)


def relative_whitening(factors: Tensor, strength: float) -> Floats:
    """For unit rows, whose Gram matrix has a mean eigenvalue of items / K."""
    return whitening(factors, len(factors) / factors.shape[1] / strength)[0]
