"""One user's latest events, summed up by item: the views that weigh them, and the user's own habits."""

from enum import IntEnum
from math import log2, sqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lacuna.models.arrays import Floats, Numbers
from lacuna.models.kinds import Kind
from lacuna.models.recommender.kernels import kernel
from lacuna.models.recommender.trends import DAY, HOUR

Slots = NDArray[np.int16]  # (items,): scratch, all zeros between uses

MOST_EVENTS, MOST_IN_BASKET = 1024, 256  # only the latest are read, which bounds a list's work
VISIT_GAP = HOUR / 2  # a longer pause ends a visit. Shorter ones count as none, so a burst of arrivals is one
DISLIKE = 0.25  # of its strength, as in the first stage


class View(IntEnum):
    """Ways to weigh a history. With a basket, those up to VISIT weigh it alone, and the rest the user."""

    LAST = 0
    PREVIOUS = 1
    SHORT = 2  # 0.6 a step back
    LONG = 3  # 0.9 a step back
    VISIT = 4  # halved for each hour before the last event
    SEASON = 5  # halved for each 45 days
    ALL = 6
    INTENT = 7  # carts and purchases, 0.85 a step back


class Own(IntEnum):
    """What the user has done with one item. Times are in days."""

    VIEWS = 0
    CARTS = 1
    PURCHASES = 2
    OTHERS = 3
    DISLIKES = 4
    VISITS = 5
    VISIT_SHARE = 6  # of all the user's visits
    SHARE_SINCE_FIRST = 7  # of their visits since they first took it
    RECENT_VISITS = 8  # 0.5 a visit back
    LATE_VISITS = 9  # 0.85 a visit back
    NEARNESS = 10  # 1 / events since it was last taken
    INTERVAL = 11  # between its visits
    BEFORE_LAST = 12  # from its last event to the user's
    SINCE = 13  # from its last event to now
    DUE = 14  # SINCE over INTERVAL


class User(IntEnum):
    """What holds for all of a user's candidates. Times are in days."""

    EVENTS = 0
    ITEMS = 1
    VISITS = 2
    REPEATS = 3  # the share of events that are of an item met before
    LAST_VISIT = 4  # its events
    LAST_STRENGTH = 5
    LAST_PAUSE = 6
    TENURE = 7
    SEASON_EVENTS = 8
    BASKET = 9
    IDLE = 10
    OVERDUE = 11  # IDLE over the mean pause
    MONTH_EVENTS = 12  # halved for each 30 days before now


VIEWS, OWN, USER = len(View), len(Own), len(User)


class Summary(NamedTuple):
    items: Numbers  # (n,): distinct, the basket's first and then the latest first
    views: Floats  # (n, VIEWS): from SHORT on, each column has unit length
    own: Floats  # (n, OWN)
    strengths: Floats  # (n,)
    user: Floats  # (USER,)


@kernel("i4 u1 f4 f8 i4 float int &i2")
def summarise(
    items: Numbers,
    kinds: NDArray[np.uint8],
    strengths: Floats,
    timestamps: NDArray[np.float64],
    basket: Numbers,
    now: float,
    muted: int,
    slots: Slots,
) -> tuple[Numbers, Floats, Floats, Floats, Floats]:
    """A `Summary`'s fields. Events of the item `muted` keep their places, and say nothing.

    An undated event takes the time of the next, or is of just now.
    """
    most = len(items) + len(basket)
    distinct, sums, peaks = np.empty(most, np.int32), np.zeros(most, np.float32), np.zeros(most, np.float32)
    views, own = np.zeros((most, VIEWS), np.float32), np.zeros((most, OWN), np.float32)
    user, met_in, first_at = np.zeros(USER, np.float32), np.full(most, -1), np.zeros(most)
    count = 0

    for step, item in enumerate(basket[::-1]):
        if 0 <= item < len(slots) and item != muted and not slots[item]:
            distinct[count], slots[item], row = item, count + 1, views[count]
            row[View.LAST], row[View.PREVIOUS], row[View.VISIT] = step == 0, step == 1, 1
            row[View.SHORT], row[View.LONG] = 0.6**step, 0.9**step
            count += 1
    user[User.BASKET] = len(basket)

    step = visit = visit_steps = 0
    later, idle, back = now, 0.0, 0.0  # the time of the next event; days since the last; days before it
    short = long = intent = recent = late = hourly = season = month = 1.0
    for event in range(len(items) - 1, -1, -1):
        item, kind, strength = items[event], kinds[event], strengths[event]
        if strength == 0 or not 0 <= item < len(slots):
            continue
        time = later if np.isnan(timestamps[event]) else timestamps[event]
        pause, later = later - time, time
        if not user[User.EVENTS]:
            idle = pause / DAY if pause > VISIT_GAP else 0.0
            user[User.LAST_STRENGTH], month = strength, np.exp2(-idle / 30)
        elif pause > 0:
            hourly *= np.exp2(-pause / HOUR) if hourly > 1e-6 else 0.0
            if pause > VISIT_GAP:
                back, visit, recent, late = back + pause / DAY, visit + 1, recent * 0.5, late * 0.85
                season, month = np.exp2(-back / 45), np.exp2(-(idle + back) / 30)
                user[User.LAST_PAUSE] = back if visit == 1 else user[User.LAST_PAUSE]
        user[User.EVENTS] += 1
        user[User.SEASON_EVENTS] += season
        user[User.MONTH_EVENTS] += month
        visit_steps += visit == 0
        purposeful = kind == Kind.CART or kind == Kind.PURCHASE
        if item != muted:
            if not slots[item]:
                distinct[count], slots[item] = item, count + 1
                count += 1
            at = slots[item] - 1
            sums[at] += strength
            peaks[at] = max(peaks[at], abs(strength))
            if strength < 0:
                own[at, Own.DISLIKES] -= strength
                continue
            if not len(basket):
                views[at, View.LAST] += strength * (step == 0)
                views[at, View.PREVIOUS] += strength * (step == 1)
                views[at, View.SHORT] += strength * short
                views[at, View.LONG] += strength * long
                views[at, View.VISIT] += strength * hourly
            views[at, View.SEASON] += strength * season
            views[at, View.INTENT] += strength * intent * purposeful
            own[at, Own.VIEWS] += kind == Kind.VIEW
            own[at, Own.CARTS] += kind == Kind.CART
            own[at, Own.PURCHASES] += kind == Kind.PURCHASE
            own[at, Own.OTHERS] += 0 if purposeful or kind == Kind.VIEW else strength
            if met_in[at] < 0:
                own[at, Own.NEARNESS], own[at, Own.BEFORE_LAST] = 1 / (step + 1), back
                own[at, Own.SINCE] = idle + back
            if met_in[at] != visit:
                met_in[at], first_at[at] = visit, back
                own[at, Own.VISITS] += 1
                own[at, Own.RECENT_VISITS] += recent
                own[at, Own.LATE_VISITS] += late
        if strength > 0:
            step, short, long = step + 1, short * 0.6 * (step < 32), long * 0.9 * (step < 128)
            intent *= 0.85 * (intent > 1e-6) if purposeful else 1.0

    visits, mean_pause = visit + 1, back / max(visit, 1)
    for at in range(count):
        slots[distinct[at]] = 0
        if peaks[at] and abs(sums[at]) != peaks[at]:  # repeats count by their logarithm, as in a pair
            sums[at] = np.sign(sums[at]) * peaks[at] * log2(1 + abs(sums[at]) / peaks[at])
        views[at, View.ALL] = max(sums[at], DISLIKE * sums[at])
        taken = own[at, Own.VISITS]
        if taken:
            user[User.ITEMS] += 1
            own[at, Own.VISIT_SHARE] = taken / (visits + 1)
            own[at, Own.SHARE_SINCE_FIRST] = taken / (met_in[at] + 2)
            if taken > 1:
                own[at, Own.INTERVAL] = (first_at[at] - own[at, Own.BEFORE_LAST]) / (taken - 1)
                own[at, Own.DUE] = own[at, Own.SINCE] / max(own[at, Own.INTERVAL], VISIT_GAP / DAY)
    for view in range(View.SHORT.value, VIEWS):
        square = 1e-12
        for at in range(count):
            square += views[at, view] ** 2
        scale = np.float32(1 / sqrt(square))
        for at in range(count):
            views[at, view] *= scale
    if step:
        user[User.VISITS], user[User.LAST_VISIT] = visits, visit_steps
        user[User.REPEATS], user[User.TENURE] = 1 - user[User.ITEMS] / step, back
        user[User.IDLE], user[User.OVERDUE] = idle, idle / mean_pause if visit else 0.0
    return distinct[:count], views[:count], own[:count], sums[:count], user


@kernel("f4 int")
def _heaviest(weights: Floats, count: int) -> Numbers:
    """The places of the `count` largest positive weights, largest first."""
    rows, found = np.empty(count + 1, np.int32), 0
    for at, weight in enumerate(weights):  # nearly in order already, so insertion is quick
        if weight > 0:
            place = found
            while place and weights[rows[place - 1]] < weight:
                rows[place] = rows[place - 1]
                place -= 1
            rows[place], found = at, min(found + 1, count)
    return rows[:found]


@kernel("f4² int")
def foremost(views: Floats, count: int) -> tuple[Numbers, Floats]:
    """The `count` rows that weigh most over all views, heaviest first; and their weights, of unit length."""
    weights = np.empty(len(views), np.float32)
    for at, row in enumerate(views):
        lasting = row[View.VISIT] + row[View.SEASON] + row[View.INTENT] + abs(row[View.ALL])
        weights[at] = row[View.SHORT] + row[View.LONG] + lasting / 2
    rows, square = _heaviest(weights, count), 1e-12
    kept = np.empty(len(rows), np.float32)
    for row in rows:
        square += weights[row] ** 2
    for place, row in enumerate(rows):
        kept[place] = weights[row] * (views[row, View.ALL] >= 0) / sqrt(square)  # a dislike proposes nothing
    return rows, kept


@kernel("f4² int")
def likeliest_again(own: Floats, count: int) -> Numbers:
    """The rows of the items that were taken most often and most lately."""
    weights = np.empty(len(own), np.float32)
    for at, row in enumerate(own):
        weights[at] = row[Own.LATE_VISITS] + row[Own.VISIT_SHARE] + row[Own.NEARNESS]
    return _heaviest(weights, count)
