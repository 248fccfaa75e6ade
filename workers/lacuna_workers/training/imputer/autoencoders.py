"""Training Ae²I on one fold: joint batches, early stopping, and restarts from the best weights."""

import math
from collections.abc import Callable, Iterator
from copy import deepcopy

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import csr_array
from torch import Tensor
from torch.nn.functional import pad

from lacuna.models.arrays import Floats
from lacuna.models.artifact import Artifact
from lacuna_workers.training.device import pick_device, to_device, to_host
from lacuna_workers.training.imputer.ae2i.network import Branch
from lacuna_workers.training.imputer.fused import FusedStep
from lacuna_workers.training.imputer.gaussian import fold_in
from lacuna_workers.training.imputer.lowrank import BLOCK, LowRank, counts, truncated_sum
from lacuna_workers.training.imputer.presets import NetworkConfig
from lacuna_workers.training.imputer.scores import blend_weights, rmse
from lacuna_workers.training.imputer.side import NO_EVIDENCE, Evidence, events_of, places
from lacuna_workers.training.imputer.steps import DenseStep
from lacuna_workers.training.imputer.vectors import Batch, Vectors

PROGRESS = 5e-4  # a smaller relative fall in the validation error does not put off an early stop
DIRECTIONS = 16  # of a user's unrated events, and of an item's text
DENSE_CELLS = 2**26  # the most in a batch on CUDA: 256 MB for each of its arrays
CACHED_PAIRS = 512  # whose factors fit in a core's cache


class DoubleAutoencoder:
    """Side 0 is the row branch, fed users' vectors; side 1 is the column branch, fed items'.

    A user's vector ends with their unrated events. An item's ends with its text and its sessions.
    """

    def __init__(
        self,
        training: csr_array,
        held: csr_array,
        config: NetworkConfig,
        seed: list[int],
        evidence: Evidence = NO_EVIDENCE,
    ) -> None:
        self.config, self.seed, self.device = config, seed, pick_device()
        # The users, then the items, that have a cell in the other side's vectors.
        self.cores = [np.sort(np.argsort(-n, kind="stable")[: config.width]) for n in counts(training)]
        events = None if evidence.unrated is None else places(events_of(evidence.unrated).rows, DIRECTIONS)
        texts = None if evidence.texts is None else evidence.texts[:, :DIRECTIONS]
        self.evidence = [[x for x in own if x is not None] for own in ([events], [texts, evidence.sessions])]
        self.vectors = [self._vectors(side, self._ratings(side, training)) for side in (0, 1)]
        validation = held[self.cores[0]][:, self.cores[1]].tocoo()
        self.pairs, self.truth = to_device(np.stack(validation.coords)), validation.data
        generator = _generator(np.random.default_rng(seed), torch.device("cpu"))
        self.branches = torch.nn.ModuleList(
            Branch(x.width, config.hidden, config.activation, generator) for x in self.vectors
        ).to(self.device)

    @property
    def steps(self) -> int:
        """Per epoch. Dense batches take more, or their memory would follow users × width."""
        cells = max(x.count * x.width for x in self.vectors) if self.device.type == "cuda" else 0
        return max(self.config.batches, math.ceil(cells / DENSE_CELLS))

    def run_stage(
        self, number: int, best: Artifact | None, report: Callable[[int, float, float], None]
    ) -> Artifact:
        """Train from `best` until the validation error stalls. Returns the best weights of all."""
        config, rng = self.config, np.random.default_rng([*self.seed, number])
        if best is not None:
            self.load(best)
        live = [branch for branch in deepcopy(self.branches) if isinstance(branch, Branch)]
        step = (FusedStep if self.device.type == "cpu" else DenseStep)(live, config.stages[number])
        least = mark = best.manifest["error"] if best else np.inf
        stalled, kept = 0, dict[str, Tensor]()
        for epoch in range(config.epochs):
            loss = float(sum(step(batches) for batches in self.batches(rng))) / self.steps
            # The average forgets the first epochs' weights faster, as they are far from the end.
            share = max(1 - config.averaging, 1 / (1 + epoch / 3) if number == 0 else 0)
            latest = (p for branch in live for p in branch.parameters())
            for average, weights in zip(self.branches.parameters(), latest, strict=True):
                average.detach().lerp_(weights.detach(), share)
            error = self._validation_error()
            report(epoch, loss, error)
            if error < least or not (best or kept):
                least, kept = error, deepcopy(self.branches.state_dict())
            stalled, mark = (0, error) if error < (1 - PROGRESS) * mark else (stalled + 1, mark)
            if stalled == config.patience:
                break
        if best and not kept:
            return best
        return Artifact({"error": least}, {name: to_host(weights) for name, weights in kept.items()})

    def load(self, weights: Artifact) -> None:
        self.branches.load_state_dict({name: to_device(w) for name, w in weights.arrays.items()})

    def batches(self, rng: np.random.Generator) -> Iterator[list[Batch]]:
        """An epoch: every row and every column once, a random list of each per step."""
        steps, generator = self.steps, _generator(rng, self.device)
        for lists in zip(
            *(np.array_split(rng.permutation(x.count), steps) for x in self.vectors), strict=True
        ):
            yield [
                self.vectors[side].batch(lists[side], self.cores[side], steps, generator) for side in (0, 1)
            ]

    def fill(self, side: int, values: csr_array, rank: int) -> LowRank:
        """One branch's output, users × items, when it is fed `values`."""
        ratings, core = self._ratings(side, values), self.cores[1 - side]
        vectors, weights = self._vectors(side, ratings), to_host(self._output_layer(side)[: len(core)])
        states: Floats = np.empty((vectors.count, weights.shape[1]), np.float32)
        for block in np.split(np.arange(vectors.count), range(BLOCK, vectors.count, BLOCK)):
            states[block] = to_host(self._states(side, vectors, block))
        filled = truncated_sum([LowRank(states, weights)], rank, ratings)
        if len(core) < values.shape[1 - side]:
            right = fold_in(values if side else values.T.tocsr(), filled.left, filled.right)
            right[core] = filled.right
            filled = LowRank(filled.left, right)
        return filled.transposed() if side else filled

    def _ratings(self, side: int, values: csr_array) -> csr_array:
        return values[self.cores[0]].T.tocsr() if side else values[:, self.cores[1]]

    def _vectors(self, side: int, ratings: csr_array) -> Vectors:
        return Vectors(ratings, self.evidence[side], self.config)

    def _branch(self, side: int) -> Branch:
        branch = self.branches[side]
        assert isinstance(branch, Branch)
        return branch

    @torch.no_grad()
    def _states(self, side: int, vectors: Vectors, chosen: NDArray[np.intp]) -> Tensor:
        """The last hidden layer and a 1. The output is their product with `_output_layer`."""
        branch, (inputs, _) = self._branch(side), vectors.take(chosen)
        return pad(branch.state(inputs @ branch.encoder.detach()), (0, 1), value=1)

    def _output_layer(self, side: int) -> Tensor:
        return torch.column_stack([self._branch(side).decoder, self._branch(side).output_bias]).detach()

    def _validation_error(self) -> float:
        """The RMSE of the two branches' best blend, on ratings that are in neither's input."""
        if not len(self.truth):
            return 0.0
        predictions = np.stack([to_host(self._predictions(side)) for side in (0, 1)])
        return rmse(blend_weights(predictions, self.truth) @ predictions, self.truth)

    def _predictions(self, side: int) -> Tensor:
        states, weights = self._states(side, self.vectors[side], self.cores[side]), self._output_layer(side)
        blocks = self.pairs.split(CACHED_PAIRS if self.device.type == "cpu" else BLOCK, dim=1)
        pairs = ((states.index_select(0, at[side]), weights.index_select(0, at[1 - side])) for at in blocks)
        return torch.cat([(left * right).sum(1) for left, right in pairs])


def _generator(rng: np.random.Generator, device: torch.device) -> torch.Generator:
    return torch.Generator(device).manual_seed(int(rng.integers(2**63)))
