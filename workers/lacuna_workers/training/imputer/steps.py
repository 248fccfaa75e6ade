"""One Adam step on Ae²I's loss, in plain PyTorch on dense batches: the GPU path."""

from collections.abc import Sequence

import torch
from torch import Tensor

from lacuna_workers.training.imputer.ae2i import losses
from lacuna_workers.training.imputer.ae2i.network import Branch
from lacuna_workers.training.imputer.presets import Stage
from lacuna_workers.training.imputer.vectors import Batch


class DenseStep:
    def __init__(self, branches: Sequence[Branch], stage: Stage) -> None:
        self.branches, self.stage = branches, stage
        self.optimiser = torch.optim.Adam([p for branch in branches for p in branch.parameters()], stage.rate)

    def __call__(self, batches: Sequence[Batch]) -> Tensor:
        """Take a step on a batch of rows and one of columns. Returns the loss before it."""
        terms, crossings = [], []
        for branch, batch, other in zip(self.branches, batches, batches[::-1], strict=True):
            inputs, targets, weights = _spread(batch, len(branch.encoder))
            output = branch(inputs)
            squares = branch.unit_squares(branch.encoder.square().sum(0), branch.decoder.square().sum(0))
            terms.append(losses.reconstruction(output, targets, weights))
            terms.append(self.stage.decay * losses.REGULARISERS[self.stage.regulariser](*squares))
            crossings.append(output[: len(batch.crossing), other.crossing])
        loss = sum(terms, self.stage.cross * losses.cross(*crossings))
        self.optimiser.zero_grad()
        torch.autograd.backward(loss)
        self.optimiser.step()
        return loss.detach()


def _spread(batch: Batch, width: int) -> Tensor:
    """Inputs, targets and weights as (3, batch, width)."""
    starts, columns, inputs = batch.inputs
    rows = torch.repeat_interleave(starts.diff(), output_size=len(columns))
    dense = inputs.new_zeros(3, len(starts) - 1, width)
    dense[:, rows, columns] = torch.stack([inputs, batch.targets, batch.weights])
    return dense
