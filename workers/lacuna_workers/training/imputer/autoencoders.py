"""Training Ae²I on one fold: joint batches, early stopping, and restarts from the best weights."""

import math
from collections.abc import Callable, Iterator
from copy import deepcopy

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import csr_array, hstack
from torch.nn.functional import embedding_bag

from lacuna.models.arrays import Floats
from lacuna.models.artifact import Artifact
from lacuna_workers.training.device import pick_device
from lacuna_workers.training.imputer.ae2i.network import Branch
from lacuna_workers.training.imputer.fused import FusedStep
from lacuna_workers.training.imputer.gaussian import fold_in
from lacuna_workers.training.imputer.lowrank import BLOCK, LowRank, counts, truncated_sum
from lacuna_workers.training.imputer.presets import NetworkConfig
from lacuna_workers.training.imputer.scores import blend_weights, rmse
from lacuna_workers.training.imputer.side import NO_EVIDENCE, Evidence, events_of, places
from lacuna_workers.training.imputer.steps import Batch, DenseStep

UNMASKED_WEIGHT = 0.1  # in the loss, of a rating that the network could simply copy
PROGRESS = 5e-4  # a smaller relative fall in the validation error does not put off an early stop
EXTRA_CELLS, EXTRA_GAIN = 16, 2
DENSE_CELLS = 2**26  # the most in a batch on CUDA: 256 MB for each of its arrays


class DoubleAutoencoder:
    """Side 0 is the row branch, fed users' vectors; side 1 is the column branch, fed items'.

    A vector may end in some cells that are no ratings: a user's unrated events, or an item's text. They are
    read, and their reconstruction has no weight.
    """

    def __init__(
        self,
        training: csr_array,
        held: csr_array,
        config: NetworkConfig,
        seed: list[int],
        evidence: Evidence = NO_EVIDENCE,
    ) -> None:
        self.config, self.seed = config, seed
        self.device = pick_device()
        # The users, then the items, that have a cell in the other side's vectors.
        self.cores = [np.sort(np.argsort(-n, kind="stable")[: config.width]) for n in counts(training)]
        unrated = None if evidence.unrated is None else places(events_of(evidence.unrated).rows, EXTRA_CELLS)
        self.extras = [None if x is None else x[:, :EXTRA_CELLS] for x in (unrated, evidence.texts)]
        self.vectors = [self._vectors(side, training) for side in (0, 1)]
        self.validation = held[self.cores[0]][:, self.cores[1]].tocoo()
        generator = torch.Generator().manual_seed(int(np.random.default_rng(seed).integers(2**63)))
        self.branches = torch.nn.ModuleList(
            Branch(x.shape[1], config.hidden, config.activation, generator) for x in self.vectors
        ).to(self.device)

    @property
    def steps(self) -> int:
        """Per epoch. Dense batches take more, or their memory would follow users × width."""
        cells = max(x.shape[0] * x.shape[1] for x in self.vectors) if self.device.type == "cuda" else 0
        return max(self.config.batches, math.ceil(cells / DENSE_CELLS))

    def run_stage(
        self, number: int, best: Artifact | None, report: Callable[[int, float, float], None]
    ) -> Artifact:
        """Train from `best` until the validation error stalls. Returns the best weights of all."""
        config, rng = self.config, np.random.default_rng([*self.seed, number])
        if best is not None:
            self.load(best)
        live = [branch for branch in deepcopy(self.branches) if isinstance(branch, Branch)]
        step = (DenseStep if self.device.type == "cuda" else FusedStep)(live, config.stages[number])
        stalled, mark = 0, best.manifest["error"] if best else np.inf
        for epoch in range(config.epochs):
            loss = float(np.mean([step(batches) for batches in self.batches(rng)]))
            # The average forgets the first epochs' weights faster, as they are far from the end.
            share = max(1 - config.averaging, 1 / (1 + epoch / 3) if number == 0 else 0)
            latest = (p for branch in live for p in branch.parameters())
            for average, weights in zip(self.branches.parameters(), latest, strict=True):
                average.detach().lerp_(weights.detach(), share)
            error = self._validation_error()
            report(epoch, loss, error)
            if best is None or error < best.manifest["error"]:
                state = {name: w.cpu().numpy().copy() for name, w in self.branches.state_dict().items()}
                best = Artifact({"error": error}, state)
            stalled, mark = (0, error) if error < (1 - PROGRESS) * mark else (stalled + 1, mark)
            if stalled == config.patience:
                break
        assert best is not None
        return best

    def load(self, weights: Artifact) -> None:
        self.branches.load_state_dict({name: torch.tensor(w) for name, w in weights.arrays.items()})

    def batches(self, rng: np.random.Generator) -> Iterator[list[Batch]]:
        """An epoch: every row and every column once, a random list of each per step."""
        lists = [np.array_split(rng.permutation(x.shape[0]), self.steps) for x in self.vectors]
        for chosen in zip(*lists, strict=True):
            yield [self._batch(side, chosen[side], rng) for side in (0, 1)]

    def fill(self, side: int, values: csr_array, rank: int) -> LowRank:
        """One branch's output, users × items, when it is fed `values`."""
        vectors = self._vectors(side, values)
        core, (states, weights) = self.cores[1 - side], self._output(side, vectors)
        filled = truncated_sum([LowRank(states, weights[: len(core)])], rank, vectors[:, : len(core)])
        if len(core) < values.shape[1 - side]:
            right = fold_in(values if side else values.T.tocsr(), filled.left, filled.right)
            right[core] = filled.right
            filled = LowRank(filled.left, right)
        return filled.transposed() if side else filled

    def _vectors(self, side: int, values: csr_array) -> csr_array:
        vectors, extra = (values.T.tocsr() if side else values)[:, self.cores[1 - side]], self.extras[side]
        if extra is None:
            return vectors
        # Less the shift, which a cell that is never missing does not need.
        return hstack([vectors, csr_array(EXTRA_GAIN * extra - self.config.shift)], format="csr")

    def _batch(self, side: int, chosen: NDArray[np.int64], rng: np.random.Generator) -> Batch:
        core, masking = self.cores[side], self.config.masking
        crosses = np.isin(chosen, core)
        vectors = self.vectors[side][np.concatenate([chosen[crosses], chosen[~crosses]])]
        targets = vectors.tocsc()
        masked = rng.random(targets.nnz, np.float32) < masking
        inputs = (
            self._inputs(targets.data, np.diff(vectors.indptr)[targets.indices]) * ~masked / (1 - masking)
        )
        # Dividing by a batch's expected total, not its own, gives every rating the same weight.
        extra = self.extras[side]
        total = (
            max(self.vectors[side].nnz - (0 if extra is None else extra.size), 1)
            / self.steps
            * (masking + UNMASKED_WEIGHT * (1 - masking))
        )
        weights = np.where(masked, np.float32(1 / total), np.float32(UNMASKED_WEIGHT / total))
        weights[targets.indptr[len(self.cores[1 - side])] :] = 0
        return Batch(targets, inputs, weights, np.searchsorted(core, chosen[crosses]))

    def _inputs(self, ratings: Floats, sizes: NDArray[np.integer]) -> Floats:
        """What a branch reads for standardised ratings, each in a vector that has `sizes` of them.

        The root gives long and short vectors about the same norm.
        """
        return (ratings + self.config.shift) * (self.config.gain / np.sqrt(sizes + 5, dtype=np.float32))

    @torch.no_grad()
    def _output(self, side: int, vectors: csr_array) -> LowRank:
        """The output layer is linear: its input and a 1, times its weights and bias."""
        branch = self.branches[side]
        assert isinstance(branch, Branch)
        states: Floats = np.ones((vectors.shape[0], branch.decoder.shape[1] + 1), np.float32)
        for start in range(0, len(states), BLOCK):
            block = vectors[start : start + BLOCK]
            sizes = np.diff(block.indptr)
            arrays = block.indices, block.indptr[:-1], self._inputs(block.data, sizes.repeat(sizes))
            cells, starts, inputs = (torch.from_numpy(array).to(self.device) for array in arrays)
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
