"""What a branch of Ae²I reads: sparse vectors that stay on the device, where batches are cut from them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import csr_array, hstack
from torch import Tensor

from lacuna.models.arrays import Floats
from lacuna_workers.training.imputer.presets import NetworkConfig

UNMASKED_WEIGHT = 0.1  # in the loss, of a rating that the network could simply copy
EVIDENCE_GAIN = 2


class Cells(NamedTuple):
    """Those of some vectors, one vector after another."""

    starts: Tensor  # (vectors + 1,)
    columns: Tensor
    targets: Tensor
    inputs: Tensor


class Batch(NamedTuple):
    cells: Cells
    weights: Tensor  # of each cell in the loss
    crossing: Tensor  # the first vectors' places in the other branch's output


class Vectors:
    """Each is some standardised ratings, and then its rows of `evidence`, which are read and not written."""

    def __init__(
        self, ratings: csr_array, evidence: Sequence[Floats], config: NetworkConfig, device: torch.device
    ) -> None:
        self.masking, self.device = config.masking, device
        self.ratings, self.rated_width = ratings.nnz, ratings.shape[1]
        # Less the shift, which a cell that is never missing does not need.
        more = (csr_array(EVIDENCE_GAIN * rows - config.shift) for rows in evidence)
        matrix = hstack([ratings, *more], format="csr")
        self.count, self.width = matrix.shape
        self._starts, self._sizes = matrix.indptr[:-1], np.diff(matrix.indptr)
        # The root gives long and short vectors about the same norm.
        gains = config.gain / np.sqrt(self._sizes + 5, dtype=np.float32)
        inputs = (matrix.data + config.shift) * gains.repeat(self._sizes)
        self._cells = [self._put(x) for x in (matrix.indices.astype(np.int32), matrix.data, inputs)]

    def take(self, chosen: NDArray[np.intp]) -> Cells:
        sizes = self._sizes[chosen]
        starts = np.append(0, sizes.cumsum()).astype(np.int32)
        total, shifts = int(starts[-1]), self._put(self._starts[chosen] - starts[:-1])
        places = shifts.repeat_interleave(self._put(sizes), output_size=total)
        places += torch.arange(total, dtype=places.dtype, device=self.device)
        return Cells(self._put(starts), *(column.index_select(0, places) for column in self._cells))

    def batch(
        self, chosen: NDArray[np.intp], core: NDArray[np.intp], steps: int, generator: torch.Generator
    ) -> Batch:
        """One of an epoch's `steps`. The vectors in `core` have a cell in the other branch's."""
        crosses = np.isin(chosen, core)
        cells = self.take(np.concatenate([chosen[crosses], chosen[~crosses]]))
        shown = torch.rand(len(cells.inputs), generator=generator, device=self.device).ge_(self.masking)
        # Dividing by a batch's expected total, not its own, gives every rating the same weight.
        total = max(self.ratings, 1) / steps * (self.masking + UNMASKED_WEIGHT * (1 - self.masking))
        weights = (1 - (1 - UNMASKED_WEIGHT) * shown) * (cells.columns < self.rated_width) / total
        inputs = cells.inputs * shown / (1 - self.masking)
        return Batch(cells._replace(inputs=inputs), weights, self._put(core.searchsorted(chosen[crosses])))

    def _put(self, array: NDArray[np.generic]) -> Tensor:
        return torch.as_tensor(array, device=self.device)
