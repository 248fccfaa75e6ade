"""Training Ae²I on one fold: joint batches, early stopping, and restarts from the best weights."""

from collections.abc import Callable, Iterator
from copy import deepcopy

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import csr_array
from torch.nn.functional import embedding_bag

from app.models.ae2i.network import Branch
from app.models.artifact import Artifact
from app.models.data import Floats
from workers.training.device import pick_device
from workers.training.imputation.fused import FusedStep
from workers.training.imputation.gaussian import fold_in
from workers.training.imputation.lowrank import BLOCK, LowRank, counts, truncated_sum
from workers.training.imputation.presets import NetworkConfig
from workers.training.imputation.scores import blend_weights, rmse
from workers.training.imputation.steps import Batch, DenseStep

# Inputs are standardised ratings plus this. As with the paper's raw stars, a rating is then far
# from the zero of a missing cell, and the network sees what was rated as well as how.
PRESENCE = np.float32(3)


class DoubleAutoencoder:
    """Side 0 is the row branch, fed users' vectors; side 1 is the column branch, fed items'."""

    def __init__(self, training: csr_array, held: csr_array, config: NetworkConfig, seed: list[int]) -> None:
        self.config, self.seed = config, seed
        self.device = pick_device()
        # The users, then the items, that have a cell in the other side's vectors.
        self.cores = [np.sort(np.argsort(-n, kind="stable")[: config.width]) for n in counts(training)]
        self.vectors = [self._vectors(side, training) for side in (0, 1)]
        self.validation = held[self.cores[0]][:, self.cores[1]].tocoo()
        generator = torch.Generator().manual_seed(int(np.random.default_rng(seed).integers(2**63)))
        self.branches = torch.nn.ModuleList(
            Branch(x.shape[1], config.hidden, config.activation, generator) for x in self.vectors
        ).to(self.device)

    def run_stage(
        self, number: int, best: Artifact | None, report: Callable[[int, float, float], None]
    ) -> Artifact:
        """Train from `best` until the validation error stalls. Returns the best weights of all."""
        config, rng = self.config, np.random.default_rng([*self.seed, number])
        if best is not None:
            self.load(best)
        live = [branch for branch in deepcopy(self.branches) if isinstance(branch, Branch)]
        step = (DenseStep if self.device.type == "cuda" else FusedStep)(live, config.stages[number])
        stalled = 0
        for epoch in range(config.epochs):
            loss = float(np.mean([step(batches) for batches in self.batches(rng)]))
            # The average forgets the first epochs' weights faster, as they are far from the end.
            share = max(1 - config.averaging, 1 / (1 + epoch / 3) if number == 0 else 0)
            latest = (p for branch in live for p in branch.parameters())
            for average, weights in zip(self.branches.parameters(), latest, strict=True):
                average.detach().lerp_(weights.detach(), share)
            error = self._validation_error()
            report(epoch, loss, error)
            stalled += 1
            if best is None or error < best.manifest["error"]:
                state = {name: w.cpu().numpy().copy() for name, w in self.branches.state_dict().items()}
                best, stalled = Artifact({"error": error}, state), 0
            if stalled == config.patience:
                break
        assert best is not None
        return best

    def load(self, weights: Artifact) -> None:
        self.branches.load_state_dict({name: torch.tensor(w) for name, w in weights.arrays.items()})

    def batches(self, rng: np.random.Generator) -> Iterator[list[Batch]]:
        """An epoch: every row and every column once, a random list of each per step."""
        lists = [np.array_split(rng.permutation(x.shape[0]), self.config.batches) for x in self.vectors]
        for chosen in zip(*lists, strict=True):
            yield [self._batch(side, chosen[side], rng) for side in (0, 1)]

    def fill(self, side: int, values: csr_array, rank: int) -> LowRank:
        """One branch's output, users × items, when it is fed `values`."""
        vectors = self._vectors(side, values)
        filled = truncated_sum([self._output(side, vectors)], rank, vectors)
        core = self.cores[1 - side]
        if len(core) < values.shape[1 - side]:
            right = fold_in(values if side else values.T.tocsr(), filled.left, filled.right)
            right[core] = filled.right
            filled = LowRank(filled.left, right)
        return filled.transposed() if side else filled

    def _vectors(self, side: int, values: csr_array) -> csr_array:
        return (values.T.tocsr() if side else values)[:, self.cores[1 - side]]

    def _batch(self, side: int, chosen: NDArray[np.int64], rng: np.random.Generator) -> Batch:
        core, masking = self.cores[side], self.config.masking
        crosses = np.isin(chosen, core)
        targets = self.vectors[side][np.concatenate([chosen[crosses], chosen[~crosses]])].tocsc()
        masked = rng.random(targets.nnz, np.float32) < masking
        inputs = (targets.data + PRESENCE) * ~masked / np.float32(1 - masking)
        scored = masked if masking else np.ones_like(masked)
        # Dividing by a batch's expected count, not its own, gives every rating the same weight.
        expected = max(self.vectors[side].nnz * (masking or 1) / self.config.batches, 1)
        return Batch(targets, inputs, scored / np.float32(expected), np.searchsorted(core, chosen[crosses]))

    @torch.no_grad()
    def _output(self, side: int, vectors: csr_array) -> LowRank:
        """The output layer is linear: its input and a 1, times its weights and bias."""
        branch = self.branches[side]
        assert isinstance(branch, Branch)
        states: Floats = np.ones((vectors.shape[0], branch.decoder.shape[1] + 1), np.float32)
        for start in range(0, len(states), BLOCK):
            block = vectors[start : start + BLOCK]
            cells, starts, inputs = (
                torch.from_numpy(a).to(self.device)
                for a in (block.indices, block.indptr[:-1], block.data + PRESENCE)
            )
            encoded = embedding_bag(
                cells, branch.encoder.detach(), starts, mode="sum", per_sample_weights=inputs
            )
            states[start : start + BLOCK, :-1] = branch.state(encoded).cpu().numpy()
        return LowRank(states, torch.column_stack([branch.decoder, branch.output_bias]).cpu().numpy())

    def _validation_error(self) -> float:
        """The RMSE of the two branches' best blend, on ratings that are in neither's input."""
        if not self.validation.nnz:
            return 0.0
        cells, truth = self.validation.coords, self.validation.data
        outputs = [self._output(side, self.vectors[side][self.cores[side]]) for side in (0, 1)]
        predictions = np.stack([outputs[0].at(*cells), outputs[1].transposed().at(*cells)])
        return rmse(blend_weights(predictions, truth) @ predictions, truth)
