"""What was in fashion when a history stopped, for a user who has been away since."""

from typing import NamedTuple

from lacuna.models.arrays import Floats, Numbers
from lacuna.models.kernels import helper, kernel
from lacuna.models.recommender.latest import DAY, Seconds

LAPSE_DAYS = 14  # a user who has been away for longer has lapsed
ERA = "before", "around", "after", "age", "younger"
_EDGES = -60 * DAY, -3 * DAY, 3 * DAY, 60 * DAY


class Eras(NamedTuple):
    """The times of each item's likes at training, rising, as the rows of a CSR matrix."""

    starts: Numbers
    times: Seconds


@helper
def _earlier(times: Seconds, start: int, end: int, moment: float) -> int:
    """The first place from `start` whose time is not before `moment`."""
    while start < end:
        middle = (start + end) // 2
        start, end = (middle + 1, end) if times[middle] < moment else (start, middle)
    return start


@helper
def _age(starts: Numbers, times: Seconds, item: int, moment: float) -> float:
    """The days from an item's first like to `moment`, which may be negative; 0 if it had none."""
    liked = item < len(starts) - 1 and starts[item] < starts[item + 1]
    return (moment - times[starts[item]]) / DAY if liked else 0.0


@kernel("&f4² int i4 i4 u4 int float")
def put_eras(
    features: Floats,
    column: int,
    candidates: Numbers,
    starts: Numbers,
    times: Seconds,
    last: int,
    moment: float,
) -> None:
    """Each candidate's likes about `moment`, its age then, and how much younger it is than `last`."""
    last_age = _age(starts, times, last, moment)
    for at, item in enumerate(candidates):
        if item < len(starts) - 1:
            place = _earlier(times, starts[item], starts[item + 1], moment + _EDGES[0])
            for k in range(len(_EDGES) - 1):
                end = _earlier(times, place, starts[item + 1], moment + _EDGES[k + 1])
                features[at, column + k], place = end - place, end
        age = _age(starts, times, item, moment)
        features[at, column + len(_EDGES) - 1], features[at, column + len(_EDGES)] = age, last_age - age
