"""One user's latest events, summed up by item: the views that weigh them, and the user's own habits."""

from enum import IntEnum
from math import log2, sqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lacuna.models.arrays import Floats, Numbers
from lacuna.models.kernels import helper, kernel, subroutine
from lacuna.models.kinds import Kind
from lacuna.models.recommender.als import DISLIKE
from lacuna.models.recommender.latest import DAY, HOUR
from lacuna.models.recommender.trends import Doubles

Slots = NDArray[np.int16]  # (items,): scratch, all zeros between uses

MOST_EVENTS, MOST_IN_BASKET = 1024, 256  # only the latest are read, which bounds a list's work
VISIT_GAP = HOUR / 2  # a longer pause ends a visit. Shorter ones count as none, so a burst of arrivals is one
_FAINT = 1e-6  # a weight below this becomes zero, before it grows slow to compute with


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


@subroutine
def _timeline(
    items: Numbers, strengths: Floats, timestamps: Doubles, now: float, catalogue: int
) -> tuple[Numbers, Numbers, Doubles, Doubles, float]:
    """The events that say something, latest first: their positions, visits and weights in the VISIT view.
    Then each visit's days before the last event, and that event's days before now.

    An undated event takes the time of the next, or is of just now.
    """
    events, visits = np.empty(len(items), np.int32), np.empty(len(items), np.int32)
    hourly, days = np.empty(len(items)), np.zeros(len(items) + 1)
    count, visit, later, idle, weight = 0, 0, now, 0.0, 1.0
    for event in range(len(items) - 1, -1, -1):
        if strengths[event] == 0 or not 0 <= items[event] < catalogue:
            continue
        time = later if np.isnan(timestamps[event]) else timestamps[event]
        pause, later = later - time, time
        if not count:
            idle = pause / DAY if pause > VISIT_GAP else 0.0
        elif pause > 0:
            weight *= np.exp2(-pause / HOUR) if weight > _FAINT else 0.0
            if pause > VISIT_GAP:
                days[visit + 1], visit = days[visit] + pause / DAY, visit + 1
        events[count], visits[count], hourly[count], count = event, visit, weight, count + 1
    return events[:count], visits[:count], hourly[:count], days[: visit + 1], idle


@helper
def _row_of(item: int, distinct: Numbers, count: int, slots: Slots) -> tuple[int, int]:
    """An item's row, which is a new one if it has none; and the number of rows."""
    if not slots[item]:
        distinct[count], slots[item], count = item, count + 1, count + 1
    return slots[item] - 1, count


@helper
def _add_like(own: Floats, kind: int, strength: float, visit: int, last_visit: int, step: int) -> None:
    """Add to one item's row. `last_visit` is that of the item's later like, or -1."""
    if kind == Kind.VIEW:
        own[Own.VIEWS] += 1
    elif kind == Kind.CART:
        own[Own.CARTS] += 1
    elif kind == Kind.PURCHASE:
        own[Own.PURCHASES] += 1
    else:
        own[Own.OTHERS] += strength
    if last_visit < 0:
        own[Own.NEARNESS] = 1 / (step + 1)
    if last_visit != visit:
        own[Own.VISITS] += 1
        own[Own.RECENT_VISITS] += 0.5**visit
        own[Own.LATE_VISITS] += 0.85**visit


@helper
def _put_rhythm(own: Floats, first_visit: int, last_visit: int, days: Doubles, idle: float) -> None:
    """How regularly one item was taken, from the visits of its first and last like."""
    visits = own[Own.VISITS]
    own[Own.VISIT_SHARE], own[Own.SHARE_SINCE_FIRST] = visits / (len(days) + 1), visits / (first_visit + 2)
    own[Own.BEFORE_LAST], own[Own.SINCE] = days[last_visit], idle + days[last_visit]
    if visits > 1:
        own[Own.INTERVAL] = (days[first_visit] - days[last_visit]) / (visits - 1)
        own[Own.DUE] = own[Own.SINCE] / own[Own.INTERVAL]


@helper
def _put_pace(user: Floats, visits: Numbers, days: Doubles, seasons: Doubles, idle: float) -> None:
    """How much and how lately the user has been active."""
    month = 0.0
    for at, visit in enumerate(visits):
        if not at or visit != visits[at - 1]:
            month = np.exp2(-(idle + days[visit]) / 30)
        user[User.LAST_VISIT] += visit == 0
        user[User.SEASON_EVENTS] += seasons[visit]
        user[User.MONTH_EVENTS] += month
    user[User.EVENTS], user[User.VISITS] = len(visits), len(days)
    user[User.TENURE], user[User.IDLE] = days[-1], idle
    if len(days) > 1:
        user[User.LAST_PAUSE], user[User.OVERDUE] = days[1], idle * (len(days) - 1) / days[-1]


@helper
def _normalise(views: Floats) -> None:
    for view in range(View.SHORT.value, VIEWS):
        square = 1e-12
        for at in range(len(views)):
            square += views[at, view] ** 2
        scale = np.float32(1 / sqrt(square))
        for at in range(len(views)):
            views[at, view] *= scale


@kernel("i4 u1 f4 f8 i4 float int &i2")
def summarise(
    items: Numbers,
    kinds: NDArray[np.uint8],
    strengths: Floats,
    timestamps: Doubles,
    basket: Numbers,
    now: float,
    muted: int,
    slots: Slots,
) -> tuple[Numbers, Floats, Floats, Floats, Floats]:
    """A `Summary`'s fields. Events of the item `muted` keep their places, and say nothing."""
    events, visits, hourly, days, idle = _timeline(items, strengths, timestamps, now, len(slots))
    most, count, seasons = len(events) + len(basket), 0, np.exp2(days / -45)
    distinct, sums, peaks = np.empty(most, np.int32), np.zeros(most, np.float32), np.zeros(most, np.float32)
    views, own = np.zeros((most, VIEWS), np.float32), np.zeros((most, OWN), np.float32)
    user, first_visits, last_visits = np.zeros(USER, np.float32), np.full(most, -1), np.full(most, -1)

    for step, item in enumerate(basket[::-1]):
        if 0 <= item < len(slots) and item != muted and not slots[item]:
            at, count = _row_of(item, distinct, count, slots)
            views[at, View.LAST], views[at, View.PREVIOUS], views[at, View.VISIT] = step == 0, step == 1, 1
            views[at, View.SHORT], views[at, View.LONG] = 0.6**step, 0.9**step

    step, short, long, intent = 0, 1.0, 1.0, 1.0
    for place, event in enumerate(events):
        item, kind, strength, visit = items[event], kinds[event], strengths[event], visits[place]
        purposeful = kind == Kind.CART or kind == Kind.PURCHASE
        if item != muted:
            at, count = _row_of(item, distinct, count, slots)
            sums[at], peaks[at] = sums[at] + strength, max(peaks[at], abs(strength))
            if strength < 0:
                own[at, Own.DISLIKES] -= strength
                continue
            if not len(basket):
                views[at, View.LAST] += strength * (step == 0)
                views[at, View.PREVIOUS] += strength * (step == 1)
                views[at, View.SHORT] += strength * short
                views[at, View.LONG] += strength * long
                views[at, View.VISIT] += strength * hourly[place]
            views[at, View.SEASON] += strength * seasons[visit]
            views[at, View.INTENT] += strength * intent * purposeful
            _add_like(own[at], kind, strength, visit, first_visits[at], step)
            first_visits[at], last_visits[at] = visit, visit if last_visits[at] < 0 else last_visits[at]
        if strength > 0:
            step, short, long = step + 1, short * 0.6 * (short > _FAINT), long * 0.9 * (long > _FAINT)
            intent *= 0.85 * (intent > _FAINT) if purposeful else 1.0

    for at in range(count):
        slots[distinct[at]] = 0
        if abs(sums[at]) != peaks[at]:  # repeats count by their logarithm, as in a pair
            sums[at] = np.sign(sums[at]) * peaks[at] * log2(1 + abs(sums[at]) / peaks[at])
        views[at, View.ALL] = max(sums[at], DISLIKE * sums[at])
        if last_visits[at] >= 0:
            user[User.ITEMS] += 1
            _put_rhythm(own[at], first_visits[at], last_visits[at], days, idle)
    _normalise(views[:count])
    user[User.BASKET] = len(basket)
    if step:
        user[User.REPEATS], user[User.LAST_STRENGTH] = 1 - user[User.ITEMS] / step, strengths[events[0]]
        _put_pace(user, visits, days, seasons, idle)
    return distinct[:count], views[:count], own[:count], sums[:count], user


@subroutine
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


@kernel("i4 f4² f4 int")
def foremost(
    items: Numbers, views: Floats, strengths: Floats, count: int
) -> tuple[Numbers, Floats, Floats, Floats]:
    """The `count` heaviest items, in order; and their views, weights of unit length, and strengths."""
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
    return items[rows], views[rows], kept, strengths[rows]


@kernel("i4 f4² int")
def likeliest_again(items: Numbers, own: Floats, count: int) -> Numbers:
    """The items that were taken most often and most lately."""
    weights = np.empty(len(own), np.float32)
    for at, row in enumerate(own):
        weights[at] = row[Own.LATE_VISITS] + row[Own.VISIT_SHARE] + row[Own.NEARNESS]
    likeliest: Numbers = items[_heaviest(weights, count)]
    return likeliest
