"""The paper's logarithmic growth family, beside the usual activations it was compared with."""

from collections.abc import Callable
from functools import partial
from typing import Literal

import torch
from torch import Tensor, nn


class Logarithmic(nn.Module):
    """log(1 + |x|^power): even, odd (times the sign of x), or positive (zero below zero)."""

    def __init__(self, power: float, form: Literal["even", "odd", "positive"]) -> None:
        super().__init__()
        self.power = power
        self.form = form

    def forward(self, x: Tensor) -> Tensor:
        size = x.relu() if self.form == "positive" else x.abs()
        if self.power < 1:  # the slope at zero would be infinite
            size = size.clamp_min(torch.finfo(x.dtype).tiny)
        growth = size.pow(self.power).log1p()
        return growth * x.sign() if self.form == "odd" else growth


ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {
    "sigmoid": nn.Sigmoid,
    "tanh": nn.Tanh,
    "relu": nn.ReLU,
    "prelu": nn.PReLU,
    "elu": nn.ELU,
    "gelu": nn.GELU,
    "selu": nn.SELU,
    "silu": nn.SiLU,
    "softplus": nn.Softplus,
    "seagull": partial(Logarithmic, 2, "even"),
    "llu": partial(Logarithmic, 1, "odd"),
    "rectified_llu": partial(Logarithmic, 1, "positive"),
}
