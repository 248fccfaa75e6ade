"""The sequence network as it is served: an LSTM over a user's latest likes, with no torch."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from lacuna.models.arrays import Floats, Numbers
from lacuna.models.artifact import Artifact
from lacuna.models.kernels import kernel
from lacuna.models.kinds import Kind

WINDOW = 32  # likes that are read


class SequenceNetwork(NamedTuple):
    rows: Numbers  # (items + 1,): each item's row of `vectors`. Rare items, and the last for new ones, have 0
    frequent: Numbers  # the items of the first rows after 0, among which it proposes candidates
    vectors: Floats  # (rows, W + 1): an item's vector, and then its bias
    kinds: Floats  # (kinds, W)
    input_weights: Floats  # (W, 4 W), for the input, forget, candidate and output gates
    state_weights: Floats  # (W, 4 W)
    gate_bias: Floats  # (4 W,)
    projection: Floats  # (W, W), from the state to the query
    residual: Floats  # (W,), from the input to the query

    @classmethod
    def of(cls, packed: Artifact) -> Self:
        """A kind that is newer than the network adds nothing to its event."""
        kinds = packed.arrays["kinds"]
        return cls(**packed.arrays | {"kinds": np.pad(kinds, [(0, len(Kind) - len(kinds)), (0, 0)])})

    def queries(self, items: Numbers, kinds: NDArray[np.uint8], strengths: Floats, muted: int) -> Floats:
        """(3, W + 1), to multiply `vectors` by: for the log-probability of coming next, for the same as of
        one like earlier, and for the likeness to the last like."""
        inputs = _inputs(self.rows, self.vectors, self.kinds, items, kinds, strengths, muted)
        drives = inputs @ self.input_weights
        return _queries(inputs, drives, self.state_weights, self.gate_bias, self.projection, self.residual)

    def rows_of(self, numbers: Numbers) -> Numbers:
        return self.rows.take(numbers, mode="clip")


@kernel("i4 f4² f4² i4 u1 f4 int")
def _inputs(
    rows: Numbers,
    vectors: Floats,
    kind_vectors: Floats,
    items: Numbers,
    kinds: NDArray[np.uint8],
    strengths: Floats,
    muted: int,
) -> Floats:
    """(likes, W): the latest likes' vectors plus their kinds', each standardised."""
    width = kind_vectors.shape[1]
    inputs, step = np.empty((WINDOW, width), np.float32), WINDOW
    for event in range(len(items) - 1, -1, -1):
        if step and strengths[event] > 0 and items[event] != muted:
            step -= 1
            vector = vectors[rows[min(items[event], len(rows) - 1)]]
            kind = kind_vectors[kinds[event]]
            out = inputs[step]
            mean = square = np.float32(0)
            for k in range(width):
                out[k] = vector[k] + kind[k]
                mean += out[k] / np.float32(width)
                square += out[k] * out[k] / np.float32(width)
            scale = np.float32((square - mean * mean + 1e-5) ** -0.5)
            for k in range(width):
                out[k] = (out[k] - mean) * scale
    return inputs[step:]


@kernel("&f4")
def _tanh(values: Floats) -> None:
    """In place, to 1e-4, by Lambert's continued fraction. Unlike the library's, it is vectorised."""
    for k in range(len(values)):
        x = min(max(values[k], np.float32(-4.97)), np.float32(4.97))
        s = x * x
        above = np.float32(135135) + s * (np.float32(17325) + s * (np.float32(378) + s))
        below = np.float32(135135) + s * (np.float32(62370) + s * (np.float32(3150) + s * np.float32(28)))
        values[k] = x * above / below


@kernel("&f4 f4 f4²")
def _add_product(total: Floats, vector: Floats, matrix: Floats) -> None:
    """total += vector @ matrix, for a vector whose length is a multiple of four."""
    for j in range(0, len(vector), 4):
        a, b, c, d = vector[j], vector[j + 1], vector[j + 2], vector[j + 3]
        for k in range(matrix.shape[1]):
            total[k] += a * matrix[j, k] + b * matrix[j + 1, k] + c * matrix[j + 2, k] + d * matrix[j + 3, k]


@kernel("f4² &f4² f4² f4 f4² f4")
def _queries(
    inputs: Floats,
    drives: Floats,
    state_weights: Floats,
    gate_bias: Floats,
    projection: Floats,
    residual: Floats,
) -> Floats:
    width, half = len(residual), np.float32(0.5)
    queries = np.zeros((3, width + 1), np.float32)
    state = np.zeros(width, np.float32)
    cell = np.zeros(width, np.float32)
    gains = np.full(4 * width, half)  # σ(x) = (1 + tanh(x / 2)) / 2
    gains[2 * width : 3 * width] = 1
    for step in range(len(inputs)):
        gates = drives[step]
        _add_product(gates, state, state_weights)
        for k in range(len(gates)):
            gates[k] = (gates[k] + gate_bias[k]) * gains[k]
        _tanh(gates)
        entering = gates[:width]
        keeping = gates[width:]
        candidate = gates[2 * width :]
        leaving = gates[3 * width :]
        for k in range(width):
            state[k] = cell[k] = (half + half * keeping[k]) * cell[k] + (
                half + half * entering[k]
            ) * candidate[k]
        _tanh(state)
        for k in range(width):
            state[k] *= half + half * leaving[k]
        back = len(inputs) - 1 - step
        if back < 2:
            for k in range(width):
                queries[back, k], queries[2, k] = residual[k] * inputs[step, k], inputs[step, k]
            _add_product(queries[back], state, projection)
            queries[back, width] = 1
    return queries
