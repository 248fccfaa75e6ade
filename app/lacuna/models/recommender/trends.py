"""What the traffic is doing now: decayed counts of each item, beside who took what last.

No training is involved, so an item trends, and has neighbours, from its first events. Training replays
the log through this same class.
"""

from copy import copy
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from lacuna.models.arrays import NO_ITEMS, Floats, Numbers
from lacuna.models.artifact import Artifact
from lacuna.models.events import EventLog
from lacuna.models.kernels import helper, kernel
from lacuna.models.prefetching import prefetch
from lacuna.models.recommender.latest import DAY, HOUR, LatestLikes, Seconds, seconds

Doubles = NDArray[np.float64]
Tally = tuple[Doubles, Numbers, Doubles, Doubles, Doubles]  # what `shares_of` reads, as kernels take it
TALLY = "(f8² i4 f8² f8 f8)"

HALF_LIVES = np.array([3 * HOUR, DAY, 4 * DAY, 16 * DAY, 64 * DAY, np.inf])
TRENDING = slice(1, 4)  # the half-lives whose shares make a score
TRENDING_TOTAL = 2  # the one whose total turns that into a count of likes
SMOOTHING = 20  # each half-life's counts are joined by so many events, spread as the next slower one's are
LEADERS = 64  # the best items of each half-life, kept in order
MOST_HALVINGS = 500  # of the shortest half-life between the origin and now, well inside a double's range
_LEAST_TOTAL = 1e-3  # so that items keep their order when removals have emptied a half-life


class _Earlier(NamedTuple):
    """Rows that stand in for those of `Trends.counts`."""

    items: Numbers = NO_ITEMS  # rising
    counts: Doubles = np.zeros((0, len(HALF_LIVES)))


class Trends:
    """Only likes count, each by its strength."""

    def __init__(self, packed: Artifact) -> None:
        """Updates write to the artifact's arrays."""
        arrays = packed.arrays
        self.now: float = packed.manifest["now"]  # 0 while no event is dated
        self.stale = False  # set once removals have taken away the present: then build afresh
        self._origin: float = packed.manifest["origin"]
        self.counts: Doubles = arrays["counts"]  # (items, half-lives), as they would stand at the origin
        self.totals: Doubles = arrays["totals"]  # (half-lives,)
        self.leaders: Numbers = arrays["leaders"]  # (half-lives, LEADERS); an empty place is -1
        self.latest = LatestLikes.of(arrays)
        self._waiting: Doubles = arrays["waiting"]  # (3, n): items, times and strengths dated after now
        self.fading, self._earlier = self._fading(), _Earlier()

    @classmethod
    def of(cls, log: EventLog, items: int) -> Self:
        arrays: dict[str, NDArray[Any]] = {
            "counts": np.zeros((items, len(HALF_LIVES))),
            "totals": np.zeros(len(HALF_LIVES)),
            "leaders": np.full((len(HALF_LIVES), LEADERS), -1, np.int32),
            "waiting": np.zeros((3, 0)),
        }
        trends = cls(Artifact({"now": 0.0, "origin": 0.0}, arrays | LatestLikes.empty(items).arrays()))
        trends.add(log)
        return trends

    def pack(self) -> Artifact:
        arrays: dict[str, NDArray[Any]] = {
            "counts": self.counts,
            "totals": self.totals,
            "leaders": self.leaders,
            "waiting": self._waiting,
        }
        return Artifact({"now": self.now, "origin": self._origin}, arrays | self.latest.arrays())

    def add(self, events: EventLog) -> None:
        """Count events of any users, and make room for new users and items."""
        users, items, times, strengths = _likes(events)
        if not len(items):
            return
        self.grow(int(items.max()) + 1, int(users.max()) + 1)
        self.latest.add(users, items, times)
        self.advance(self.latest.present())
        self._enter(items, times, strengths)

    def remove(self, events: EventLog) -> None:
        """Take back events as they were added. To change an event, remove it and then add the new one."""
        users, items, times, strengths = _likes(events)
        if not len(items):
            return
        present = self.latest.present()
        self.latest.remove(users, items, times)
        self.stale |= self.latest.present() < min(present, self.now - DAY)
        self._enter(items, times, -strengths)
        _sort(self.leaders, self.counts)

    def advance(self, now: float) -> None:
        """Move the present forward. It never moves back."""
        if now <= self.now:
            return
        self.now = float(now)
        self.fading = self._fading()
        if now - self._origin > MOST_HALVINGS * HALF_LIVES[0]:
            self.counts *= self.fading
            self.totals *= self.fading
            self._origin, self.fading = self.now, np.ones(len(HALF_LIVES))
            _sort(self.leaders, self.counts)
        if self._waiting.size and (due := self._waiting[1] <= now).any():
            (items, times, strengths), self._waiting = self._waiting[:, due], self._waiting[:, ~due]
            self._count(
                items.astype(np.int32), times.astype(np.uint32), strengths.copy(), len(HALF_LIVES) - 1
            )
            _sort(self.leaders, self.counts)

    def grow(self, items: int, users: int = 0) -> None:
        """Make room for so many items and users."""
        self.latest = self.latest.with_room(items, users)
        if more := len(self.latest.takers.numbers) - len(self.counts):
            self.counts = np.pad(self.counts, [(0, more), (0, 0)])

    @property
    def tally(self) -> Tally:
        return self.counts, *self._earlier, self.totals, self.fading

    def scores_of(self, numbers: Numbers) -> Floats:
        """Each item's likes of the last few days, smoothed. With no dates, all its likes."""
        column = TRENDING_TOTAL if self.now else -1
        scores: Floats = shares_of(numbers, self.tally)[:, TRENDING].mean(axis=1)
        scores *= max(self.totals[column] * self.fading[column], _LEAST_TOTAL)
        return scores

    def likes_of(self, numbers: Numbers) -> Floats:
        """The sum of each item's likes, of all time."""
        return _counts_of(numbers, self.counts, *self._earlier)[:, -1].astype(np.float32)

    def without(self, events: EventLog, now: float) -> "Trends":
        """To be read only: the counts as they were at `now`, before `events`, at a cost that follows those.

        The latest likes are today's, and so are the leaders, though in their order of then.
        """
        earlier, (_, items, times, strengths) = copy(self), _likes(events)
        changed = np.union1d(items, self.leaders[self.leaders >= 0])
        earlier.counts, earlier.totals = self.counts[changed], self.totals.copy()
        earlier.leaders = np.where(self.leaders < 0, -1, changed.searchsorted(self.leaders)).astype(np.int32)
        earlier._enter(changed.searchsorted(items).astype(np.int32), times, -strengths)
        _sort(earlier.leaders, earlier.counts)
        earlier.leaders = np.append(changed, np.int32(-1))[earlier.leaders]
        earlier.counts, earlier._earlier = self.counts, _Earlier(changed, earlier.counts)
        earlier.now = max(now, self.now - MOST_HALVINGS * HALF_LIVES[0]) if now else 0.0
        earlier.fading = earlier._fading() if now else np.isinf(HALF_LIVES).astype(np.float64)
        return earlier

    def _fading(self) -> Doubles:
        """What turns a count at the origin into the count now."""
        fading: Doubles = np.exp2((self._origin - self.now) / HALF_LIVES)
        return fading

    def _enter(self, items: Numbers, times: Seconds, strengths: Doubles) -> None:
        """An event dated after now is in the all-time count alone, until the present reaches it."""
        if (early := times > self.now).any():
            waiting = np.stack([items[early], times[early], strengths[early]])
            self._waiting = np.concatenate([self._waiting, waiting], axis=1)
            times = np.where(early, 0, times)
        self._count(items, times, strengths, len(HALF_LIVES))

    def _count(self, items: Numbers, times: Seconds, strengths: Doubles, columns: int) -> None:
        _count(self.counts, self.totals, self.leaders, columns, self._origin, items, times, strengths)


def _likes(events: EventLog) -> tuple[Numbers, Numbers, Seconds, Doubles]:
    """In order of arrival, which settles equal times alike however the events were batched."""
    liked = events.arrivals.argsort(kind="stable")
    liked = liked[events.strengths[liked] > 0]
    times = seconds(events.timestamps[liked])
    return events.users[liked], events.items[liked], times, events.strengths[liked].astype(np.float64)


@kernel("i4 f8² i4 f8²")
def _counts_of(numbers: Numbers, counts: Doubles, changed: Numbers, earlier: Doubles) -> Doubles:
    rows = np.zeros((len(numbers), len(HALF_LIVES)))
    for item in numbers:
        prefetch(counts, item, item + 1)
    for at, item in enumerate(numbers):
        place = np.searchsorted(changed, item) if len(changed) else 0
        if place < len(changed) and changed[place] == item:
            for column in range(len(HALF_LIVES)):
                rows[at, column] = earlier[place, column]
        elif item < len(counts):
            for column in range(len(HALF_LIVES)):
                rows[at, column] = counts[item, column]
    return rows


@kernel(f"i4 {TALLY}")
def shares_of(numbers: Numbers, tally: Tally) -> Floats:
    """(numbers, half-lives): each item's part of the likes, smoothed. An item with no row has none."""
    counts, (totals, fading) = _counts_of(numbers, *tally[:3]), tally[3:]
    shares, last = np.empty(counts.shape, np.float32), len(HALF_LIVES) - 1
    part = 1 / max(totals[last], _LEAST_TOTAL)  # of the whole, that one like makes
    for at in range(len(counts)):
        shares[at, last] = counts[at, last] * part
    for column in range(last - 1, -1, -1):
        part = 1 / (max(totals[column] * fading[column], 0.0) + SMOOTHING)
        for at in range(len(counts)):
            count = max(counts[at, column] * fading[column], 0.0)
            shares[at, column] = (count + SMOOTHING * shares[at, column + 1]) * part
    return shares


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
def _sort(leaders: Numbers, counts: Doubles) -> None:
    """After counts have fallen. An item that has passed a leader joins them at its next like."""
    former = leaders.copy()
    leaders[:] = -1
    for column in range(len(HALF_LIVES)):
        for item in former[column]:
            if item >= 0:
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
