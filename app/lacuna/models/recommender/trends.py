"""What the traffic is doing now: decayed counts of each item, and who took what last.

No training is involved, so an item trends, and has neighbours, from its first events. Training replays
the log through this same class.
"""

from copy import copy
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from lacuna.models.arrays import Floats, Numbers
from lacuna.models.artifact import Artifact
from lacuna.models.events import EventLog
from lacuna.models.recommender.kernels import helper, kernel

Doubles = NDArray[np.float64]
Seconds = NDArray[np.uint32]  # since 1970; 0 is undated

HOUR, DAY = 3_600, 86_400
HALF_LIVES = np.array([3 * HOUR, DAY, 4 * DAY, 16 * DAY, 64 * DAY, np.inf])
TRENDING = 1, 3  # the first and last of the half-lives whose shares make an item's trending score
SMOOTHING = 20  # each half-life's counts are joined by so many events, spread as the next slower one's are
LEADERS = 64  # the best items of each half-life, kept in order
LATEST = 16  # the users remembered for an item, and the items for a user
QUORUM, STRAY_LEAD, STRAY_RATIO = 3, 7 * DAY, 10
ANY_GUEST = 2**31 - 1  # in a quorum, all guests are one user
MOST_HALVINGS = 500  # of the shortest half-life between the origin and now, well inside a double's range
_LEAST_TOTAL = 1e-3  # so that items keep their order when removals have emptied a half-life
_NO_SCORES: Floats = np.zeros(0, np.float32)


class Latest(NamedTuple):
    """For each row, the distinct numbers that it met last, newest first. An empty place is -1."""

    numbers: Numbers  # (rows, LATEST)
    times: Seconds

    @classmethod
    def empty(cls, rows: int) -> "Latest":
        return cls(np.full((rows, LATEST), -1, np.int32), np.zeros((rows, LATEST), np.uint32))

    def with_rows(self, rows: int) -> "Latest":
        more = [(0, rows - len(self.numbers)), (0, 0)]
        return Latest(np.pad(self.numbers, more, constant_values=-1), np.pad(self.times, more))


class Trends:
    """Only likes count, each by its strength. A removal leaves a gap in `takers` and `taken`."""

    def __init__(self, packed: Artifact) -> None:
        """Updates write to the artifact's arrays."""
        arrays = packed.arrays
        self.now: float = packed.manifest["now"]  # 0 while no event is dated
        self.stale = False  # set once removals have taken away the present: then build afresh
        self._origin: float = packed.manifest["origin"]
        self.counts: Doubles = arrays["counts"]  # (items, half-lives), as they would stand at the origin
        self.totals: Doubles = arrays["totals"]  # (half-lives,)
        self.leaders: Numbers = arrays["leaders"]  # (half-lives, LEADERS); an empty place is -1
        self.takers, self.taken, self._front = (
            Latest(arrays[f"{name}/numbers"], arrays[f"{name}/times"])
            for name in ("takers", "taken", "front")
        )
        self._waiting: Doubles = arrays["waiting"]  # (3, n): items, times and strengths dated after now
        self.fading, self._scores = self._fading(), _NO_SCORES

    @classmethod
    def of(cls, log: EventLog, items: int) -> Self:
        arrays: dict[str, NDArray[Any]] = {
            "counts": np.zeros((items, len(HALF_LIVES))),
            "totals": np.zeros(len(HALF_LIVES)),
            "leaders": np.full((len(HALF_LIVES), LEADERS), -1, np.int32),
            "waiting": np.zeros((3, 0)),
        }
        arrays |= _named(takers=Latest.empty(items), taken=Latest.empty(0), front=Latest.empty(1))
        trends = cls(Artifact({"now": 0.0, "origin": 0.0}, arrays))
        trends.add(log)
        return trends

    def pack(self) -> Artifact:
        arrays: dict[str, NDArray[Any]] = {
            "counts": self.counts,
            "totals": self.totals,
            "leaders": self.leaders,
            "waiting": self._waiting,
        }
        latest = _named(takers=self.takers, taken=self.taken, front=self._front)
        return Artifact({"now": self.now, "origin": self._origin}, arrays | latest)

    def add(self, events: EventLog) -> None:
        """Count events of any users, and make room for new users and items."""
        users, items, times, strengths = _likes(events)
        if not len(items):
            return
        self.grow(int(items.max()) + 1)
        if (rows := int(users.max()) + 1) > len(self.taken.numbers):
            self.taken = self.taken.with_rows(_spare(rows))
        _remember(*self.takers, *self.taken, *self._front, users, items, times)
        self.advance(_present(self._front.times[0]))
        self._tally(items, times, strengths)

    def remove(self, events: EventLog) -> None:
        """Take back events as they were added. To change an event, remove it and then add the new one."""
        users, items, times, strengths = _likes(events)
        if not len(items):
            return
        _forget(*self.takers, *self.taken, users, items, times)
        if times.max() >= max(self._front.times[0, -1], 1):
            _find_front(*self._front, self.taken.times)
            self.stale |= _present(self._front.times[0]) < self.now - DAY
        self._tally(items, times, -strengths)
        if np.isin(self.leaders, items).any():
            _elect(self.leaders, self.counts)

    def advance(self, now: float) -> None:
        """Move the present forward. It never moves back."""
        if now <= self.now:
            return
        self.now = float(now)
        self.fading, self._scores = self._fading(), _NO_SCORES
        if now - self._origin > MOST_HALVINGS * HALF_LIVES[0]:
            self.counts *= self.fading
            self.totals *= self.fading
            self._origin, self.fading = self.now, np.ones(len(HALF_LIVES))
            _elect(self.leaders, self.counts)
        if self._waiting.size and (due := self._waiting[1] <= now).any():
            (items, times, strengths), self._waiting = self._waiting[:, due], self._waiting[:, ~due]
            self._count(
                items.astype(np.int32), times.astype(np.uint32), strengths.copy(), len(HALF_LIVES) - 1
            )
            _elect(self.leaders, self.counts)

    def grow(self, items: int) -> None:
        """Make room for so many items."""
        if items > len(self.counts):
            self.counts = np.pad(self.counts, [(0, _spare(items) - len(self.counts)), (0, 0)])
            self.takers = self.takers.with_rows(len(self.counts))

    def scores(self, items: int) -> Floats:
        """(items,): each item's part of the last few days' likes, smoothed. With no dates, all its likes.

        Callers share the answer until the counts change, and must not write to it.
        """
        scores = self._scores
        if len(scores) != items:
            scores, column = np.zeros(items, np.float32), sum(TRENDING) // 2 if self.now else -1
            _trending(scores, self.counts, self.totals, self.fading)
            scores *= max(self.totals[column] * self.fading[column], _LEAST_TOTAL)
            self._scores = scores
        return scores

    def likes(self, items: int) -> Floats:
        """(items,): the sum of each item's likes, of all time."""
        likes = np.zeros(items, np.float32)
        likes[: len(self.counts)] = self.counts[:items, -1]
        return likes

    def without(self, events: EventLog, now: float) -> "Trends":
        """To be read only: the counts as they were at `now`, before `events`. The takers are today's."""
        earlier, (_, items, times, strengths) = copy(self), _likes(events)
        earlier.counts, earlier.totals = self.counts.copy(), self.totals.copy()
        earlier.leaders = self.leaders.copy()
        earlier._tally(items, times, -strengths)
        _elect(earlier.leaders, earlier.counts)
        earlier.now = max(now, self.now - MOST_HALVINGS * HALF_LIVES[0]) if now else 0.0
        earlier.fading = earlier._fading() if now else np.isinf(HALF_LIVES).astype(np.float64)
        return earlier

    def _fading(self) -> Doubles:
        """What turns a count at the origin into the count now."""
        fading: Doubles = np.exp2((self._origin - self.now) / HALF_LIVES)
        return fading

    def _tally(self, items: Numbers, times: Seconds, strengths: Doubles) -> None:
        """An event dated after now is in the all-time count alone, until the present reaches it."""
        if (early := times > self.now).any():
            waiting = np.stack([items[early], times[early], strengths[early]])
            self._waiting = np.concatenate([self._waiting, waiting], axis=1)
            times = np.where(early, 0, times)
        self._count(items, times, strengths, len(HALF_LIVES))

    def _count(self, items: Numbers, times: Seconds, strengths: Doubles, columns: int) -> None:
        _count(self.counts, self.totals, self.leaders, columns, self._origin, items, times, strengths)
        self._scores = _NO_SCORES


def seconds(timestamps: Doubles) -> Seconds:
    """Whole seconds, and 0 for no date. A date before 1970 or after 2106 is taken to be that year's."""
    return np.fmax(np.minimum(np.maximum(timestamps, 1), 2**32 - 1), 0).astype(np.uint32)


def _likes(events: EventLog) -> tuple[Numbers, Numbers, Seconds, Doubles]:
    """In order of arrival, which settles equal times alike however the events were batched."""
    liked = np.flatnonzero(events.strengths > 0)
    liked = liked[events.arrivals[liked].argsort(kind="stable")]
    strengths = events.strengths[liked].astype(np.float64)
    return events.users[liked], events.items[liked], seconds(events.timestamps[liked]), strengths


def _named(**tables: Latest) -> dict[str, NDArray[Any]]:
    return {f"{name}/{part}": a for name, table in tables.items() for part, a in table._asdict().items()}


def _spare(rows: int) -> int:
    return rows + rows // 8 + 64


@kernel("u4")
def _present(front: Seconds) -> float:
    """The newest of the latest users' times that is no stray: far ahead of a quorum, by the others' pace."""
    times = front[front > 0].astype(np.float64)
    for place, time in enumerate(times):
        quorum = times[min(place + QUORUM - 1, len(times) - 1)]
        if time - quorum <= max(STRAY_LEAD, STRAY_RATIO * (quorum - times[-1])):
            return float(time)
    return 0.0


@helper
def share(count: float, total: float, slower: float) -> float:
    """An item's share of one half-life's events, given its share of the next slower one's."""
    return (max(count, 0.0) + SMOOTHING * slower) / (max(total, 0.0) + SMOOTHING)


@kernel("&f4 f8² f8 f8")
def _trending(scores: Floats, counts: Doubles, totals: Doubles, fading: Doubles) -> None:
    first, last = TRENDING
    for item in range(min(len(scores), len(counts))):
        part, total = counts[item, -1] / max(totals[-1], _LEAST_TOTAL), 0.0
        for column in range(len(HALF_LIVES) - 2, first - 1, -1):
            part = share(counts[item, column] * fading[column], totals[column] * fading[column], part)
            total += part if column <= last else 0.0
        scores[item] = total / (last - first + 1)


@helper
def _insert(numbers: Numbers, times: Seconds, number: int, time: int) -> None:
    """Put `number` in its place in one row, ahead of equal times. It or the oldest makes way."""
    place = 0
    while place < LATEST - 1 and numbers[place] != number and numbers[place] >= 0:
        place += 1
    if times[place] > time:
        return
    while place and times[place - 1] <= time:
        numbers[place], times[place] = numbers[place - 1], times[place - 1]
        place -= 1
    numbers[place], times[place] = number, time


@kernel("&i4² &u4² &i4² &u4² &i4² &u4² i4 i4 u4")
def _remember(
    takers: Numbers,
    taker_times: Seconds,
    taken: Numbers,
    taken_times: Seconds,
    front: Numbers,
    front_times: Seconds,
    users: Numbers,
    items: Numbers,
    times: Seconds,
) -> None:
    for user, item, time in zip(users, items, times):  # noqa: B905 (Numba's zip has no `strict`)
        if user >= 0:
            _insert(takers[item], taker_times[item], user, time)
            _insert(taken[user], taken_times[user], item, time)
        _insert(front[0], front_times[0], user if user >= 0 else ANY_GUEST, time)


@helper
def _delete(numbers: Numbers, times: Seconds, number: int, time: int) -> None:
    for place in range(LATEST):
        if numbers[place] == number and times[place] == time:
            for later in range(place, LATEST - 1):
                numbers[later], times[later] = numbers[later + 1], times[later + 1]
            numbers[-1], times[-1] = -1, 0


@kernel("&i4² &u4² &i4² &u4² i4 i4 u4")
def _forget(
    takers: Numbers,
    taker_times: Seconds,
    taken: Numbers,
    taken_times: Seconds,
    users: Numbers,
    items: Numbers,
    times: Seconds,
) -> None:
    for user, item, time in zip(users, items, times):  # noqa: B905
        if user >= 0:
            _delete(takers[item], taker_times[item], user, time)
            _delete(taken[user], taken_times[user], item, time)


@kernel("&i4² &u4² u4²")
def _find_front(front: Numbers, front_times: Seconds, taken_times: Seconds) -> None:
    front[:], front_times[:] = -1, 0
    for user in range(len(taken_times)):
        if taken_times[user, 0] > front_times[0, -1]:
            _insert(front[0], front_times[0], user, taken_times[user, 0])


@helper
def _promote(leaders: Numbers, counts: Doubles, column: int, item: int) -> None:
    """Give an item whose count has risen its place. Equal counts go by number."""
    count, place = counts[item, column], LEADERS - 1
    if count <= 0 or (leaders[column, place] >= 0 and counts[leaders[column, place], column] > count):
        return
    place = 0
    while place < LEADERS and leaders[column, place] != item and leaders[column, place] >= 0:
        place += 1
    while place:
        rival = leaders[column, place - 1]
        if counts[rival, column] > count or (counts[rival, column] == count and rival < item):
            break
        if place < LEADERS:
            leaders[column, place] = rival
        place -= 1
    if place < LEADERS:
        leaders[column, place] = item


@kernel("&i4² f8²")
def _elect(leaders: Numbers, counts: Doubles) -> None:
    leaders[:] = -1
    for item in range(len(counts)):
        for column in range(len(HALF_LIVES)):
            _promote(leaders, counts, column, item)


@kernel("&f8² &f8 &i4² int float i4 u4 f8")
def _count(
    counts: Doubles,
    totals: Doubles,
    leaders: Numbers,
    columns: int,
    origin: float,
    items: Numbers,
    times: Seconds,
    strengths: Doubles,
) -> None:
    for item, time, strength in zip(items, times, strengths):  # noqa: B905
        for column in range(0 if time else len(HALF_LIVES) - 1, columns):
            weight = strength * 2.0 ** ((time - origin) / HALF_LIVES[column])
            before = counts[item, column]
            counts[item, column] = after = before + weight
            totals[column] += weight
            if after < 1e-9 * before:  # all that a removal leaves is rounding
                counts[item, column] = 0
            elif weight > 0:
                _promote(leaders, counts, column, item)
