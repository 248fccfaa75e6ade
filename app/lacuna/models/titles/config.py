"""The shape of the recurrent autoencoder. It is stored with the weights."""

import math
from typing import Literal

from pydantic import BaseModel, ConfigDict, PositiveFloat, PositiveInt


class NetworkConfig(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)

    code_size: PositiveInt = 50
    """K, the width of θ, γ and the item factors."""
    state_size: PositiveInt = 100
    """K_W, the width of word vectors and recurrent states."""
    max_words: PositiveInt = 8000
    """S at most. Rarer words are read and written as the wildcard."""
    noise_precision: PositiveFloat | None = None
    """λs. None is infinity: no noise."""
    candidate: Literal["tanh", "sigmoid"] = "tanh"
    """What squashes the cell's candidate. Eq. 2 prints a sigmoid; an LSTM has tanh."""
    pooling: tuple[PositiveFloat, PositiveFloat] | None = None
    """Beta-pooling's a and b. None is the paper's peak just left of ½: the encoder's last state."""
    learn_pooling: bool = False
    """Whether a and b are learned, starting from `pooling`."""

    @property
    def sigmoid_gain(self) -> float:
        """κ(λs) of Eq. 6: over Gaussian noise in x, σ(x) averages to σ(κx)."""
        return 1 / math.sqrt(1 + math.pi / (8 * (self.noise_precision or math.inf)))

    @property
    def tanh_gain(self) -> float:
        """The same for tanh(x) = 2σ(2x) − 1, in which the noise is doubled."""
        return 1 / math.sqrt(1 + math.pi / (2 * (self.noise_precision or math.inf)))
