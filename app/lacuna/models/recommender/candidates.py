"""Which items the ranker scores. Sources vote by reciprocal rank, and the most voted eligible items stand."""

import numpy as np

from lacuna.models.arrays import Floats, Mask, Numbers
from lacuna.models.kernels import kernel
from lacuna.models.prefetching import prefetch, prefetch_neighbours
from lacuna.models.recommender.latest import DAY, HOUR, LATEST, Seconds
from lacuna.models.recommender.views import Slots, View

PATIENCE = 10  # the vote for a source's k-th choice is 1 / (k + PATIENCE)
SHALLOWEST = 12  # choices of the history's lightest items
PEER_ITEMS = 6  # the history's items whose takers are asked
PEERS = "today", "this_month", "alongside", "afterwards"
_PEERS = len(PEERS)
LEAST_LOG_CHANCE = -6.5
_LEAST_VOTE = 1e-9  # so that an item that has been voted for never has a total of zero
_BINS = 512


@kernel("i4² u4² i4² u4² int float i4 f4²")
def peer_items(
    takers: Numbers,
    taker_times: Seconds,
    taken: Numbers,
    taken_times: Seconds,
    user: int,
    now: float,
    items: Numbers,
    views: Floats,
) -> tuple[Numbers, Floats]:
    """What else the latest takers of the history's items have taken: items (n,), and their PEERS (n, 4).

    The first two signals fade with an event's age, and the others with its distance from the shared item.
    """
    most = min(len(items), PEER_ITEMS) * LATEST * LATEST
    found, signals, count = np.empty(most, np.int32), np.empty((most, _PEERS), np.float32), 0
    one = np.float32(1)
    for item in items[:PEER_ITEMS]:
        for place in range(LATEST if item < len(takers) else 0):
            peer = takers[item, place]
            prefetch(taken, peer, peer + 1)
            prefetch(taken_times, peer, peer + 1)
    for row, item in enumerate(items[:PEER_ITEMS]):
        lasting = views[row, View.SEASON] + views[row, View.VISIT]
        passing = views[row, View.SHORT] + views[row, View.VISIT]
        for place in range(LATEST if item < len(takers) else 0):
            peer, shared_at = takers[item, place], np.int64(taker_times[item, place])
            if peer == user or not 0 <= peer < len(taken):
                continue
            after = one
            for k in range(LATEST):
                other, time = taken[peer, k], np.int64(taken_times[peer, k])
                if other < 0:
                    break
                if other == item:
                    after = np.float32(0)
                    continue
                age, apart = np.float32(max(now - time, 0) / DAY), np.float32(abs(time - shared_at) / HOUR)
                near = passing / (one + apart * np.float32(1 / 6))
                found[count] = other
                signals[count, 0] = lasting / (one + age * age * np.float32(1 / 9))
                signals[count, 1] = lasting / (one + age * age * np.float32(1 / 900))
                signals[count, 2], signals[count, 3] = near, near * after
                count += 1
    return found[:count], signals[:count]


@kernel("&f4 &i4 int i4 i4 i4 f4 float")
def vote_for_neighbours(
    votes: Floats,
    voted: Numbers,
    count: int,
    starts: Numbers,
    targets: Numbers,
    items: Numbers,
    weights: Floats,
    worth: float,
) -> int:
    """Add one table's votes. `voted[:count]` lists the items that have any, and the new count is returned."""
    prefetch_neighbours(targets, starts, items)
    for at, item in enumerate(items):
        weight = np.float32(worth * weights[at])
        if item < len(starts) - 1 and weight > _LEAST_VOTE:
            first, length = starts[item], starts[item + 1] - starts[item]
            for k in range(min(length, max(SHALLOWEST, int(length * weights[at] * 1.5)))):
                target = np.uint32(targets[first + k])
                voted[count] = target
                count += votes[target] == 0
                votes[target] += weight / np.float32(k + PATIENCE)
    return count


@kernel("&f4 &i4 int i4² float")
def vote_for_lists(votes: Floats, voted: Numbers, count: int, lists: Numbers, worth: float) -> int:
    """Each row is a list, best first."""
    for choices in lists:
        for k, item in enumerate(choices):
            if 0 <= item < len(votes):
                voted[count] = item
                count += votes[item] == 0
                votes[item] += worth / (k + PATIENCE)
    return count


@kernel("&f4 &i4 int i4 f4² float")
def vote_for_peers(
    votes: Floats, voted: Numbers, count: int, items: Numbers, signals: Floats, worth: float
) -> int:
    for at, item in enumerate(items):
        vote = np.float32(worth / PATIENCE) * (signals[at, 0] + signals[at, 1] + signals[at, 2])
        if item < len(votes) and vote > _LEAST_VOTE:
            voted[count] = item
            count += votes[item] == 0
            votes[item] += vote
    return count


@kernel("&f4 &i4 int i4 f4 float")
def vote_for_likeliest(
    votes: Floats, voted: Numbers, count: int, items: Numbers, log_chances: Floats, worth: float
) -> int:
    """A likely item's vote is the root of its chance."""
    for at, item in enumerate(items):
        if log_chances[at] > LEAST_LOG_CHANCE:
            voted[count] = item
            count += votes[item] == 0
            votes[item] += worth * np.exp(min(log_chances[at], 0) / 2)
    return count


@kernel("&f4 i4 ? i4 int")
def most_voted(votes: Floats, voted: Numbers, allowed: Mask, excluded: Numbers, most: int) -> Numbers:
    """At most `most` eligible items, the most voted first, by a counting sort. It clears the votes.

    `allowed` lies beside `voted`.
    """
    for item in excluded:
        if 0 <= item < len(votes):
            votes[item] = 0
    # A float's leading bits are a logarithm: here 16 bins to a doubling, from 2⁻²⁴ up.
    bits, bins, sizes = votes.view(np.int32), np.empty(len(voted), np.int32), np.zeros(_BINS, np.int32)
    for at, item in enumerate(voted):
        eligible = bits[item] > 0 and allowed[at]
        bins[at] = min(max((bits[item] >> 19) - 103 * 16, 1), _BINS - 1) * eligible
        sizes[bins[at]] += 1
        bits[item] = 0
    places, count = np.empty(_BINS, np.int32), 0
    for bin_ in range(_BINS - 1, 0, -1):
        places[bin_], count = count, count + sizes[bin_]
    places[0], chosen = most, np.empty(min(count, most), np.int32)
    for at, item in enumerate(voted):
        if places[bins[at]] < most:
            chosen[places[bins[at]]] = item
            places[bins[at]] += 1
    return chosen


@kernel("&i2 i4 bool")
def mark_rows(slots: Slots, candidates: Numbers, marked: bool) -> None:
    """Note each candidate's row, counted from 1, under its number; or clear the notes."""
    for at, item in enumerate(candidates):
        slots[item] = (at + 1) * marked
