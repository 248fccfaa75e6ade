"""One branch of the double autoencoder. Ae²I is two: one fed rows, the other columns."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from lacuna_workers.training.imputer.ae2i.activations import ACTIVATIONS


class Branch(nn.Module):
    """width -> hidden[0] -> ... -> hidden[-1] -> width, with a linear output.

    Both wide layers keep one contiguous row per cell of the vector, so that a sparse vector
    touches whole rows.
    """

    def __init__(
        self, width: int, hidden: Sequence[int], activation: str, generator: torch.Generator
    ) -> None:
        super().__init__()

        def glorot(*shape: int) -> nn.Parameter:
            return nn.Parameter(nn.init.xavier_uniform_(torch.empty(shape), generator=generator))

        self.encoder = glorot(width, hidden[0])
        self.middle = nn.ParameterList(glorot(*shape) for shape in pairwise(hidden))
        self.decoder = glorot(width, hidden[-1])
        start = 1.0 if activation == "seagull" else 0.0  # it is flat at 0, and steepest at 1
        self.biases = nn.ParameterList(torch.full([size], start) for size in hidden)
        self.output_bias = nn.Parameter(torch.zeros(width))
        self.activations = nn.ModuleList(ACTIVATIONS[activation]() for _ in hidden)

    def forward(self, vectors: Tensor) -> Tensor:
        """(batch, width), zero where missing -> (batch, width), all filled."""
        return torch.addmm(self.output_bias, self.state(vectors @ self.encoder), self.decoder.T)

    def state(self, encoded: Tensor) -> Tensor:
        """The last hidden layer, from the product of the input and the encoder."""
        x: Tensor = self.activations[0](encoded + self.biases[0])
        for layer, weight in enumerate(self.middle, start=1):
            x = self.activations[layer](torch.addmm(self.biases[layer], x, weight))
        return x

    def unit_squares(self, encoder: Tensor, decoder: Tensor) -> tuple[Tensor, Tensor]:
        """Every hidden unit's sum of squared weights: those into it, and those out of it.

        The wide layers' sums are arguments, as the fused step has them at no cost.
        """
        squares = [weight.square() for weight in self.middle]
        into = torch.cat([encoder, *(square.sum(0) for square in squares)])
        out_of = torch.cat([*(square.sum(1) for square in squares), decoder])
        return into, out_of
