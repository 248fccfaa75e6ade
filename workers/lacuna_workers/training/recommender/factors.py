"""The default preset's item factors: alternating least squares around a prior made from text."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, PositiveFloat
from scipy.sparse import csr_array, diags_array

from lacuna.models.arrays import Floats, unit_rows
from lacuna.models.recommender import als
from lacuna.models.recommender.data import Interactions
from lacuna.models.recommender.placement import Placement, nearest
from lacuna_workers.training.device import pick_device
from lacuna_workers.training.recommender import als_cuda

MAX_ANCHORS = 20_000
OWN_TOPIC = 0.7
FIRST_SWEEPS, LATER_SWEEPS = 3, 4
LONELY = 0.05  # added to a text's sum of links, so that faint ones stay faint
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


@dataclass(frozen=True)
class Texts:
    """What the catalogue's texts say, before any feedback."""

    topics: Floats  # (items, K)
    anchors: NDArray[np.intp]  # the most liked items that have a text
    neighbours: csr_array  # (items, anchors)

    @classmethod
    def of(cls, topics: Floats, popularity: Floats) -> Self:
        order = np.argsort(-popularity, kind="stable")
        anchors = np.sort(order[np.flatnonzero(topics[order].any(axis=1))][:MAX_ANCHORS])
        return cls(topics, anchors, nearest(topics, topics[anchors], anchors))

    @cached_property
    def links(self) -> csr_array:
        """(items, items), both ways between neighbours. A user's vector blurs what single likes resemble."""
        near, items = self.neighbours, len(self.topics)
        outward = csr_array(
            (near.data, self.anchors.astype(np.int32)[near.indices], near.indptr), (items, items)
        )
        both = outward + outward.T
        damping = diags_array((both.sum(axis=1) + LONELY) ** -0.5)  # or texts in a crowd would win every list
        return csr_array(damping @ both @ damping)

    def placement(self, factors: Floats, votes: Floats, own: float = OWN_TOPIC) -> Placement:
        lent = unit_rows(factors[self.anchors]) * votes[self.anchors, None]
        return Placement(self.topics[self.anchors], lent, np.array(own, np.float32))

    def prior(self, placement: Placement) -> Floats:
        return placement.prior(self.topics, self.neighbours)


class Factorisation:
    """U and V, fitted around the smoothed topics, then around the factors of similar texts."""

    def __init__(self, data: Interactions, texts: Texts, settings: FactorSettings, seed: int) -> None:
        self._settings = settings
        self._alternate = als_cuda.alternate if pick_device().type == "cuda" else als.alternate
        self._by_user = _confidences(data.strengths, settings.alpha)
        self._by_item = csr_array(self._by_user.T)
        self.degrees = np.diff(self._by_item.indptr).astype(np.float32)

        smoothed = texts.prior(texts.placement(texts.topics, np.ones_like(self.degrees)))
        # Without text, all zeros would be a fixed point.
        noise = np.random.default_rng(seed).standard_normal(smoothed.shape, np.float32)
        self._users = np.zeros((self._by_user.shape[0], smoothed.shape[1]), np.float32)
        self._items = smoothed + np.float32(0.01) * noise
        self.sweep(smoothed, FIRST_SWEEPS)
        self.placement = texts.placement(self.factors, (self.degrees + 1) ** VOTE)
        self.sweep(texts.prior(self.placement), LATER_SWEEPS)

    def sweep(self, prior: Floats, sweeps: int) -> None:
        """The two update rules of section 3.5. An item without feedback stays at its prior."""
        ridges = self._settings.user_ridge * self._settings.alpha, self._settings.item_ridge
        if self._by_user.nnz:
            self._alternate((self._by_user, self._by_item), (self._users, self._items), ridges, prior, sweeps)
        self.prior = prior
        self.factors = unit_rows(np.where(self.degrees[:, None] > 0, self._items, prior))


def _confidences(strengths: csr_array, alpha: float) -> csr_array:
    """C, lowered for busy users and items. A user with one entry relates no two items, and is left out."""
    entries = strengths.copy()
    entries.eliminate_zeros()
    entries = entries[np.diff(entries.indptr) > 1]
    if not entries.nnz:
        return entries
    degrees = np.diff(entries.indptr), np.bincount(entries.indices, minlength=entries.shape[1]) + 1
    users, items = (
        diags_array(((n.mean() / n) ** power).astype(np.float32))
        for n, power in zip(degrees, DAMPING, strict=True)
    )
    scaled = csr_array(users @ entries @ items)
    scaled.data = np.sign(scaled.data) + np.float32(alpha) * scaled.data
    return scaled


def whitening(factors: Floats, ridge: float) -> tuple[Floats, float]:
    """W and c, for which V W has rows of mean square 1, and W Wᵀ = c (VᵀV + ridge I)⁻¹."""
    spectrum, basis = np.linalg.eigh((factors.T @ factors).astype(np.float64))
    spectrum = np.maximum(spectrum, 0)
    scale = max(factors.any(axis=1).sum(), 1) / max(np.sum(spectrum / (spectrum + ridge)), 1e-6)
    return ((basis * np.sqrt(scale / (spectrum + ridge))) @ basis.T).astype(np.float32), float(scale)


def relative_whitening(factors: Floats, strength: float) -> Floats:
    """For unit rows, whose Gram matrix has a mean eigenvalue of items / K."""
    return whitening(factors, len(factors) / factors.shape[1] / strength)[0]
