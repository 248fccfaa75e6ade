"""The weights of a score's terms, fitted to rank the validation likes.

Metrics are step functions of the weights. With each comparison of two scores softened, a like's rank
becomes smooth, and so does any gain made from it. The CPU computes it with fused kernels, and any other
device with the plain torch code beside them.
"""

from functools import cached_property

import numba
import numpy as np
import torch
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.sparse import csr_array
from torch import Tensor

from lacuna.models.arrays import Floats, Numbers
from lacuna.models.blocks import in_blocks
from lacuna.models.kernels import kernel
from lacuna_workers.training.device import row_blocks, to_device, to_host

SHARPNESS = 30  # the scores' standard deviation, in widths of the softened comparison
TOP, DEPTH = 30, 300  # the gain is an nDCG normalised at TOP, plus a recall that fades out at DEPTH
RECALL_WEIGHT = 0.75
LEAST_LEAD = 0.15  # the inner product always counts, for it alone can place a new item


class Blend:
    """
    Args:
        hits: (users, candidates), set where the candidate is a hidden like.
        likes: (users,), hidden in all, among the candidates or not.
    """

    def __init__(self, hits: csr_array, likes: NDArray[np.integer]) -> None:
        ideal = np.cumsum(1 / np.log2(np.arange(TOP) + 2))[np.minimum(likes, TOP) - 1]
        self._hits, self._worth = hits, np.stack([1 / ideal, RECALL_WEIGHT / likes], axis=1)

    def fit(self, terms: Tensor, start: Floats, positive: int) -> tuple[Floats, float]:
        """The best weights for `terms` (users, terms, candidates), the first being 1; and their gain.

        The first `positive` weights may not be negative.
        """
        sample = terms[:: 1 + len(terms) // 500].double()
        sample -= sample.mean(dim=2, keepdim=True)
        covariance = to_host((sample @ sample.mT).mean(dim=0)) / sample.shape[2]
        covariance += 1e-8 * np.eye(len(start))
        spread = np.sqrt(covariance.diagonal())
        correlation = covariance / np.outer(spread, spread)

        def loss(standard: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
            variance = standard @ correlation @ standard
            scale = SHARPNESS / np.sqrt(variance) / spread
            gain, slope = self._gain(terms, (scale * standard).astype(np.float32))
            slope *= scale
            return -100 * gain, -100 * (slope - (slope @ standard) * (correlation @ standard) / variance)

        bounds = (
            [(LEAST_LEAD, None)] + [(0, None)] * (positive - 1) + [(None, None)] * (len(start) - positive)
        )
        first = start * spread / np.linalg.norm(start * spread)
        best = minimize(loss, first, jac=True, bounds=bounds, options={"maxfun": 20, "ftol": 1e-5})
        weights = best.x / spread
        return (weights / weights[0]).astype(np.float32), float(-best.fun / 100)

    def _gain(self, terms: Tensor, weights: Floats) -> tuple[float, NDArray[np.float64]]:
        """The users' mean gain, and its gradient."""
        if terms.device.type != "cpu":
            return self._plain_gain(terms, to_device(weights).requires_grad_())

        def part(block: slice) -> tuple[float, NDArray[np.float64]]:
            indptr = self._hits.indptr[block.start : block.stop + 1]
            return _smooth_gain(terms[block].numpy(), weights, indptr, self._hits.indices, self._worth[block])

        gains, gradients = zip(*in_blocks(part, len(terms)), strict=True)
        return sum(gains) / len(terms), np.sum(gradients, axis=0) / len(terms)

    def _plain_gain(self, terms: Tensor, weights: Tensor) -> tuple[float, NDArray[np.float64]]:
        users, likes, worth = self._on_device
        scores = (weights @ terms)[users]  # (likes, candidates)
        leads = scores - scores.gather(1, likes[:, None])
        ranks = (scores.shape[1] + (leads * (1 + leads.square()).rsqrt()).sum(dim=1) + 1) / 2
        gain = (worth[:, 0] / ranks.log1p() + worth[:, 1] / (1 + (ranks / DEPTH) ** 2)).sum() / len(terms)
        return gain.item(), to_host(torch.autograd.grad(gain, weights)[0]).astype(np.float64)

    @cached_property
    def _on_device(self) -> tuple[Tensor, Tensor, Tensor]:
        users, likes = self._hits.tocoo().coords
        return to_device(users).long(), to_device(likes).long(), to_device(self._worth[users])


def inner_products(users: Tensor, items: Tensor, candidates: Tensor) -> Tensor:
    """(users, candidates): of each user with their own candidates."""
    if users.device.type != "cpu":
        blocks = row_blocks(len(users), candidates.shape[1] * users.shape[1])
        return torch.cat([items[candidates[block]] @ users[block, :, None] for block in blocks])[..., 0]
    left, right, own = users.numpy(), items.numpy(), candidates.numpy()
    products = np.empty(own.shape, np.float32)
    in_blocks(lambda block: _inner_products(left[block], right, own[block], products[block]), len(left))
    return torch.from_numpy(products)


@kernel("f4² f4² i4² &f4²")
def _inner_products(users: Floats, items: Floats, candidates: Numbers, out: Floats) -> None:
    for user in range(len(users)):
        for column in range(candidates.shape[1]):
            item, dot = candidates[user, column], np.float32(0)
            for k in range(users.shape[1]):
                dot += users[user, k] * items[item, k]
            out[user, column] = dot


@numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _smooth_gain(
    terms: Floats,
    weights: Floats,
    indptr: Numbers,
    indices: Numbers,
    worth: NDArray[np.float64],
) -> tuple[float, NDArray[np.float64]]:
    """The users' total gain, and its gradient. `worth` is what a user's like adds to nDCG and to recall."""
    users, count, candidates = terms.shape
    gain, gradient = 0.0, np.zeros(count)
    scores, slopes = np.empty(candidates, np.float32), np.empty(candidates, np.float32)
    pulls = np.empty(candidates, np.float32)  # ∂gain / ∂score
    for user in range(users):
        if indptr[user] == indptr[user + 1]:
            continue
        for j in range(candidates):
            scores[j] = pulls[j] = 0
        for term in range(count):
            for j in range(candidates):
                scores[j] += weights[term] * terms[user, term, j]
        for like in indices[indptr[user] : indptr[user + 1]]:
            own, ahead, total = scores[like], np.float32(0), np.float32(0)
            for j in range(candidates):  # the comparison is ½ + ½ z / √(1 + z²)
                lead = scores[j] - own
                root = np.float32(1) / np.sqrt(np.float32(1) + lead * lead)
                ahead += lead * root
                slopes[j] = np.float32(0.5) * root * root * root
                total += slopes[j]
            rank = (candidates + ahead + 1) / 2
            top, deep = 1 / np.log(rank + 1), 1 / (1 + (rank / DEPTH) ** 2)
            gain += worth[user, 0] * top + worth[user, 1] * deep
            pull = np.float32(
                -worth[user, 0] * top**2 / (rank + 1) - worth[user, 1] * deep**2 * 2 * rank / DEPTH**2
            )
            for j in range(candidates):
                pulls[j] += pull * slopes[j]
            pulls[like] -= pull * total
        for term in range(count):
            dot = np.float32(0)
            for j in range(candidates):
                dot += pulls[j] * terms[user, term, j]
            gradient[term] += dot
    return gain, gradient
