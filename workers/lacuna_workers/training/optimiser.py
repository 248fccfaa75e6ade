"""AdamW as the recommender's networks use it: only matrices decay, and each step names its rate."""

from collections.abc import Iterable

import torch
from torch import Tensor


class AdamW:
    def __init__(self, parameters: Iterable[Tensor], weight_decay: float, fused: bool = True) -> None:
        learned = [p for p in parameters if p.requires_grad]
        groups = [
            {"params": [p for p in learned if p.ndim > 1], "weight_decay": weight_decay},
            {"params": [p for p in learned if p.ndim == 1], "weight_decay": 0},
        ]
        self._optimiser = torch.optim.AdamW(groups, betas=(0.9, 0.99), fused=fused)

    def step(self, rate: float) -> None:
        """Follow the gradients, and clear them."""
        for group in self._optimiser.param_groups:
            group["lr"] = rate
        self._optimiser.step()
        self._optimiser.zero_grad()
