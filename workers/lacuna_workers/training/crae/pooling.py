"""Beta-pooling (section 3.3): a weighted mean of any number of states, with two parameters."""

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import betainc
from torch import Tensor, nn

STEP = 1e-5  # in log a and log b


def beta_weights(steps: int, a: float, b: float) -> NDArray[np.float64]:
    """The area under Beta(a, b) in each of `steps` equal parts of [0, 1]."""
    areas: NDArray[np.float64] = betainc(a, b, np.linspace(0, 1, steps + 1))
    return np.diff(areas)


class BetaPooling(nn.Module):
    def __init__(self, a: float, b: float, *, learn: bool = False) -> None:
        super().__init__()
        self.log_shape = nn.Parameter(torch.tensor([a, b]).log(), requires_grad=learn)

    def forward(self, states: Tensor) -> Tensor:
        """f_{a,b} of Eq. 5: (steps, batch, width) to (batch, width)."""
        here = self.log_shape.detach().cpu().double().numpy()

        def weights_at(log_shape: NDArray[np.float64]) -> NDArray[np.float64]:
            return beta_weights(len(states), *np.exp(log_shape))

        # Torch has no incomplete beta function, so the gradient is a central difference of SciPy's.
        # It enters through a term whose value is zero.
        slopes = np.array([weights_at(here + d) - weights_at(here - d) for d in STEP * np.eye(2)]) / (
            2 * STEP
        )
        shift = self.log_shape - self.log_shape.detach()
        weights = shift.new_tensor(weights_at(here)) + shift @ shift.new_tensor(slopes)
        return (weights[:, None, None] * states).sum(dim=0)
