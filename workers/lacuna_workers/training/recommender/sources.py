"""The sources that read events. Each is a pure function of its data, so that each can be a job of its own."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from lacuna.models.arrays import Floats
from lacuna.models.artifact import Artifact
from lacuna.models.events import EventLog, by_pair
from lacuna.models.recommender.latest import DAY, seconds
from lacuna.models.recommender.signals import Table
from lacuna_workers.training.recommender import holdout
from lacuna_workers.training.recommender.neighbours import regress, scaled

WINDOW, STEP = 8, 0.6  # the events that predict the next, and the weight of each step back
FOLLOWS, PRECEDES, TOGETHER = 96, 48, 128  # neighbours kept for each item
FOLLOWS_RIDGE, TOGETHER_RIDGE = 1, 2
TARGET_DAMPING = 0.25  # the power of a target's count that its weights are divided by
LARGEST_BASKET = 64  # a larger one is read in parts, for its pairs grow with its square
OLDEST_WEIGHT, HALF_LIFE = 0.3, 0.15  # an event's weight falls to this, by halves over this share of the log
PRIOR_VISITS = 5


def fit_follows(log: EventLog, items: int) -> Artifact:
    """What follows an item, by regressing each event on those before it; and what precedes it."""
    log = holdout.latest_likes(log)
    if not log.size or not holdout.is_dated(log):
        return Artifact()
    shoppers, counts = holdout.shoppers(log), np.bincount(log.items, minlength=items).astype(np.float32)
    earlier = np.subtract.outer(np.arange(log.size), 1 + np.arange(WINDOW), dtype=np.int32)
    known = earlier >= holdout.bounds(shoppers)[shoppers, None]
    weights = np.sqrt(_recency(log))
    values = (weights * log.strengths[earlier.clip(0)].T).T * STEP ** np.arange(WINDOW, dtype=np.float32)
    starts = np.append(0, np.cumsum(known.sum(axis=1))).astype(np.int32)
    before = csr_array((values[known], log.items[earlier[known]], starts), (log.size, items))
    before.sum_duplicates()
    after = csr_array(
        (weights * log.strengths, log.items, np.arange(log.size + 1, dtype=np.int32)), before.shape
    )
    gains, ridges = (counts + 1) ** -TARGET_DAMPING, FOLLOWS_RIDGE * _ridges(counts)
    return pack_tables(
        follows=regress(before, after, ridges, gains, FOLLOWS),
        precedes=regress(after, before, ridges, gains, PRECEDES, head=0),
    )


def fit_together(log: EventLog, items: int) -> Artifact:
    """What shares a basket with an item: EASE whose rows are baskets."""
    log = holdout.latest_likes(log)
    positions, baskets = holdout.baskets(log)
    if not len(positions):
        return Artifact()
    places = np.arange(len(baskets)) - holdout.bounds(baskets)[baskets]
    starts = np.append(np.flatnonzero(places % LARGEST_BASKET == 0), len(places)).astype(np.int32)
    rows = csr_array((log.strengths[positions], log.items[positions], starts), (len(starts) - 1, items))
    rows.sum_duplicates()
    rows.data = rows.data.clip(max=1)
    counts = np.bincount(rows.indices, minlength=items).astype(np.float32)
    sizes = np.diff(rows.indptr)
    rows = scaled(rows, np.sqrt(_recency(log)[positions[starts[:-1]]]) * (sizes / sizes.mean()) ** -0.25)
    gains = (counts + 1) ** -TARGET_DAMPING
    return pack_tables(together=regress(rows, None, TOGETHER_RIDGE * _ridges(counts), gains, TOGETHER))


def fit_repeats(log: EventLog, items: int) -> Artifact:
    """Each item's HABITS: its share of the likes, how often a taker is back for it in a later visit and
    within the same one, and the usual days between those visits."""
    log = holdout.latest_likes(log)
    order = by_pair(holdout.shoppers(log).astype(np.int32), log.items)
    shoppers, visits = holdout.shoppers(log)[order], holdout.visits(log)[order]
    numbers, days = log.items[order], np.nan_to_num(np.diff(log.timestamps[order]) / DAY)
    again = (np.diff(shoppers) == 0) & (np.diff(numbers) == 0)
    returns = again & (np.diff(visits) != 0)
    counts = np.bincount(numbers, minlength=items)

    def mean(values: NDArray[np.generic], among: NDArray[np.integer]) -> NDArray[np.float64]:
        overall = values.sum() / max(among.sum(), 1)
        shrunk: NDArray[np.float64] = np.bincount(numbers[1:], values, items) + PRIOR_VISITS * overall
        return shrunk / (among + PRIOR_VISITS)

    interval = np.expm1(mean(np.log1p(days * returns), np.bincount(numbers[1:][returns], minlength=items)))
    habits = [counts / max(log.size, 1), mean(returns, counts), mean(again & ~returns, counts), interval]
    return Artifact(arrays={"habits": np.stack(habits, axis=1).astype(np.float32)})


def fit_eras(log: EventLog, items: int) -> Artifact:
    """When each item was liked."""
    log = holdout.latest_likes(log)
    if not log.size or not holdout.is_dated(log):
        return Artifact()
    keys = log.items.astype(np.int64) << 32 | seconds(log.timestamps)
    keys = np.sort(keys[~np.isnan(log.timestamps)])
    starts = keys.searchsorted(np.arange(items + 1) << 32).astype(np.int32)
    return Artifact(arrays={"eras/starts": starts, "eras/times": keys.astype(np.uint32)})


SOURCES: dict[str, Callable[[EventLog, int], Artifact]] = {
    "follows": fit_follows,
    "together": fit_together,
    "repeats": fit_repeats,
    "eras": fit_eras,
}
"""A version keeps each as its part `source_<name>`, beside those of `likeness`."""


def _ridges(counts: Floats) -> Floats:
    """Between one ridge for all and one in proportion to each item's count."""
    ridges: Floats = 4 * np.sqrt((counts + 1) * np.float32(counts.sum() / np.count_nonzero(counts)))
    return ridges


def _recency(log: EventLog) -> Floats:
    """Each event's weight, by the share of the log that came after it. So a stray date counts for little."""
    if not holdout.is_dated(log):
        return np.ones(log.size, np.float32)
    times = np.nan_to_num(log.timestamps)
    marks = np.quantile(times, np.linspace(0, 1, 201), method="lower")
    later = 1 - np.searchsorted(marks, times) / 200
    return (OLDEST_WEIGHT + 2 * (1 - OLDEST_WEIGHT) * 0.5 ** (later / HALF_LIFE)).astype(np.float32)


def pack_tables(**tables: Table) -> Artifact:
    return Artifact(
        arrays={f"{name}/{k}": a for name, table in tables.items() for k, a in table._asdict().items()}
    )
