"""One Adam step on Ae²I's loss, in plain PyTorch on dense batches: the GPU path."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import csc_array
from torch import Tensor

from lacuna.models.arrays import Floats
from lacuna_workers.training.imputer.ae2i import losses
from lacuna_workers.training.imputer.ae2i.network import Branch
from lacuna_workers.training.imputer.presets import Stage


@dataclass(frozen=True)
class Batch:
    """Some vectors of one branch. `inputs` and `weights` line up with `targets.data`."""

    targets: csc_array  # (batch, width)
    inputs: Floats
    weights: Floats
    crossing: NDArray[np.int64]  # the first vectors' places in the other branch's output


class DenseStep:
    def __init__(self, branches: Sequence[Branch], stage: Stage) -> None:
        self.branches = branches
        self.stage = stage
        parameters = [p for branch in branches for p in branch.parameters()]
        self.device = parameters[0].device
        self.optimiser = torch.optim.Adam(parameters, stage.rate)

    def __call__(self, batches: Sequence[Batch]) -> float:
        """Take a step on a batch of rows and one of columns. Returns the loss before it."""
        terms, crossings = [], []
        for branch, batch, other in zip(self.branches, batches, batches[::-1], strict=True):
            inputs, targets, weights = self._spread(batch)
            output = branch(inputs)
            squares = branch.unit_squares(branch.encoder.square().sum(0), branch.decoder.square().sum(0))
            terms.append(losses.reconstruction(output, targets, weights))
            terms.append(self.stage.decay * losses.REGULARISERS[self.stage.regulariser](*squares))
            crossings.append(output[: len(batch.crossing), torch.from_numpy(other.crossing)])
        loss = sum(terms, self.stage.cross * losses.cross(*crossings))
        self.optimiser.zero_grad()
        torch.autograd.backward(loss)
        self.optimiser.step()
        return loss.item()

    def _spread(self, batch: Batch) -> Tensor:
        """Inputs, targets and weights as (3, batch, width); only observed cells cross the bus."""
        cells = batch.targets.tocoo()
        rows, columns = torch.from_numpy(np.stack(cells.coords)).to(self.device)
        values = np.stack([batch.inputs, cells.data, batch.weights])
        dense = torch.zeros(3, *cells.shape, device=self.device)
        dense[:, rows, columns] = torch.from_numpy(values).to(self.device)
        return dense
