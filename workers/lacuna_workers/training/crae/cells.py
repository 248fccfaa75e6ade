"""The robust recurrent network of section 3.1, run on its means (Eq. 6–8)."""

import torch
from torch import Tensor, nn

from lacuna.models.titles.config import NetworkConfig


class RobustRecurrence(nn.Module):
    """One set of weights, and two ways to run it. A state is (h; s), of width 2 K_W."""

    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        self.config = config
        self.lstm = nn.LSTM(config.state_size, config.state_size)

    def forward(self, words: Tensor, start: Tensor) -> tuple[Tensor, Tensor]:
        """Every h (steps, batch, K_W) and the last state, by the fused kernel where it is the same cell."""
        if self.config.noise_precision is None and self.config.candidate == "tanh":
            h, s = (part.contiguous() for part in start[None].chunk(2, dim=-1))
            outputs, last = self.lstm(words, (h, s))
            return outputs, torch.cat(last, dim=-1)[0]
        states = self.states(words, start)
        return states[..., : self.config.state_size], states[-1]

    def states(self, words: Tensor, start: Tensor) -> Tensor:
        """Every state (steps, batch, 2 K_W), by the equations, from word vectors (steps, batch, K_W)."""
        input_weights, recurrent_weights, *biases = self.lstm.parameters()
        h, s = start.float().chunk(2, dim=-1)
        squash = self._tanh if self.config.candidate == "tanh" else self._sigmoid
        states = []
        for drive in nn.functional.linear(words, input_weights, biases[0] + biases[1]):
            means = torch.addmm(drive, h, recurrent_weights.T).float()  # Eq. 1, and the gates likewise
            input_gate, forget_gate, candidate, output_gate = means.chunk(4, dim=-1)
            s = self._sigmoid(forget_gate) * s + self._sigmoid(input_gate) * squash(candidate)  # Eq. 8
            h = self._tanh(s) * self._sigmoid(output_gate)  # Eq. 3
            states.append(torch.cat([h, s], dim=-1))
        return torch.stack(states)

    def _sigmoid(self, mean: Tensor) -> Tensor:
        return torch.sigmoid(self.config.sigmoid_gain * mean)

    def _tanh(self, mean: Tensor) -> Tensor:
        return torch.tanh(self.config.tanh_gain * mean)
