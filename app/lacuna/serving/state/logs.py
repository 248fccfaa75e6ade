"""Every user's events as they are now: the snapshot's, with each pair that has changed laid over them."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numba import from_dtype, njit, types
from numpy.typing import NDArray
from scipy.sparse import csr_array

from lacuna.models.arrays import Mask, Numbers
from lacuna.models.artifact import Artifact
from lacuna.models.events import GUEST, by_pair, pair_keys
from lacuna.models.feedback import Scale
from lacuna.models.records import NO_RECORDS, RECORD, Records, join, settle, sort

LATEST = 5_000  # of one user's events, from which their lists are made
_MANY_CHANGED = 500  # events of one user, whose order is then worth keeping until the next write

Keys = NDArray[np.int64]


class Change(NamedTuple):
    """What a write did to some pairs."""

    users: list[int]  # of each pair, rising
    items: Numbers  # of each pair, rising within a user
    before: Records  # all of their events
    after: Records
    removed: Records  # only those that differ. One whose strength has changed is in both.
    added: Records


class Logs:
    """A write costs its pairs' events and one pass over its users' item numbers, and copies no log."""

    def __init__(self, packed: Artifact, scale: Scale) -> None:
        arrays, self._scale = packed.arrays, scale
        self._records: Records = arrays["records"].view(RECORD)
        self._starts = arrays["starts"]  # the guests', and then each user's
        self._holder_starts, self._holders = arrays["holder_starts"], arrays["holders"]
        self._changed: dict[int, dict[int, bytes]] = defaultdict(dict)  # by user and item
        self._later_holders: dict[int, set[int]] = defaultdict(set)
        self._sorted: dict[int, Records] = {}
        self._erased: set[int] = set()

    @staticmethod
    def pack(records: Records, users: int, items: int) -> Artifact:
        starts = records["users"].copy().searchsorted(np.arange(GUEST, users + 1, dtype=np.int32))
        own = records["items"][starts[1] :].copy()
        met = csr_array(
            (np.ones(len(own), bool), own, (starts[1:] - starts[1]).astype(np.int32)), (users, items)
        )
        by_item = met.tocsc()
        by_item.sum_duplicates()
        arrays = {"starts": starts, "holder_starts": by_item.indptr, "holders": by_item.indices}
        return Artifact(arrays={"records": records.view(np.int64), **arrays})

    def parts(self, user: int, most: int | None = None) -> list[Records]:
        """Their latest events from the snapshot, in order, and then those of the pairs that changed."""
        packed = self._packed(user)
        if not (changed := self._changed.get(user)):
            return [packed[-most:] if most else packed]
        replaced = np.array(sorted(changed), np.int64) | user << 32
        kept = np.flatnonzero(~_among(packed, replaced))
        return [packed.take(kept[-most:] if most else kept), join(changed.values())]

    def latest(self, user: int, until: int | None = None) -> Records:
        """In the order of a log. With `until`, as they stood when that was the latest arrival."""
        if (events := self._sorted.get(user)) is None:
            packed, *changed = self.parts(user, 2 * LATEST)  # with some to spare for `until`
            events = sort(join([packed, *changed]))[-2 * LATEST :] if changed else packed
            if changed and len(changed[0]) > _MANY_CHANGED:
                self._sorted[user] = events
        if until is not None and (later := events["arrivals"] > until).any():
            events = settle(events.compress(~later), self._scale)
        return events[-LATEST:]

    def holders(self, items: Iterable[int]) -> set[int]:
        """Every user with an event on one of these items, and perhaps some who had one."""
        users = set[int]()
        for item in items:
            if item + 1 < len(self._holder_starts):
                users.update(
                    self._holders[self._holder_starts[item] : self._holder_starts[item + 1]].tolist()
                )
            users.update(self._later_holders.get(item, ()))
        return users - {GUEST}

    def erase(self, user: int) -> Change:
        before = join(self.parts(user))
        self._changed.pop(user, None)
        self._sorted.pop(user, None)
        self._erased.add(user)
        return Change([user], before["items"], before, NO_RECORDS, before, NO_RECORDS)

    def of_pairs(self, keys: Keys) -> Records:
        """The events of the pairs with these rising keys."""
        users, items = (keys >> 32).tolist(), keys.astype(np.int32).tolist()
        changed = [self._changed[user].get(item) for user, item in zip(users, items, strict=True)]
        packed = [
            held is None and user not in self._erased for held, user in zip(changed, users, strict=True)
        ]
        positions = _positions(self._records, self._starts, keys[packed])
        return join([self._records.take(positions), *filter(None, changed)])

    def put(self, slots: Records, filled: Mask) -> Change:
        """Replace the events at each slot's user, item and timestamp with the `filled` slots."""
        keys = np.unique(pair_keys(slots["users"], slots["items"]))
        users, items = (keys >> 32).tolist(), keys.astype(np.int32)
        before = self.of_pairs(keys)
        after = slots.compress(filled)
        if len(before):
            after = join([before.compress(~np.isin(_slots(before, keys), _slots(slots, keys))), after])
        after = settle(sort(after), self._scale)
        grouped = after.take(by_pair(after["users"], after["items"]))
        bounds = pair_keys(grouped["users"], grouped["items"]).searchsorted(keys) * RECORD.itemsize
        data = grouped.tobytes()
        for user, item, (start, end) in zip(
            users, items.tolist(), pairwise([*bounds.tolist(), len(data)]), strict=True
        ):
            self._changed[user][item] = data[start:end]
            self._later_holders[item].add(user)
            self._sorted.pop(user, None)
        return Change(users, items, before, after, *_differences(before, after))

    def _packed(self, user: int) -> Records:
        if user in self._erased or user + 2 >= len(self._starts):
            return NO_RECORDS
        start, end = self._starts[user + 1 : user + 3].tolist()
        return self._records[start:end]


def _slots(events: Records, keys: Keys) -> NDArray[np.complex128]:
    """Pair and timestamp as one value that NumPy can sort."""
    pairs = keys.searchsorted(pair_keys(events["users"], events["items"]))
    slots: NDArray[np.complex128] = pairs + 1j * np.fmax(events["timestamps"], -1e18)
    return slots


def _differences(before: Records, after: Records) -> tuple[Records, Records]:
    if not len(before):
        return before, after
    _, old, new = np.intersect1d(before["arrivals"], after["arrivals"], return_indices=True)
    was, now = (events.take(at).view(f"V{RECORD.itemsize}") for events, at in ((before, old), (after, new)))
    same = was == now
    return np.delete(before, old[same]), np.delete(after, new[same])


_RECORDS, _KEYS = from_dtype(RECORD)[::1], types.int64[::1]


@njit((_RECORDS, _KEYS), cache=True, nogil=True)
def _among(events: Any, keys: Keys) -> Mask:
    """Which events are of the pairs with these rising keys."""
    found = np.empty(len(events), np.bool_)
    for at, event in enumerate(events):
        key = np.int64(event.users) << 32 | event.items
        found[at] = keys[min(np.searchsorted(keys, key), len(keys) - 1)] == key
    return found


@njit((_RECORDS, _KEYS, _KEYS), cache=True, nogil=True)
def _positions(events: Any, starts: Keys, keys: Keys) -> Keys:
    """Where the events of the pairs with these rising keys lie."""
    positions, first = [np.int64(at) for at in range(0)], 0
    while first < len(keys) and (keys[first] >> 32) + 2 < len(starts):
        user = keys[first] >> 32
        last, start = np.searchsorted(keys, (user + 1) << 32), starts[user + 1]
        for at in np.flatnonzero(_among(events[start : starts[user + 2]], keys[first:last])):
            positions.append(start + at)
        first = last
    return np.array(positions, np.int64)
