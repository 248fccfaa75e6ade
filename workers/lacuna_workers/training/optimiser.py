"""AdamW through torch's fused kernel. The `torch.optim` classes take seconds to import a compiler."""

from collections.abc import Iterable
from typing import cast

import torch
from torch import Tensor
from torch.optim.adamw import adamw

BETAS = 0.9, 0.99


class AdamW:
    """Only matrices decay."""

    def __init__(self, parameters: Iterable[Tensor], weight_decay: float) -> None:
        learned = [p for p in parameters if p.requires_grad]
        self.groups = [
            ([p for p in learned if p.ndim > 1], weight_decay),
            ([p for p in learned if p.ndim == 1], 0.0),
        ]
        self._state = {p: (torch.zeros_like(p), torch.zeros_like(p), p.new_zeros(())) for p in learned}

    @torch.no_grad()
    def step(self, rate: float) -> None:
        """Follow the gradients, and clear them."""
        for parameters, decay in self.groups:
            means, squares, steps = map(list, zip(*map(self._state.__getitem__, parameters), strict=True))
            adamw(
                parameters,
                [cast(Tensor, p.grad) for p in parameters],
                exp_avgs=means,
                exp_avg_sqs=squares,
                max_exp_avg_sqs=[],
                state_steps=steps,
                fused=True,
                amsgrad=False,
                beta1=BETAS[0],
                beta2=BETAS[1],
                lr=rate,
                weight_decay=decay,
                eps=1e-8,
                maximize=False,
            )
            for parameter in parameters:
                parameter.grad = None
