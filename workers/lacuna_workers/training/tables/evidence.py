"""Whether a column's estimates may be written, and how good they are, by its held-out known cells."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lacuna_workers.training.tables.columns import Categorical, Numeric
from lacuna_workers.training.tables.estimation import FEWEST_KNOWN, Estimates, Rows
from lacuna_workers.training.tables.mixture import Matrix

COVERAGE = 0.8
SIGNIFICANT = 2.5  # standard errors by which estimates must beat the mean or mode
USUAL = 0.8  # a label with this share of the known cells is a harmless default
LIKELY = 0.5
CALIBRATION_CELLS = 20  # at the least


class Fills(NamedTuple):
    rows: Rows
    values: list[str]
    loss: float  # expected: the squared error of a number, or the chance that a label is wrong
    spread: dict[str, list[str]]  # low and high, or probability


class Verdict(NamedTuple):
    fills: Fills
    left: str | None = None  # why any other blanks are


def of_numbers(coding: Numeric, estimates: Estimates) -> Verdict:
    """In a column that is mostly known, a number near the mean does no harm."""
    truth, held_out = coding.numbers[estimates.known], coding.values(estimates.held_out)
    errors = truth - held_out
    rows, left = estimates.blanks, None
    if not (_mostly_known(coding) or _beats(errors**2, (truth - truth.mean()) ** 2)):
        rows, left = rows[:0], _unpredictable(len(truth))
    values = coding.values(estimates.made)[: len(rows)]
    tail = max((1 - COVERAGE) / 2 - 1 / len(errors), 0)  # a few errors understate their own range
    low, high = np.quantile(errors, [tail, 1 - tail])
    spread = {"low": coding.write(values + min(low, 0)), "high": coding.write(values + max(high, 0))}
    return Verdict(Fills(rows, coding.write(values), float(np.mean(errors**2)), spread), left)


def of_labels(coding: Categorical, estimates: Estimates) -> Verdict:
    """A label must be more likely right than wrong. Numbers that are codes are filled as numbers are."""
    truth = coding.numbers()[estimates.known]
    held_out, made = coding.chances(estimates.held_out), coding.chances(estimates.made)
    right = held_out.argmax(1) == truth
    chances = _calibrated(made.max(1), held_out.max(1), right)
    usual = np.mean(truth == 0) >= USUAL and 3 * np.sum(coding.numbers() == 0) >= 2 * len(coding.cells)
    checked, left = right, None
    if coding.coded and _mostly_known(coding):
        chosen = np.ones(len(made), bool)
    elif usual or _beats(1.0 - right, 1.0 * (truth != 0)):
        chosen, left = chances >= LIKELY, "no label is likely enough"
        alike = _calibrated(held_out.max(1), held_out.max(1), right) >= LIKELY
        checked = right[alike] if alike.any() else right
    else:
        chosen, left = np.zeros(len(made), bool), _unpredictable(len(truth))
    values = [coding.levels[level] for level in made.argmax(1)[chosen]]
    fills = Fills(estimates.blanks[chosen], values, 1 - float(checked.mean()), probability(chances[chosen]))
    return Verdict(fills, left)


def probability(chances: Matrix) -> dict[str, list[str]]:
    return {"probability": [f"{min(chance, 0.99):.2f}" for chance in chances]}


def _mostly_known(coding: Numeric | Categorical) -> bool:
    return coding.cells.count() >= max(2, len(coding.cells) / 2)


def _unpredictable(known: int) -> str:
    if known < FEWEST_KNOWN:
        return f"it has only {known} known cell(s)"
    return "the other columns do not predict it"


def _beats(losses: Matrix, baseline: Matrix) -> bool:
    gains = baseline - losses
    return len(gains) >= FEWEST_KNOWN and bool(gains.sum() > SIGNIFICANT * np.sqrt(np.sum(gains**2)))


def _calibrated(scores: Matrix, held_out: Matrix, right: NDArray[np.bool_]) -> Matrix:
    """For each score, the share that were right among the held-out cells that scored nearest to it."""
    order = np.argsort(held_out, kind="stable")
    hits = np.concatenate([[0], np.cumsum(right[order])])
    size = min(len(order), max(CALIBRATION_CELLS, len(order) // 10))
    first = np.clip(np.searchsorted(held_out[order], scores) - size // 2, 0, len(order) - size)
    nearby: Matrix = (hits[first + size] - hits[first] + 0.5) / (size + 1)
    return np.where(scores < held_out.min(), np.minimum(nearby, scores), nearby)
