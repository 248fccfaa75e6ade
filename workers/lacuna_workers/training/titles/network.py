"""The tagger's network and its training. `Tagger.log_odds` is the same function in NumPy."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, pad, relu
from torch.nn.utils.rnn import pad_sequence

from lacuna.models.arrays import Floats
from lacuna.models.titles.extraction.features import ENDINGS, TAGS, Inputs
from lacuna.models.titles.extraction.tagger import DILATIONS, POOLED_AT
from lacuna_workers.training.device import pick_device, to_device, to_host
from lacuna_workers.training.monitor import Monitor

WIDTH = 32
BATCH = 8
EPOCHS, LEAST_STEPS = 12, 150
RATE, DECAY = 6e-3, 0.1
WORD_DROPOUT = 0.2


class Example(NamedTuple):
    inputs: Inputs
    tags: Floats  # (tokens, TAGS)
    weights: Floats  # the same: 0 where a tag does not apply


class TaggerNetwork(nn.Module):
    """Dilated convolutions read each token in context, and a word's occurrences then share what they found.

    It starts as the prior, and learns how far to trust it.
    """

    def __init__(self, features: int, words: int) -> None:
        super().__init__()
        self.features = nn.Linear(features, WIDTH)
        self.words, self.endings = nn.Embedding(words + 1, WIDTH), nn.Embedding(ENDINGS, WIDTH)
        self.layers = nn.ModuleList(nn.Linear(3 * WIDTH, WIDTH) for _ in DILATIONS)
        self.context, self.output = nn.Linear(2 * WIDTH, WIDTH), nn.Linear(WIDTH, TAGS)
        self.trust = nn.Parameter(torch.ones(TAGS))
        for weights in (self.words.weight, self.endings.weight, *self.output.parameters()):
            nn.init.zeros_(weights)

    def forward(
        self, features: Tensor, words: Tensor, endings: Tensor, groups: Tensor, prior: Tensor
    ) -> Tensor:
        """Log-odds as (passages, tokens, TAGS). Padding has no features."""
        present = features.any(-1, keepdim=True)
        state = relu(self.features(features) + self.words(words) + self.endings(endings)) * present
        for number, (layer, step) in enumerate(zip(self.layers, DILATIONS, strict=True)):
            if number == POOLED_AT:
                context = torch.cat([_pooled(state, group, present) for group in groups.unbind(-1)], -1)
                state = state + relu(self.context(context)) * present
            padded = pad(state, (0, 0, step, step))
            window = torch.cat([padded[:, : -2 * step], state, padded[:, 2 * step :]], -1)
            state = state + relu(layer(window)) * present
        log_odds: Tensor = prior * self.trust + self.output(state)
        return log_odds


def fit(
    examples: Sequence[Example], words: int, seed: int, monitor: Monitor
) -> dict[str, NDArray[np.float32]]:
    """The trained weights, by name."""
    rng = np.random.default_rng(seed)
    with torch.random.fork_rng([]):
        torch.manual_seed(seed)
        network = TaggerNetwork(examples[0].inputs.features.shape[1], words).to(pick_device())
    ordered = sorted(examples, key=lambda example: len(example.tags))
    batches = [_batch(ordered[first : first + BATCH]) for first in range(0, len(ordered), BATCH)]
    epochs = max(EPOCHS, LEAST_STEPS // len(batches))
    optimiser = torch.optim.AdamW(network.parameters(), RATE, weight_decay=DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, RATE, epochs * len(batches), pct_start=0.15)
    for epoch in range(epochs):
        monitor.report("titles", epoch / epochs)
        for at in rng.permutation(len(batches)):
            features, named, *rest, tags, weights = batches[at]
            named = named * to_device(rng.random(named.shape) > WORD_DROPOUT)
            loss = binary_cross_entropy_with_logits(
                network(features, named, *rest), tags, weights, reduction="sum"
            )
            optimiser.zero_grad()
            torch.autograd.backward(loss)
            optimiser.step()
            schedule.step()
    return {name: to_host(weights) for name, weights in network.state_dict().items()}


def _pooled(state: Tensor, groups: Tensor, present: Tensor) -> Tensor:
    """For each token, the mean state of its group."""
    rows = (groups + groups.shape[1] * torch.arange(len(groups), device=groups.device)[:, None]).ravel()
    counted = torch.cat([state, present], -1).flatten(0, 1)
    sums = torch.zeros_like(counted).index_add(0, rows, counted).index_select(0, rows)
    return (sums[:, :-1] / sums[:, -1:].clamp(min=1)).view_as(state)


def _batch(examples: Sequence[Example]) -> list[Tensor]:
    columns = zip(*((*inputs, tags, weights) for inputs, tags, weights in examples), strict=True)
    return [
        pad_sequence(list(map(torch.from_numpy, column)), batch_first=True).to(pick_device())
        for column in columns
    ]
