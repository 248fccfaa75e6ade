"""Who took what last; and the present, which is the newest time that the traffic has reached."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from lacuna.models.arrays import Numbers
from lacuna.models.kernels import helper, kernel

Seconds = NDArray[np.uint32]  # since 1970; 0 is undated
_Tables = tuple[Numbers, Seconds, Numbers, Seconds, Numbers, Seconds]  # `LatestLikes`, as kernels take it
_TABLES = "(&i4² &u4² &i4² &u4² &i4² &u4²)"

HOUR, DAY = 3_600, 86_400
LATEST = 16  # the users remembered for an item, and the items for a user
QUORUM, STRAY_LEAD, STRAY_RATIO = 3, 7 * DAY, 10
ANY_GUEST = 2**31 - 1  # in a quorum, all guests are one user


class Latest(NamedTuple):
    """For each row, the distinct numbers that it met last, newest first. An empty place is -1."""

    numbers: Numbers  # (rows, LATEST)
    times: Seconds

    @classmethod
    def empty(cls, rows: int) -> Self:
        return cls(np.full((rows, LATEST), -1, np.int32), np.zeros((rows, LATEST), np.uint32))

    def with_room(self, rows: int) -> "Latest":
        """Itself, or a copy that has so many rows and some to spare."""
        if rows <= len(self.numbers):
            return self
        more = [(0, rows + rows // 8 + 64 - len(self.numbers)), (0, 0)]
        return Latest(np.pad(self.numbers, more, constant_values=-1), np.pad(self.times, more))


class LatestLikes(NamedTuple):
    """A removal leaves a gap, which only later likes fill."""

    takers: Latest  # each item's users
    taken: Latest  # each user's items
    front: Latest  # one row: the users who were active last

    @classmethod
    def empty(cls, items: int) -> Self:
        return cls(Latest.empty(items), Latest.empty(0), Latest.empty(1))

    @classmethod
    def of(cls, arrays: dict[str, NDArray[Any]]) -> Self:
        return cls(*(Latest(arrays[f"{name}/numbers"], arrays[f"{name}/times"]) for name in cls._fields))

    def arrays(self) -> dict[str, NDArray[Any]]:
        return {
            f"{name}/{part}": array
            for name, table in self._asdict().items()
            for part, array in table._asdict().items()
        }

    def with_room(self, items: int, users: int) -> "LatestLikes":
        return LatestLikes(self.takers.with_room(items), self.taken.with_room(users), self.front)

    def add(self, users: Numbers, items: Numbers, times: Seconds) -> None:
        _remember((*self.takers, *self.taken, *self.front), users, items, times)

    def remove(self, users: Numbers, items: Numbers, times: Seconds) -> None:
        _forget((*self.takers, *self.taken, *self.front), users, items, times)

    def present(self) -> float:
        """The newest of the latest users' times that is no stray; 0 if none is dated."""
        return _present(self.front.times[0])


def seconds(timestamps: NDArray[np.float64]) -> Seconds:
    """Whole seconds, and 0 for no date. A date before 1970 or after 2106 is taken to be that year's."""
    bounded = np.maximum(timestamps, 1)
    return np.fmax(np.minimum(bounded, 2**32 - 1, out=bounded), 0, out=bounded).astype(np.uint32)


@kernel("u4")
def _present(front: Seconds) -> float:
    """A stray is far ahead of a quorum, by the others' pace."""
    times = front[front > 0].astype(np.float64)
    for place, time in enumerate(times):
        quorum = times[min(place + QUORUM - 1, len(times) - 1)]
        if time - quorum <= max(STRAY_LEAD, STRAY_RATIO * (quorum - times[-1])):
            return float(time)
    return 0.0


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


@kernel(f"{_TABLES} i4 i4 u4")
def _remember(tables: _Tables, users: Numbers, items: Numbers, times: Seconds) -> None:
    takers, taker_times, taken, taken_times, front, front_times = tables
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


@kernel(f"{_TABLES} i4 i4 u4")
def _forget(tables: _Tables, users: Numbers, items: Numbers, times: Seconds) -> None:
    takers, taker_times, taken, taken_times, front, front_times = tables
    for user, item, time in zip(users, items, times):  # noqa: B905
        if user >= 0:
            _delete(takers[item], taker_times[item], user, time)
            _delete(taken[user], taken_times[user], item, time)
        _delete(front[0], front_times[0], user if user >= 0 else ANY_GUEST, time)
        if user >= 0 and taken[user, 0] >= 0:
            _insert(front[0], front_times[0], user, taken_times[user, 0])
