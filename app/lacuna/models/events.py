"""Events, which are the truth, and the pairs of user and item that are derived from them."""

from typing import Any, NamedTuple

import numpy as np
from numba import njit, types
from numpy.typing import NDArray

from lacuna.models.arrays import Floats, Numbers
from lacuna.models.feedback import Pairs
from lacuna.models.kinds import Kind

GUEST = -1
NO_ORDER = -1
_KINDS = len(Kind)


class EventLog(NamedTuple):
    """Columns, grouped by rising user and oldest first. Undated events lead, and ties keep their arrival."""

    users: Numbers  # GUEST for an order with no user
    items: Numbers
    kinds: NDArray[np.uint8]  # of Kind
    strengths: Floats  # what the event says by itself; 0 if a later one cancels it
    ratings: Floats  # NaN but for a pair's latest rating
    timestamps: NDArray[np.float64]  # epoch seconds, or NaN
    orders: NDArray[np.int64]  # equal within an order, and in no two users' orders; else NO_ORDER
    arrivals: NDArray[np.int64]  # rises with the order of commits, and is the same in every process

    @classmethod
    def of(cls, users: Any, items: Any, **given: Any) -> "EventLog":
        """From columns in any order. What is not given is that of plain, undated likes."""
        count = len(items)
        usual = cls(users, items, Kind.LIKE, 1, np.nan, np.nan, NO_ORDER, np.arange(count))  # type: ignore[arg-type]
        columns = zip(usual._replace(**given), _DTYPES, strict=True)
        log = cls._make(np.broadcast_to(np.asarray(column, dtype), count) for column, dtype in columns)
        return log.take(in_order(log.users, log.timestamps, log.arrivals))

    @property
    def size(self) -> int:
        return len(self.items)

    def take(self, which: NDArray[np.integer] | NDArray[np.bool_] | slice) -> "EventLog":
        return EventLog._make(column[which] for column in self)


_DTYPES = ("i4", "i4", "u1", "f4", "f4", "f8", "i8", "i8")
NO_EVENTS = EventLog._make(np.empty(0, dtype) for dtype in _DTYPES)


def in_order(
    users: Numbers, timestamps: NDArray[np.float64], arrivals: NDArray[np.int64]
) -> NDArray[np.intp]:
    """The positions that put events in the order of a log."""
    return np.lexsort((arrivals, np.fmax(timestamps, -np.inf), users))


def by_pair(users: Numbers, items: Numbers) -> NDArray[np.intp]:
    """The positions that bring each pair's events together, and keep their order."""
    return pair_keys(users, items).argsort(kind="stable")


def pair_keys(users: Numbers, items: Numbers) -> NDArray[np.int64]:
    """One number for each pair, which sorts by user and then by item."""
    return users.astype(np.int64) << 32 | items


def pairs_of(log: EventLog) -> Pairs:
    """What each user thinks of each item that they have met. Guests and bare impressions make no pair.

    Kinds add up. Within a kind, repeats count by their logarithm, as a weight does: n equal events of
    strength s make s·log2(1 + n).
    """
    return Pairs(*_sum_pairs(by_pair(log.users, log.items), *log[:6]))


_COLUMNS = (types.intp, types.int32, types.int32, types.uint8, types.float32, types.float32, types.float64)


@njit(tuple(types.Array(dtype, 1, "A", readonly=True) for dtype in _COLUMNS), cache=True, nogil=True)
def _sum_pairs(
    order: NDArray[np.intp],
    users: Numbers,
    items: Numbers,
    kinds: NDArray[np.uint8],
    strengths: Floats,
    ratings: Floats,
    timestamps: NDArray[np.float64],
) -> tuple[Numbers, Numbers, Floats, Floats, NDArray[np.float64]]:
    size, count = len(order), 0
    pair_users, pair_items = np.empty(size, np.int32), np.empty(size, np.int32)
    totals = np.empty(size, np.float32)
    latest_ratings = np.empty(size, np.float32)
    latest_times = np.empty(size)
    sums, peaks = np.zeros(2 * _KINDS), np.zeros(2 * _KINDS)  # each kind's likes, then its dislikes
    met, rating, time = False, np.nan, np.nan
    for position, at in enumerate(order):
        if users[at] != GUEST and (
            kinds[at] != Kind.IMPRESSION or strengths[at] or not np.isnan(ratings[at])
        ):
            met, group = True, 2 * kinds[at] + (strengths[at] < 0)
            sums[group] += abs(strengths[at])
            peaks[group] = max(peaks[group], abs(strengths[at]))
            rating = rating if np.isnan(ratings[at]) else ratings[at]
            time = np.fmax(time, timestamps[at])
        following = order[min(position + 1, size - 1)]
        if met and (following == at or users[following] != users[at] or items[following] != items[at]):
            total = 0.0
            for group in range(2 * _KINDS):
                if peaks[group]:
                    total += (-1 if group % 2 else 1) * peaks[group] * np.log2(1 + sums[group] / peaks[group])
                    sums[group] = peaks[group] = 0
            pair_users[count], pair_items[count], totals[count] = users[at], items[at], total
            latest_ratings[count], latest_times[count] = rating, time
            met, rating, time, count = False, np.nan, np.nan, count + 1
    return (
        pair_users[:count],
        pair_items[:count],
        totals[:count],
        latest_ratings[:count],
        latest_times[:count],
    )
