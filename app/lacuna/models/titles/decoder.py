"""The trained decoder in NumPy, one word at a time, so that serving needs no torch."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lacuna.models.arrays import Floats, unit_rows
from lacuna.models.artifact import Artifact
from lacuna.models.text.words import WILDCARD
from lacuna.models.titles.config import NetworkConfig

COMMON_WORDS = 1000

Words = NDArray[np.integer[Any]]
State = tuple[Floats, Floats]  # h and s, each (rows, K_W)


def code_length(size: int) -> float:
    """The length at which a vector of this size sits well inside tanh's range."""
    return 0.3 * math.sqrt(size)


def decoder_starts(factors: Floats) -> Floats:
    """v as the decoder takes it in place of tanh θ. Its length tells only how popular the item is."""
    return unit_rows(factors) * code_length(factors.shape[-1])


class Decoder:
    """`RobustRecurrence.states` for the decoder's weights, with σ(x) taken as ½ + ½ tanh(x/2)."""

    def __init__(self, network: Artifact, lexicon_size: int) -> None:
        self.config = config = NetworkConfig(**network.manifest["network"])
        self.weights = weights = network.arrays
        self.embedding, self.bias = weights["embedding.weight"], weights["word_bias"]
        self.rare_words = lexicon_size - len(self.bias)
        self.rare_share = -math.log(max(self.rare_words, 1))

        is_tanh = np.repeat([False, False, config.candidate == "tanh", False], config.state_size)
        gain = np.where(is_tanh, config.tanh_gain, config.sigmoid_gain / 2).astype(np.float32)
        self.spread = np.where(is_tanh, 1, 0.5).astype(np.float32)
        self.recurrent_weights = np.ascontiguousarray(weights["decoder.lstm.weight_hh_l0"].T * gain)
        cell_bias = weights["decoder.lstm.bias_ih_l0"] + weights["decoder.lstm.bias_hh_l0"]
        self.drives = (self.embedding @ weights["decoder.lstm.weight_ih_l0"].T + cell_bias) * gain  # by word

    def start(self, factors: Floats) -> State:
        """Eq. 4, from v."""
        state = decoder_starts(factors) @ self.weights["expand.weight"].T + self.weights["expand.bias"]
        return state[:, : self.config.state_size], state[:, self.config.state_size :]

    def step(self, state: State, words: Words) -> State:
        """The state after each row has read its word."""
        h, s = state
        gates = h @ self.recurrent_weights
        gates += self.drives[self._known(words)]
        np.tanh(gates, out=gates)
        gates *= self.spread
        gates += 1 - self.spread
        input_gate, forget_gate, candidate, output_gate = gates.reshape(len(h), 4, -1).swapaxes(0, 1)
        s = forget_gate * s + input_gate * candidate
        return np.tanh(self.config.tanh_gain * s) * output_gate, s

    def output_layer(self, words: Words) -> tuple[Floats, Floats]:
        """The rows of W_g and b_g for some words. Those too rare for the network share the wildcard's."""
        known = self._known(words)
        return self.embedding[known], self.bias[known] + np.float32(self.rare_share) * (known != words)

    def log_probabilities(self, h: Floats) -> Floats:
        """(rows, lexicon): of every word coming next."""
        known = log_softmax(h @ self.embedding.T + self.bias)
        rare = np.broadcast_to(known[:, [WILDCARD]] + self.rare_share, (len(h), self.rare_words))
        return np.concatenate([known, rare], axis=1)

    def log_probability(self, h: Floats, word: int) -> Floats:
        """(rows,): of one word coming next, as against the common words, which hold most of the chance."""
        rivals = np.union1d(np.arange(min(COMMON_WORDS, len(self.bias))), word)
        vectors, bias = self.output_layer(rivals)
        return log_softmax(h @ vectors.T + bias)[:, np.searchsorted(rivals, word)]

    def _known(self, words: Words) -> Words:
        return np.where(words < len(self.bias), words, WILDCARD)


def log_softmax(logits: Floats) -> Floats:
    """Along the last axis, overwriting the logits."""
    logits -= logits.max(axis=-1, keepdims=True)
    logits -= np.log(np.exp(logits).sum(axis=-1, keepdims=True))
    return logits
