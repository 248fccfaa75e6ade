"""The second stage's sources. Each is a pure function of its data, so that each can be a job of its own."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from lacuna.models.arrays import Floats, unit_rows
from lacuna.models.artifact import Artifact
from lacuna.models.blocks import in_blocks, largest
from lacuna.models.events import EventLog, by_pair
from lacuna.models.recommender.latest import DAY
from lacuna.models.recommender.placement import TextSpace
from lacuna.models.recommender.signals import Table
from lacuna_workers.training.recommender import holdout
from lacuna_workers.training.recommender.neighbours import regress, scale_rows, strongest

WINDOW, STEP = 8, 0.6  # the events that predict the next, and the weight of each step back
FOLLOWS, PRECEDES, TOGETHER, SIMILAR = 96, 48, 128, 24  # neighbours kept for each item
FOLLOWS_RIDGE, TOGETHER_RIDGE = 1, 2
TARGET_DAMPING = 0.25  # the power of a target's count that its weights are divided by
LARGEST_BASKET = 64  # a larger one is read in parts, for its pairs grow with its square
OLDEST_WEIGHT, HALF_LIFE = 0.3, 0.15  # an event's weight falls to this, by halves over this share of the log
MOST_LIKES = 10_000_000  # the latest, in a table's fit
TOPICS, SAMPLE = 64, 50_000
EXHAUSTIVE, LARGEST_CELL = 20_000, 4_000  # more texts than the first are compared within cells
PRIOR_VISITS = 5


def fit_follows(log: EventLog, items: int) -> Artifact:
    """What follows an item, by regressing each event on those before it; and what precedes it."""
    log = _latest_likes(log)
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
    return _pack(
        follows=regress(before, after, ridges, gains, FOLLOWS),
        precedes=regress(after, before, ridges, gains, PRECEDES, head=0),
    )


def fit_together(log: EventLog, items: int) -> Artifact:
    """What shares a basket with an item: EASE whose rows are baskets."""
    log = _latest_likes(log)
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
    rows = scale_rows(rows, np.sqrt(_recency(log)[positions[starts[:-1]]]) * (sizes / sizes.mean()) ** -0.25)
    gains = (counts + 1) ** -TARGET_DAMPING
    return _pack(together=regress(rows, None, TOGETHER_RIDGE * _ridges(counts), gains, TOGETHER))


def fit_repeats(log: EventLog, items: int) -> Artifact:
    """Each item's HABITS: its share of the likes, how often a taker is back for it in a later visit and
    within the same one, and the usual days between those visits."""
    log = holdout.likes(log)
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


def fit_text(embeddings: NDArray[np.floating]) -> Artifact:
    """Each item's text as a short vector, and the items whose texts are most like it."""
    written = np.flatnonzero(embeddings.any(axis=1))
    if len(written) < 2:
        return Artifact()
    space = TextSpace.of(embeddings[written[:: 1 + len(written) // SAMPLE]], TOPICS)
    topics = np.concatenate(in_blocks(lambda block: space.topics(embeddings[block]), len(embeddings)))
    count = min(SIMILAR, len(written) - 1)
    targets, cosines = np.zeros((len(topics), count), np.int32), np.zeros((len(topics), count), np.float32)

    def search(cell: NDArray[np.intp]) -> None:
        vectors = unit_rows(embeddings[cell].astype(np.float32) - space.centre)

        def nearest(block: slice) -> None:
            similarity = vectors[block] @ vectors.T
            np.fill_diagonal(similarity[:, block], 0)
            best = largest(similarity, count)
            targets[cell[block]], cosines[cell[block]] = (
                cell[best],
                np.take_along_axis(similarity, best, axis=1),
            )

        in_blocks(nearest, len(cell), len(cell))

    for cell in [written] if len(written) <= EXHAUSTIVE else _cells(topics, written):
        search(cell)
    starts = count * np.arange(len(topics) + 1)
    similar = csr_array((cosines.ravel().clip(0) ** 4, targets.ravel(), starts), (len(topics), len(topics)))
    packed = _pack(similar=strongest(similar, count))
    packed.arrays["topics"] = topics.astype(np.float32)
    return packed


SOURCES: dict[str, Callable[[EventLog, int], Artifact]] = {
    "follows": fit_follows,
    "together": fit_together,
    "repeats": fit_repeats,
}
"""Those that read events. A version keeps each, and `fit_text`'s "text", as its part `source_<name>`."""


def _cells(topics: Floats, members: NDArray[np.intp]) -> list[NDArray[np.intp]]:
    """Halve along the widest direction until each part is small enough to search exhaustively."""
    if len(members) <= LARGEST_CELL:
        return [members]
    own = topics[members]
    order = np.argsort(own @ np.linalg.eigh(np.cov(own[:: 1 + len(own) // SAMPLE].T))[1][:, -1])
    return [cell for half in np.array_split(members[order], 2) for cell in _cells(topics, half)]


def _latest_likes(log: EventLog) -> EventLog:
    log = holdout.likes(log)
    if log.size <= MOST_LIKES:
        return log
    order = np.lexsort((log.arrivals, np.nan_to_num(log.timestamps)))
    return log.take(np.sort(order[-MOST_LIKES:]))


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


def _pack(**tables: Table) -> Artifact:
    return Artifact(
        arrays={f"{name}/{k}": a for name, table in tables.items() for k, a in table._asdict().items()}
    )
