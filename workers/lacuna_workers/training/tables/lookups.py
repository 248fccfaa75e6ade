"""What other cells settle without a model: a town's country, a date among equal ones, a field left out."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from lacuna_workers.training.tables.estimation import Rows

Codes = NDArray[np.int64]  # a number for each distinct value of a column, and -1 for none

CHANCE = 1e-3  # that a column's pattern is found where there is none
MOST_WRONG = 0.05
CHECKS = 20  # or a third of the known rows. A few duplicate rows would vouch for any key


class Lookup(NamedTuple):
    key: str
    sources: Rows  # for each row, a known row with its key; -1 if there is none, or if they disagree
    checked: Rows  # known rows that another gave the value of
    answers: Rows  # and those others


def codes(cells: pl.Series) -> Codes:
    return np.asarray((cells.rank("dense").cast(pl.Int64) - 1).fill_null(-1).to_numpy(), np.int64)


def lookups(name: str, table: Mapping[str, Codes]) -> Iterator[Lookup]:
    """The columns in which equal values go with equal values of this one, far beyond chance."""
    target = table[name]
    shares = np.bincount(target[target >= 0]) / np.count_nonzero(target >= 0)
    coincidence = float(shares @ shares)
    for other, key in table.items():
        known = np.flatnonzero((key >= 0) & (target >= 0))
        example = np.full(key.max() + 2, -1)  # the last is for rows with no key
        example[key[known]] = known
        checked = known[example[key[known]] != known]
        answers = example[key[checked]]
        wrong = target[checked] != target[answers]
        surprising = coincidence ** np.count_nonzero(~wrong) < CHANCE / len(table)
        enough = len(checked) >= min(CHECKS, len(known) / 3)
        if other != name and enough and surprising and wrong.mean() <= MOST_WRONG * (1 - coincidence):
            example[key[checked[wrong]]] = -1
            yield Lookup(other, example[key], checked, answers)


def between_equals(target: Codes) -> Rows:
    """For each row, a neighbour with the value of both its neighbours; -1 if none, or if unsorted."""
    known, sources = np.flatnonzero(target >= 0), np.full(len(target), -1)
    runs = 1 + np.count_nonzero(np.diff(target[known]))
    if 1 < runs == target.max() + 1:
        inner = np.arange(known[0] + 1, known[-1])
        after = np.searchsorted(known, inner)
        agree = target[known[after - 1]] == target[known[after]]
        sources[inner[agree]] = known[after[agree]]
    return sources


def never_given(name: str, table: Mapping[str, Codes]) -> Iterator[tuple[str, Rows]]:
    """Groups of rows in which this column is always blank, as a pool's depth is where there is no pool."""
    blank = table[name] < 0
    for other, key in table.items():
        if other != name and key.max() >= 0:
            sizes = np.bincount(key[key >= 0])
            given = np.bincount(key[(key >= 0) & ~blank], minlength=len(sizes))
            surprising = blank.mean() ** sizes < CHANCE / (len(table) * len(sizes))
            if len(rows := np.flatnonzero(np.isin(key, np.flatnonzero(surprising & (given == 0))))):
                yield other, rows
