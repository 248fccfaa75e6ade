"""The shape of a log in time: whether its dates mean anything, where it ends, and its visits and baskets."""

import numpy as np
from numpy.typing import NDArray

from lacuna.models.arrays import Mask
from lacuna.models.events import GUEST, NO_ORDER, EventLog
from lacuna.models.recommender.eras import LAPSE_DAYS
from lacuna.models.recommender.latest import DAY, HOUR
from lacuna.models.recommender.views import VISIT_GAP

Groups = NDArray[np.intp]  # beside a log's events: rising numbers, equal within a group

LEAST_SPAN = HOUR  # of the middle nine tenths of the dates. Less is one upload, dated by its arrival
END_EVENTS, END_SHARES = 60_000, (0.05, 0.15)
LEAST_RETURNS, MOST_PARTINGS = 200, 24_000  # with fewer returns in the end, no list is for an absent user
MOST_LIKES = 10_000_000
LEAST_ORDERS = 0.05  # against visits, for baskets to be orders alone


def is_dated(log: EventLog) -> bool:
    times = log.timestamps[~np.isnan(log.timestamps)]
    return 2 * len(times) > log.size and bool(np.ptp(np.quantile(times, [0.05, 0.95])) >= LEAST_SPAN)


def log_end(log: EventLog) -> Mask:
    """The events of a dated log from one moment near its end on."""
    share = np.clip(END_EVENTS / log.size, *END_SHARES)
    end: Mask = log.timestamps >= moment_after(log.timestamps, 1 - share)
    return end


def partings(log: EventLog, end: Mask) -> Mask:
    """The last likes of some users who had lapsed by the log's `end`, and who have liked something before.

    A lapsed user's list is made from sources that know what others did after they left. No event of the end
    is in that position.
    """
    chosen, liked = np.zeros(log.size, bool), np.flatnonzero((log.strengths > 0) & (log.users != GUEST))
    users, times = log.users[liked], log.timestamps[liked]
    firsts = _changes(users)
    returns = ~firsts[1:] & (np.diff(times) > VISIT_GAP)
    if np.count_nonzero(returns & end[liked[1:]]) >= LEAST_RETURNS:
        lapsed = times < log.timestamps[end].min() - LAPSE_DAYS * DAY
        lasts = liked[np.roll(firsts, -1) & ~firsts & lapsed]
        chosen[lasts[:: 1 + len(lasts) // MOST_PARTINGS]] = True
    return chosen


def cut_of(log: EventLog, hidden: Mask) -> float:
    """The time of the latest event that is not hidden. Partings lie before it, and the log's end after."""
    return float(np.nanmax(log.timestamps[~hidden], initial=0))


def moment_after(times: NDArray[np.float64], share: float) -> float:
    """The moment that the earliest `share` of the times precede. At the latest it is the last of them."""
    return float(min(np.nextafter(np.nanquantile(times, share), np.inf), np.nanmax(times)))


def latest_likes(log: EventLog) -> EventLog:
    """About MOST_LIKES at most, which bounds the time and memory of a source's fit."""
    kept = log.strengths > 0
    if np.count_nonzero(kept) > MOST_LIKES:
        times = np.nan_to_num(log.timestamps) if is_dated(log) else log.arrivals
        kept &= times >= np.partition(times[kept], -MOST_LIKES)[-MOST_LIKES]
    return log.take(kept)


def shoppers(log: EventLog) -> Groups:
    """Each user is one, and so is each order of a guest."""
    firsts: Mask = _changes(log.users) | ((log.users == GUEST) & _changes(log.orders))
    return np.cumsum(firsts) - 1


def visits(log: EventLog) -> Groups:
    """A shopper's events with no long pause between them. All their undated events are one visit."""
    pauses = np.diff(np.nan_to_num(log.timestamps), prepend=0) > VISIT_GAP
    return np.cumsum(_changes(shoppers(log)) | pauses) - 1


def baskets(log: EventLog) -> tuple[NDArray[np.intp], Groups]:
    """The positions of the events in baskets of two or more, basket by basket; and each one's basket.

    Baskets are orders where the log has enough of them, and visits where it does not.
    """
    ordered = np.flatnonzero(log.orders != NO_ORDER)
    ordered = ordered[np.argsort(log.orders[ordered], kind="stable")]
    orders = _plural(ordered, np.cumsum(_changes(log.orders[ordered])) - 1)
    trips = _plural(np.arange(log.size), visits(log))
    return orders if _changes(orders[1]).sum() > LEAST_ORDERS * _changes(trips[1]).sum() else trips


def bounds(groups: Groups) -> NDArray[np.intp]:
    """Where each group starts, and then where the last one ends."""
    return np.append(np.flatnonzero(_changes(groups)), len(groups))


def _plural(positions: NDArray[np.intp], groups: Groups) -> tuple[NDArray[np.intp], Groups]:
    kept = np.bincount(groups)[groups] > 1
    return positions[kept], np.cumsum(_changes(groups[kept])) - 1


def _changes(values: NDArray[np.integer]) -> Mask:
    changed = np.ones(len(values), bool)
    changed[1:] = values[1:] != values[:-1]
    return changed
