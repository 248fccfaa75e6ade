"""Estimating one column from the others, by a blend that its own known cells choose.

Three kinds of member each predict a row without having learned from it: bagged Gaussian mixtures,
extra trees, and the mixtures corrected by their errors on the nearest rows.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.neighbors import NearestNeighbors

from lacuna_workers.training.imputer.scores import blend_weights
from lacuna_workers.training.imputer.splits import fold_numbers
from lacuna_workers.training.tables.mixture import Matrix, Mixture

Rows = NDArray[np.int64]

FOLDS = 5
MIXTURE_ROWS, LEARNING_ROWS = 5_000, 10_000  # the most that a mixture, and the other members, learn from
MIXTURE_WORK = 1e10  # multiplications, roughly, for fitting all the mixtures
FEWEST_MIXTURE_ROWS = 250  # whatever they cost
PREDICTORS = 32
NEIGHBOURS = 16
RADII = 0.7, 1.0, 1.4  # in median distances to the nearest row
FEWEST_KNOWN = 10
APART = 0.5  # standard deviations between two groups of rows


class Estimates(NamedTuple):
    known: Rows
    held_out: Matrix  # for each of those, by members that have not learned from it
    blanks: Rows
    made: Matrix


class Estimator:
    """`blocks` are the table's columns as standardised numbers, each (rows, width), NaN where blank."""

    def __init__(self, blocks: Sequence[Matrix], seed: int, report: Callable[[float], None]) -> None:
        self.features = np.hstack(blocks)
        self.owners = np.repeat(np.arange(len(blocks)), [block.shape[1] for block in blocks])
        self.rng = np.random.default_rng(seed)
        zeroed = np.nan_to_num(self.features)
        sizes = np.sqrt(np.square(zeroed).sum(0)) + 1e-9
        self.correlations = np.abs(zeroed.T @ zeroed) / np.outer(sizes, sizes)
        self.bags = self._fit_mixtures(report) if len(zeroed) >= FEWEST_KNOWN else []

    def estimate(self, column: int, targets: Matrix, blanks: Rows) -> Estimates:
        """`targets` at the rows `blanks`. Its first columns are the column's own block."""
        known = self.rng.permutation(np.flatnonzero(~np.isnan(targets[:, 0])))[:LEARNING_ROWS]
        own, others = np.flatnonzero(self.owners == column), np.flatnonzero(self.owners != column)
        if len(known) < FEWEST_KNOWN or not len(others):
            others_mean = -targets[known] / max(len(known) - 1, 1)  # targets are centred
            return Estimates(known, others_mean, blanks, np.zeros_like(targets[blanks]))
        relevance = self.correlations[own].max(0)[others]
        predictors = others[np.argsort(-relevance, kind="stable")[:PREDICTORS]]
        filled = self._fill_without(own, predictors, np.concatenate([known, blanks]))

        truth = targets[known]
        expected = np.pad(filled[:, : len(own)], [(0, 0), (0, targets.shape[1] - len(own))])
        corrections = _corrections(filled, truth - expected[: len(known)])
        members = np.stack([expected, self._trees(filled, truth), *(expected + c for c in corrections)])
        checked, made = members[:, : len(known)], members[:, len(known) :]
        held_out = np.empty_like(truth)
        for fold in np.arange(len(known)) % FOLDS == np.arange(FOLDS)[:, None]:  # held out of the weights too
            held_out[fold] = _blend(checked[:, ~fold], truth[~fold], checked[:, fold])
        return Estimates(known, held_out, blanks, _blend(checked, truth, made))

    def sets_apart(self, column: int, known: NDArray[np.bool_]) -> bool:
        """Whether the other columns tell these rows from the rest, by high, low or extreme values."""
        others = np.nan_to_num(self.features[:, self.owners != column])
        others = np.hstack([others, np.abs(others)])
        gaps = np.abs(others[known].mean(0) - others[~known].mean(0)) / (others.std(0) + 1e-9)
        noise = np.sqrt(1 / known.sum() + 1 / (~known).sum())
        return bool((gaps > max(APART, 4 * noise)).any())

    def _fit_mixtures(self, report: Callable[[float], None]) -> list[tuple[Mixture, NDArray[np.bool_]]]:
        """Mixtures, each with the rows that it has not seen. Every row is unseen by equally many."""
        size, components, rounds = size_mixtures(self.features)
        bags: list[tuple[Mixture, NDArray[np.bool_]]] = []
        for _ in range(rounds):
            folds = fold_numbers(len(self.features), FOLDS, int(self.rng.integers(2**32)))
            for fold in range(FOLDS):
                report(len(bags) / (rounds * FOLDS))
                seen = self.rng.permutation(np.flatnonzero(folds != fold))[:size]
                bags.append((Mixture.fit(self.features[seen], components, self.rng), folds == fold))
        return bags

    def _fill_without(self, own: Rows, predictors: Rows, rows: Rows) -> Matrix:
        """The rows' own and predicting columns, filled as if their own were blank.

        Otherwise a known row's other blanks would carry its answer, and a blank row's would not.
        """
        columns = np.concatenate([own, predictors])
        cells = self.features[np.ix_(rows, columns)]
        cells[:, : len(own)] = np.nan
        total: Matrix = np.zeros_like(cells)
        for mixture, unseen in self.bags:
            total[unseen[rows]] += mixture.marginal(columns).fill(cells[unseen[rows]])
        total /= len(self.bags) / FOLDS
        return total

    def _trees(self, filled: Matrix, truth: Matrix) -> Matrix:
        """Out-of-bag predictions for the first rows, which are known, and plain ones for the rest."""
        forest = ExtraTreesRegressor(
            100,
            min_samples_leaf=3,
            max_features=0.4,
            bootstrap=True,
            oob_score=True,
            random_state=int(self.rng.integers(2**32)),
        )
        forest.fit(filled[: len(truth)], truth if truth.shape[1] > 1 else truth[:, 0])
        predictions = np.concatenate([forest.oob_prediction_, forest.predict(filled[len(truth) :])])
        return predictions.reshape(len(filled), -1)


def size_mixtures(features: Matrix) -> tuple[int, int, int]:
    """A mixture's rows and components, and the rounds of folds, that `MIXTURE_WORK` pays for."""
    rows, width = features.shape
    size = min(rows * (FOLDS - 1) // FOLDS, MIXTURE_ROWS)
    blanks = np.isnan(features).sum(1)
    affordable = MIXTURE_WORK / (20 * FOLDS * size * (width**2 + np.mean(blanks**3)) / 6)
    components = int(np.clip(min(size / (8 * width), affordable), 1, 30))
    rounds = int(np.clip(affordable / components, 1, 6 if components > 1 else 1))
    return min(size, max(int(size * affordable), FEWEST_MIXTURE_ROWS)), components, rounds


def _blend(checked: Matrix, truth: Matrix, predictions: Matrix) -> Matrix:
    """The members' `predictions`, weighted by how their `checked` ones fit the truth."""
    flat = checked.astype(np.float32).reshape(len(checked), -1)
    return np.tensordot(blend_weights(flat, truth.astype(np.float32).ravel()), predictions, 1)


def _corrections(filled: Matrix, errors: Matrix) -> list[Matrix]:
    """For each radius, every row's kernel mean of the errors on other known rows (the first ones)."""
    index = NearestNeighbors(
        n_neighbors=min(NEIGHBOURS, len(errors) - 1), metric="manhattan", algorithm="brute"
    )
    index.fit(filled[: len(errors)])
    found = zip(index.kneighbors(), index.kneighbors(filled[len(errors) :]), strict=True)
    distances, nearest = map(np.concatenate, found)
    distances /= np.median(distances[:, 0]) + 1e-9
    # A neighbour at the radius counts as much as the mixtures' own estimate, and a closer one far more.
    kernels = [np.exp(6 * (1 - distances / radius)) for radius in RADII]
    return [
        sum(kernel[:, [n]] * errors[nearest[:, n]] for n in range(kernel.shape[1]))
        / (kernel.sum(1)[:, None] + 1)
        for kernel in kernels
    ]
