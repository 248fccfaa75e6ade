"""Fitting one of the ranker's networks to lists of candidates."""

from collections.abc import Iterator, Sequence
from math import ceil, cos, pi
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from lacuna.models.arrays import Floats, Mask
from lacuna.models.recommender.networks import Network
from lacuna_workers.training.device import pick_device, to_device, to_host
from lacuna_workers.training.optimiser import AdamW

HIDDEN, INNER = 47, 16  # with the linear path, the first layer fills whole vector registers
BATCH, EPOCHS, LEAST_STEPS = 64, 6, 300
RATE, DECAY = 0.01, 650  # the weight decay is this over the number of steps, so fewer samples get more
LEVEL = 0.3  # the weight of the loss on a list's total, beside that on its order


class Sample(NamedTuple):
    """One list's candidates, or a sample of them."""

    features: Floats  # (n, NAMES)
    context: Floats  # (CONTEXT,)
    gains: Floats  # (n,)
    stands_for: Floats  # (n,): how many candidates each row was drawn from
    weight: float


class _Scorer(nn.Module):
    """`Network`, on standardised inputs."""

    def __init__(self, features: int, context: int, generator: torch.Generator) -> None:
        super().__init__()

        def drawn(rows: int, columns: int, scale: float) -> nn.Parameter:
            return nn.Parameter(torch.randn(rows, columns, generator=generator) * scale / rows**0.5)

        self.first, self.context = drawn(features, HIDDEN + 1, 0.5), drawn(context, HIDDEN + 1, 0.2)
        self.second, self.last = drawn(HIDDEN, INNER, 1), drawn(INNER, 1, 0.3)
        self.first_bias = nn.Parameter(torch.zeros(HIDDEN + 1))
        self.second_bias = nn.Parameter(torch.zeros(INNER))

    def forward(self, features: Tensor, context: Tensor, lists: Tensor) -> Tensor:
        shared = torch.addmm(self.first_bias, context, self.context).index_select(0, lists)
        hidden, direct = torch.addmm(shared, features, self.first).split([HIDDEN, 1], dim=1)
        inner = torch.addmm(self.second_bias, hidden.relu(), self.second).relu()
        return torch.addmm(direct, inner, self.last)[:, 0]


def list_loss(scores: Tensor, gains: Tensor, stands_for: Tensor, lists: Tensor, weights: Tensor) -> Tensor:
    """A softmax's cross-entropy within each list, and a Poisson loss on its total.

    The second makes exp(score) an item's expected gain, so that different lists and networks compare.
    """

    def totals(values: Tensor) -> Tensor:
        return torch.zeros_like(weights).index_add(0, lists, values)

    expected, found = totals(stands_for * scores.clamp(-30, 20).exp()), totals(gains)
    order = found * expected.log() - totals(gains * scores)
    return weights @ (order + LEVEL * (expected - found * expected.log())) / weights.sum()


def fit_network(samples: Sequence[Sample], used: tuple[Mask, Mask], dropout: float, seed: int) -> Network:
    """Features and context are squashed already. `used` marks those of each that the network may read.

    `dropout` is the share of the context that each step hides.
    """
    rng, generator = np.random.default_rng(seed), torch.Generator().manual_seed(seed)
    rows, contexts, gains, stands_for, weights = zip(*samples, strict=True)
    features, feature_means, feature_scales = _standardised(np.concatenate(rows), used[0])
    shared, context_means, context_scales = _standardised(np.stack(contexts), used[1])
    columns = features, np.concatenate(gains), np.concatenate(stands_for)
    level = float(np.log(columns[1].sum() / columns[2].sum() + 1e-9))
    by_row = list(map(to_device, columns))
    by_list = [to_device(shared), to_device(np.array(weights, np.float32))]
    lengths = np.array(list(map(len, gains)))

    scorer = _Scorer(features.shape[1], shared.shape[1], generator).to(pick_device())
    batches = ceil(len(samples) / BATCH)
    epochs = max(EPOCHS, min(4 * EPOCHS, LEAST_STEPS // batches))
    optimiser = AdamW(scorer.parameters(), min(DECAY / (epochs * batches), 1))
    order = (
        batch for _ in range(epochs) for batch in _epoch(lengths, batches, shared.shape[1], dropout, rng)
    )
    for step, (chosen, kept, places, lists) in enumerate(order):
        x, y, counts = (column.index_select(0, places) for column in by_row)
        context, weight = (column.index_select(0, chosen) for column in by_list)
        list_loss(scorer(x, context * kept, lists) + level, y, counts, lists, weight).backward()
        progress = step / (epochs * batches)
        optimiser.step(RATE * min(1, 0.05 + 20 * progress) * (1 + cos(pi * progress)) / 2)

    learned = {name: to_host(parameter) for name, parameter in scorer.named_parameters()}
    first = learned["first"] * feature_scales[:, None]
    on_context = learned["context"] * context_scales[:, None]
    bias = learned["first_bias"] - feature_means @ first - context_means @ on_context
    bias[-1] += level
    second = np.ascontiguousarray(np.pad(learned["second"].T, [(0, 0), (0, 1)]))
    return Network(first, on_context, bias, second, learned["second_bias"], learned["last"][:, 0].copy())


def _epoch(
    lengths: NDArray[np.intp], batches: int, context: int, dropout: float, rng: np.random.Generator
) -> Iterator[tuple[Tensor, ...]]:
    """Each batch's lists and their masks of the context; and its rows, with each one's list in the batch.

    They go to the device together, so that no step waits for a transfer.
    """
    order, edges = rng.permutation(len(lengths)), np.arange(batches + 1) * len(lengths) // batches
    sizes, counts = lengths[order], np.diff(edges)
    kept = (rng.random((len(order), context)) >= dropout) / np.float32(1 - dropout)
    places = np.arange(sizes.sum()) + np.repeat(lengths.cumsum()[order] - sizes.cumsum(), sizes)
    lists = np.repeat(np.arange(len(order)) - edges[:-1].repeat(counts), sizes)
    rows = np.add.reduceat(sizes, edges[:-1])
    parts = (order, counts), (kept, counts), (places, rows), (lists, rows)
    return zip(*(to_device(array).split(split.tolist()) for array, split in parts), strict=True)


def _standardised(values: Floats, used: Mask) -> tuple[Floats, Floats, Floats]:
    """In place; and the means and scales. A column that is unused, or never varied, has scale zero."""
    sample = values[:: 1 + len(values) // 100_000].astype(np.float64)
    means, deviations = sample.mean(axis=0).astype(np.float32), sample.std(axis=0)
    scales = (used * (deviations > 1e-4) / np.maximum(deviations, 0.3)).astype(np.float32)
    values -= means
    values *= scales
    return values, means, scales
