"""Pairs of ids as numbers, the live state's and the imputer's, and the ratings that are stored for them."""

import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from lacuna.models.arrays import Floats, Mask, Numbers
from lacuna.models.artifact import Artifact
from lacuna.models.feedback import rating_checksums
from lacuna.models.imputer.sessions import Times
from lacuna.serving.state.current import State
from lacuna.serving.state.histories import History
from lacuna_client.errors import TooLarge

UNKNOWN = -1

Places = NDArray[np.intp]


class Pairs(NamedTuple):
    users: Numbers  # the state's numbers
    items: Numbers
    trained_users: Numbers  # the imputer's; UNKNOWN too for a user whose ratings have changed since
    trained_items: Numbers
    rerated: Mask
    new: Mask  # of items that the catalogue has, and the imputer could place
    times: Times | None  # NaN where a pair has none


class Budget:
    """The processor time that one request may take. Only users and items that need a solve spend much."""

    def __init__(self, seconds: float) -> None:
        self._end = time.thread_time() + seconds

    def check(self) -> None:
        if time.thread_time() > self._end:
            raise TooLarge(
                "pairs: too many of these users and items are new, or have rated since the training, "
                "for one request. Send fewer at a time, or train the imputer again."
            )


def locate(
    state: State, user_ids: Sequence[str | None], item_ids: Sequence[str], times: Times | None
) -> Pairs:
    model = state.imputer
    with state.lock:
        users = state.users.ids.numbers([user_id or "" for user_id in user_ids])
        items = state.items.ids.numbers(item_ids)
        rerated = (users >= 0) & state.users.rerated[users]
        present = (items >= 0) & state.items.present[items]
    trained_users = np.where(rerated, UNKNOWN, in_training(state, "users", users))
    trained_items = np.where(present, in_training(state, "items", items), UNKNOWN)
    new = present & (trained_items == UNKNOWN) & (model.any_item is not None)
    return Pairs(users, items, trained_users, trained_items, rerated, new, times if model.sessions else None)


def numbering(
    state: State, user_ids: list[str], item_ids: list[str], trained_on: NDArray[np.uint64]
) -> Artifact:
    """A snapshot's users and items under the imputer's numbers. Marks who has rated since, by checksum."""
    model = state.imputer
    users, (items, _, ratings) = model.users.numbers(user_ids), state.users.histories
    now = csr_array((ratings.clip(*model.scale), items, state.users.starts), (len(user_ids), len(item_ids)))
    then = np.where(users == UNKNOWN, 0, trained_on[users])
    state.users.rerated[: len(users)] = then != rating_checksums(now, item_ids)
    return Artifact(arrays={"users": users, "items": model.items.numbers(item_ids)})


def in_training(state: State, side: str, numbers: Numbers) -> Numbers:
    """The imputer's numbers. UNKNOWN for -1, and for what has been added since the snapshot."""
    table = state.snapshot.arrays[f"raters/{side}"]
    inside = (numbers >= 0) & (numbers < len(table))
    translated = np.full(len(numbers), UNKNOWN, np.int32)
    translated[inside] = table[numbers[inside]]
    return translated


def groups(numbers: Numbers, chosen: Mask) -> Iterator[tuple[int, Places]]:
    """Each distinct number among the chosen, and where it is."""
    places = np.flatnonzero(chosen)
    if len(places):
        places = places[np.argsort(numbers[places], kind="stable")]
        distinct, firsts = np.unique(numbers[places], return_index=True)
        yield from zip(distinct.tolist(), np.split(places, firsts[1:]), strict=True)


def ratings_in(history: History, items: Numbers, ties: NDArray[np.uint64]) -> Floats:
    """NaN for an item that has none."""
    whole = np.array([0, len(history.items)])
    return look_up(np.zeros(len(items), np.int32), items, whole, history.items, history.ratings, ties)


@numba.njit("f4[::1](i4[::1], i4[::1], i8[::1], i4[::1], f4[::1], u8[::1])", cache=True, nogil=True)
def look_up(
    users: Numbers,
    items: Numbers,
    starts: NDArray[np.int64],
    rated: Numbers,
    ratings: Floats,
    ties: NDArray[np.uint64],
) -> Floats:
    """Each pair's rating, or NaN, by bisecting histories that lie end to end."""
    found = np.full(len(users), np.nan, np.float32)
    for pair, user in enumerate(users):
        if user >= 0 and items[pair] >= 0:
            low, high = starts[user], starts[user + 1]
            while low < high:
                middle = (low + high) // 2
                if ties[rated[middle]] < ties[items[pair]]:
                    low = middle + 1
                else:
                    high = middle
            if low < starts[user + 1] and rated[low] == items[pair]:
                found[pair] = ratings[low]
    return found
