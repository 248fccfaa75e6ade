"""The same step as `DenseStep`, for the CPU.

The two wide layers hold nearly all the weights. Their products are taken at observed cells only,
and their gradients are never stored: each row's is summed in cache and spent on its Adam update at
once. The narrow layers between them, the cross loss and the regulariser are left to autograd.
"""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import repeat
from typing import NamedTuple

import numpy as np
import torch
from numba import njit
from scipy.sparse import csr_array
from torch import Tensor

from lacuna.models.arrays import Floats, Numbers
from lacuna_workers.training.imputer.ae2i import losses
from lacuna_workers.training.imputer.ae2i.network import Branch
from lacuna_workers.training.imputer.presets import Stage
from lacuna_workers.training.imputer.vectors import Batch

Layer = tuple[Floats, Floats, Floats, Floats, Floats]  # see _Wide.operands
Adam = tuple[np.float32, np.float32]  # rate, ε
BETA1, BETA2, EPSILON = np.float32(0.9), np.float32(0.999), 1e-8
ONE = np.float32(1)
compiled = njit(cache=True, fastmath=True, nogil=True, error_model="numpy")


class FusedStep:
    def __init__(self, branches: Sequence[Branch], stage: Stage) -> None:
        self.stage, self.steps = stage, 0
        self.passes = [_Pass(branch, stage) for branch in branches]
        # A core for each branch. Threads of torch's own would only spin while the kernels run.
        cores = min(torch.get_num_threads(), len(branches))
        self.pool = ThreadPoolExecutor(cores, initializer=torch.set_num_threads, initargs=(1,))

    def __call__(self, batches: Sequence[Batch]) -> float:
        """Take a step on a batch of rows and one of columns. Returns the loss before it."""
        self.steps += 1
        # Adam's bias corrections, folded into the rate and ε.
        correction = (1 - float(BETA2) ** self.steps) ** 0.5
        rate = self.stage.rate * correction / (1 - float(BETA1) ** self.steps)
        adam = np.float32(rate), np.float32(EPSILON * correction)
        crossings = list(self.pool.map(_Pass.forward, self.passes, batches, batches[::-1]))
        return sum(self.pool.map(_Pass.backward, self.passes, crossings[::-1], repeat(adam)))


class _Columns(NamedTuple):
    """A batch's cells one column after another, which is the order of a wide layer's rows."""

    starts: Numbers
    vectors: Numbers
    inputs: Floats
    targets: Floats
    weights: Floats

    @classmethod
    def of(cls, batch: Batch, width: int) -> "_Columns":
        starts, columns, inputs = (part.numpy() for part in batch.inputs)
        places = np.arange(len(columns), dtype=np.int32)
        order = csr_array((places, columns, starts), (len(starts) - 1, width)).tocsc()
        values = (x.take(order.data) for x in (inputs, batch.targets.numpy(), batch.weights.numpy()))
        return cls(order.indptr, order.indices, *values)


class _Wide:
    """A wide layer's weights, Adam's two moments, and each unit's sum of squared weights."""

    def __init__(self, weights: Tensor) -> None:
        self.weights = weights.detach().numpy()
        # Two arrays, not one: LLVM vectorises the update only if it sees that they cannot overlap.
        self.first, self.second = torch.zeros_like(weights).numpy(), torch.zeros_like(weights).numpy()
        self.squares = weights.detach().square().sum(0).requires_grad_()

    def operands(self) -> Layer:
        """For `_update`. The regulariser's gradient is each weight times 2 ∂R/∂squares."""
        decay = 2 * _take_gradient(self.squares)
        return self.weights, self.first, self.second, decay, self.squares.detach().numpy()


class _Pass:
    """One branch's share of a step. Autograd's graph is cut on both sides of the wide layers."""

    def __init__(self, branch: Branch, stage: Stage) -> None:
        self.branch, self.stage = branch, stage
        self.encoder, self.decoder = _Wide(branch.encoder), _Wide(branch.decoder)
        self.narrow = [
            (parameter, np.zeros(parameter.numel(), np.float32), np.zeros(parameter.numel(), np.float32))
            for name, parameter in branch.named_parameters()
            if name not in ("encoder", "decoder")
        ]

    def forward(self, batch: Batch, other: Batch) -> Tensor:
        """Run the branch up to its last hidden layer. Returns its output at the crossing cells."""
        width, units = self.encoder.weights.shape
        self.cells = cells = _Columns.of(batch, width)
        encoded = np.zeros((len(batch.inputs.starts) - 1, units), np.float32)
        _encode(cells.starts, cells.vectors, cells.inputs, self.encoder.weights, encoded)
        self.encoded = torch.from_numpy(encoded).requires_grad_()
        self.state = self.branch.state(self.encoded)
        self.cut = self.state.detach().requires_grad_()
        self.crossed = other.crossing.numpy()
        self.crossed_rows = torch.from_numpy(self.decoder.weights[self.crossed]).requires_grad_()
        bias = self.branch.output_bias[other.crossing]
        self.crossing = torch.addmm(bias, self.cut[: len(batch.crossing)], self.crossed_rows.T)
        return self.crossing.detach()

    def backward(self, other_crossing: Tensor, adam: Adam) -> float:
        """Update every weight. Returns this branch's loss, with half of the cross loss."""
        squares = self.branch.unit_squares(self.encoder.squares, self.decoder.squares)
        regulariser = self.stage.decay * losses.REGULARISERS[self.stage.regulariser](*squares)
        cross = self.stage.cross * losses.cross(self.crossing, other_crossing)
        torch.autograd.backward(regulariser + cross)
        error = self._update_wide(adam)
        for parameter, first, second in self.narrow:  # torch.optim takes over a second to load
            weights, gradient = parameter.detach().numpy(), _take_gradient(parameter)
            _update_narrow(weights.ravel(), first, second, gradient.ravel(), adam)
        return error + regulariser.item() + cross.item() / 2

    def _update_wide(self, adam: Adam) -> float:
        """Add the reconstruction loss's gradients and update both wide layers. Returns that loss."""
        cells, bias = self.cells, self.branch.output_bias
        slots = np.full(len(bias), -1, np.int32)
        slots[self.crossed] = np.arange(len(self.crossed))
        state_gradient, bias_gradient = _take_gradient(self.cut), _take_gradient(bias)
        error = _decode_and_update(
            (cells.starts, cells.vectors, cells.targets, cells.weights),
            (self.cut.detach().numpy(), state_gradient),
            (bias.detach().numpy(), bias_gradient),
            (slots, _take_gradient(self.crossed_rows)),
            self.decoder.operands(),
            adam,
        )
        bias.grad = torch.from_numpy(bias_gradient)
        torch.autograd.backward(self.state, torch.from_numpy(state_gradient))
        _update_encoder(
            (cells.starts, cells.vectors, cells.inputs),
            _take_gradient(self.encoded),
            self.encoder.operands(),
            adam,
        )
        return error


def _take_gradient(leaf: Tensor) -> Floats:
    gradient, leaf.grad = leaf.grad, None
    assert gradient is not None
    return gradient.contiguous().numpy()


@compiled
def _add(total: Floats, scale: np.float32, vector: Floats) -> None:
    for unit in range(len(total)):
        total[unit] += scale * vector[unit]


@compiled
def _encode(starts: Numbers, vectors: Numbers, inputs: Floats, weights: Floats, out: Floats) -> None:
    for cell in range(len(weights)):
        for entry in range(starts[cell], starts[cell + 1]):
            if inputs[entry] != 0:
                _add(out[vectors[entry]], inputs[entry], weights[cell])


@compiled
def _adam(
    weight: np.float32, first: np.float32, second: np.float32, gradient: np.float32, adam: Adam
) -> tuple[np.float32, np.float32, np.float32]:
    """The weight and its two moments, one step on."""
    rate, epsilon = adam
    first = BETA1 * first + (ONE - BETA1) * gradient
    second = BETA2 * second + (ONE - BETA2) * gradient * gradient
    return weight - rate * first / (np.sqrt(second) + epsilon), first, second


@compiled
def _update_narrow(weights: Floats, first: Floats, second: Floats, gradient: Floats, adam: Adam) -> None:
    for n in range(len(weights)):
        weights[n], first[n], second[n] = _adam(weights[n], first[n], second[n], gradient[n], adam)


@compiled
def _update(layer: Layer, cell: int, gradient: Floats, adam: Adam) -> None:
    """Adam on one row of a wide layer. Adds the new row to `squares`, and clears `gradient`."""
    weights, firsts, seconds, decay, squares = layer
    row, first, second = weights[cell], firsts[cell], seconds[cell]
    for unit in range(len(row)):
        g = gradient[unit] + decay[unit] * row[unit]
        w, first[unit], second[unit] = _adam(row[unit], first[unit], second[unit], g, adam)
        row[unit] = w
        squares[unit] += w * w
        gradient[unit] = 0


@compiled
def _update_encoder(
    cells: tuple[Numbers, Numbers, Floats], encoded_gradient: Floats, layer: Layer, adam: Adam
) -> None:
    starts, vectors, inputs = cells
    weights, squares = layer[0], layer[-1]
    squares[:] = 0
    gradient = np.zeros_like(squares)
    for cell in range(len(weights)):
        for entry in range(starts[cell], starts[cell + 1]):
            if inputs[entry] != 0:
                _add(gradient, inputs[entry], encoded_gradient[vectors[entry]])
        _update(layer, cell, gradient, adam)


@compiled
def _decode_and_update(
    cells: tuple[Numbers, Numbers, Floats, Floats],
    hidden: tuple[Floats, Floats],
    biases: tuple[Floats, Floats],
    crossed: tuple[Numbers, Floats],
    layer: Layer,
    adam: Adam,
) -> float:
    """The output layer's forward pass, loss, backward pass and update, in one sweep of its rows."""
    starts, vectors, targets, importance = cells
    state, state_gradient = hidden
    bias, bias_gradient = biases
    slots, cross_gradient = crossed
    weights, squares = layer[0], layer[-1]
    squares[:] = 0
    gradient = np.zeros_like(squares)
    loss = 0.0
    for cell in range(len(weights)):
        row = weights[cell]
        if slots[cell] >= 0:
            _add(gradient, ONE, cross_gradient[slots[cell]])
        for entry in range(starts[cell], starts[cell + 1]):
            units = state[vectors[entry]]
            error = bias[cell] - targets[entry]
            for unit in range(len(row)):
                error += units[unit] * row[unit]
            slope = np.float32(2) * importance[entry] * error
            loss += importance[entry] * error * error
            bias_gradient[cell] += slope
            _add(gradient, slope, units)
            _add(state_gradient[vectors[entry]], slope, row)
        _update(layer, cell, gradient, adam)
    return loss
