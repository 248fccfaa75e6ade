"""The denoising recurrent autoencoder (sections 3.2 and 3.4).

Word numbers come as (steps, batch). A batch holds texts of one length, each ending in END, so
nothing is padded or masked.
"""

import torch
from torch import Tensor, nn

from lacuna.models.text.words import END, WILDCARD
from lacuna.models.titles.config import NetworkConfig
from lacuna_workers.training.crae.cells import RobustRecurrence
from lacuna_workers.training.crae.pooling import BetaPooling


def with_wildcards(words: Tensor, rate: float, generator: torch.Generator) -> Tensor:
    """Wildcard denoising: hide words without closing the gaps that they leave."""
    hidden = torch.rand(words.shape, generator=generator).to(words.device) < rate
    return words.masked_fill(hidden & (words != END), WILDCARD)


class Autoencoder(nn.Module):
    def __init__(self, config: NetworkConfig, words: int, generator: torch.Generator) -> None:
        super().__init__()
        self.config = config
        width = config.state_size
        self.embedding = nn.Embedding(words, width)  # W_w, and W_g too
        self.word_bias = nn.Parameter(torch.empty(words))  # b_g
        self.encoder = RobustRecurrence(config)
        self.compress = nn.Linear(2 * width, config.code_size)  # W_1, b_1
        self.expand = nn.Linear(config.code_size, 2 * width)  # W_2, b_2
        self.decoder = RobustRecurrence(config)
        with torch.no_grad():
            for parameter in self.parameters():
                parameter.uniform_(-(width**-0.5), width**-0.5, generator=generator)
            # With forget gates open at the start, the last state still holds the first words.
            for cell, bias in ((self.encoder, 3), (self.decoder, 1)):
                cell.get_parameter("lstm.bias_hh_l0")[width : 2 * width] += bias
        self.pool = BetaPooling(*config.pooling, learn=config.learn_pooling) if config.pooling else None

    def forward(self, words: Tensor, factors: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The decoder's outputs h (steps, batch, K_W), and γ (batch, K).

        The decoder starts from tanh θ, except that the batch's first texts start from `factors`.
        """
        read = self.embedding(words)
        previous = read.roll(1, dims=0)  # END comes round to the front
        if self.pool is None:
            code = self._code(self.encoder(read, self._rest(words))[1])
            return self.decoder(previous, self._start(code, factors))[0], code
        encoded = self.encoder.states(read, self._rest(words))
        decoded = self.decoder.states(previous, self._start(self._code(encoded[-1]), factors))
        return decoded[..., : self.config.state_size], self._code(self.pool(torch.cat([encoded, decoded])))

    def gamma(self, words: Tensor) -> Tensor:
        """γ alone, which spares the decoder unless its states are pooled."""
        if self.pool is None:
            return self._code(self.encoder(self.embedding(words), self._rest(words))[1])
        return self.forward(words)[1]

    def _rest(self, words: Tensor) -> Tensor:
        return self.word_bias.new_zeros(words.shape[1], 2 * self.config.state_size)

    def _code(self, state: Tensor) -> Tensor:
        """tanh θ of Eq. 4 from the last state; γ of Eq. 5 from the pooled one."""
        return torch.tanh(self.compress(state).float())

    def _start(self, code: Tensor, factors: Tensor | None) -> Tensor:
        start: Tensor = self.expand(code if factors is None else torch.cat([factors, code[len(factors) :]]))
        return start
