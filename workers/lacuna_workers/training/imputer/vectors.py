"""What a branch of Ae²I reads: sparse vectors that stay on the device, where batches are cut from them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import csr_array, hstack
from torch import Tensor

from lacuna.models.arrays import Floats
from lacuna_workers.training.device import Sparse, to_device
from lacuna_workers.training.imputer.presets import NetworkConfig

UNMASKED_WEIGHT = 0.1  # in the loss, of a rating that the network could simply copy
EVIDENCE_GAIN = 2


class Batch(NamedTuple):
    """Some vectors of one branch. `targets` and `weights` line up with the values of `inputs`."""

    inputs: Sparse
    targets: Tensor
    weights: Tensor  # in the loss
    crossing: Tensor  # the first vectors' places in the other branch's output


class Vectors:
    """Each is some standardised ratings, and then its rows of `evidence`, which are read and not written."""

    def __init__(self, ratings: csr_array, evidence: Sequence[Floats], config: NetworkConfig) -> None:
        self.masking, self.ratings, self.rated_width = config.masking, ratings.nnz, ratings.shape[1]
        # Less the shift, which a cell that is never missing does not need.
        more = (csr_array(EVIDENCE_GAIN * rows - config.shift) for rows in evidence)
        matrix = hstack([ratings, *more], format="csr")
        self.count, self.width = matrix.shape
        self._starts, self._sizes = matrix.indptr[:-1], np.diff(matrix.indptr)
        # The root gives long and short vectors about the same norm.
        gains = config.gain / np.sqrt(self._sizes + 5, dtype=np.float32)
        _, self._columns, self._targets = Sparse.of(matrix)
        self._inputs = to_device((matrix.data + config.shift) * gains.repeat(self._sizes))

    def take(self, chosen: NDArray[np.intp]) -> tuple[Sparse, Tensor]:
        """These vectors as a branch reads them, and the ratings in their cells."""
        sizes = self._sizes[chosen]
        starts = np.append(0, sizes.cumsum()).astype(np.int32)
        total, shifts = int(starts[-1]), to_device(self._starts[chosen] - starts[:-1])
        places = shifts.repeat_interleave(to_device(sizes), output_size=total)
        places += torch.arange(total, dtype=places.dtype, device=places.device)
        columns, inputs, targets = (
            x.index_select(0, places) for x in (self._columns, self._inputs, self._targets)
        )
        return Sparse(to_device(starts), columns, inputs), targets

    def batch(
        self, chosen: NDArray[np.intp], core: NDArray[np.intp], steps: int, generator: torch.Generator
    ) -> Batch:
        """One of an epoch's `steps`. The vectors in `core` have a cell in the other branch's."""
        crosses = np.isin(chosen, core)
        inputs, targets = self.take(np.concatenate([chosen[crosses], chosen[~crosses]]))
        shown = torch.empty_like(targets).uniform_(generator=generator).ge_(self.masking)
        inputs.values.mul_(shown).div_(1 - self.masking)
        # Dividing by a batch's expected total, not its own, gives every rating the same weight.
        total = max(self.ratings, 1) / steps * (self.masking + UNMASKED_WEIGHT * (1 - self.masking))
        weights = (1 - (1 - UNMASKED_WEIGHT) * shown) * (inputs.columns < self.rated_width) / total
        return Batch(inputs, targets, weights, to_device(core.searchsorted(chosen[crosses])))
