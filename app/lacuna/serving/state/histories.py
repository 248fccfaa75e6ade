"""Every user's history as it is now. No model stores a user: their vector is computed from this."""

from typing import NamedTuple
from zlib import crc32

import numpy as np
from numba import njit
from numpy.typing import NDArray
from scipy.sparse import csr_array

from lacuna.models.arrays import Floats, Numbers, fingerprints
from lacuna.models.artifact import Artifact
from lacuna.models.events import GUEST, NO_EVENTS, EventLog, pair_keys, pairs_of
from lacuna.models.feedback import Pairs, Scale
from lacuna.models.recommender.model import Recommender
from lacuna.models.records import Records, log_of, of_kinds, view_of
from lacuna.models.retrieval.cells import Cells
from lacuna.models.retrieval.index import Index
from lacuna.models.retrieval.selection import Marked
from lacuna.models.vocabulary import Vocabulary
from lacuna.serving.state.logs import Change, Logs
from lacuna.serving.state.overlays import Ids, pack_index, put_rows, unpack_index, with_room
from lacuna_client.errors import NoSuch

VECTOR_ITEMS = 5_000  # of one history, for the index of users. Its order makes these a fair sample.
VECTOR_BATCH = 20_000


class History(NamedTuple):
    """In order of the items' tie-breaks, so that every process sums it alike."""

    items: Numbers
    strengths: Floats
    ratings: Floats  # NaN where there is none

    def updated(self, touched: Numbers | list[int], new: "History", ties: NDArray[np.uint64]) -> "History":
        """This history with `new` in place of all that it held about the `touched` items."""
        order = ties[new.items].argsort()
        items, strengths, ratings = new.items[order], new.strengths[order], new.ratings[order]
        return History(
            *_merge(*self, np.sort(np.asarray(touched, np.int32)), items, strengths, ratings, ties)
        )

    def checksum(self, ties: NDArray[np.uint64]) -> int:
        return crc32(self.strengths.data, crc32(ties[self.items].data))

    def rated(self) -> "History":
        given = ~np.isnan(self.ratings)
        return History._make(column[given] for column in self)

    def likes(self) -> Numbers:
        return self.items[self.strengths > 0]


NO_HISTORY = History(np.empty(0, np.int32), np.empty(0, np.float32), np.empty(0, np.float32))


@njit("(i4[::1], f4[::1], f4[::1], i4[::1], i4[::1], f4[::1], f4[::1], u8[::1])", cache=True, nogil=True)
def _merge(
    items: Numbers,
    strengths: Floats,
    ratings: Floats,
    touched: Numbers,
    new_items: Numbers,
    new_strengths: Floats,
    new_ratings: Floats,
    ties: NDArray[np.uint64],
) -> tuple[Numbers, Floats, Floats]:
    """One pass over a history, however long."""
    room = len(items) + len(new_items)
    all_items = np.empty(room, np.int32)
    all_strengths = np.empty(room, np.float32)
    all_ratings = np.empty(room, np.float32)
    old = new = count = 0
    while old + new < room:
        if old == len(items) or (new < len(new_items) and ties[new_items[new]] < ties[items[old]]):
            all_items[count] = new_items[new]
            all_strengths[count] = new_strengths[new]
            all_ratings[count] = new_ratings[new]
            new, count = new + 1, count + 1
        else:
            all_items[count] = items[old]
            all_strengths[count] = strengths[old]
            all_ratings[count] = ratings[old]
            at = np.searchsorted(touched, items[old])
            old, count = old + 1, count + (at == len(touched) or touched[at] != items[old])
    return all_items[:count], all_strengths[:count], all_ratings[:count]


def strengths_of(histories: list[History], items: int) -> csr_array:
    """(histories, items), from which their vectors are solved."""
    numbers = [history.items[:VECTOR_ITEMS] for history in histories]
    strengths = np.concatenate([history.strengths[:VECTOR_ITEMS] for history in histories])
    starts = np.cumsum([0, *map(len, numbers)], dtype=np.int32)
    return csr_array((strengths, np.concatenate(numbers), starts), (len(histories), items))


def with_vectors(users: Artifact, ids: list[str], model: Recommender | None, factors: Floats) -> Artifact:
    """Complete what `Users.pack` began."""
    vectors = np.empty((len(ids), factors.shape[1]), np.float32)
    for first in range(0, len(ids) if model else 0, VECTOR_BATCH):
        numbers = range(len(ids))[first : first + VECTOR_BATCH]
        histories = [_packed_history(users.arrays, number) for number in numbers]
        assert model
        vectors[first : first + VECTOR_BATCH] = model.user_vectors(
            strengths_of(histories, len(factors)), factors
        )
    columns = Artifact(
        arrays={
            "ties": fingerprints(ids),
            "rerated": np.zeros(len(ids), bool),
            "placed": np.asarray(vectors.any(axis=1)),
        }
    )
    columns.nest("vectors", pack_index(Index.of(vectors)))
    return users.nest("columns", with_room(columns, len(ids)))


def _packed_history(arrays: dict[str, NDArray[np.generic]], number: int) -> History:
    start, end = arrays["starts"][number : number + 2].tolist()
    return History(arrays["items"][start:end], arrays["strengths"][start:end], arrays["ratings"][start:end])  # type: ignore[arg-type]


class Users:
    def __init__(self, packed: Artifact, scale: Scale, cells: Cells | None) -> None:
        self.packed, self._cells = packed, cells
        self.ids = Ids(Vocabulary(packed.part("ids")))
        self.logs = Logs(packed.part("logs"), scale)
        self.starts = packed.arrays["starts"]
        self.histories = History(*(packed.arrays[name] for name in History._fields))  # end to end
        self.changed: dict[int, History] = {}
        self._bind(packed.part("columns"))

    def _bind(self, columns: Artifact) -> None:
        self._columns = columns
        self.rerated = columns.arrays["rerated"]  # whose ratings are not those that the imputer learned from
        self.by_vector = unpack_index(columns.part("vectors"), columns.arrays["ties"], self._cells)
        self.placed = Marked(columns.arrays["placed"])  # those who have a vector

    @staticmethod
    def pack(ids: list[str], records: Records, pairs: Pairs, item_ties: NDArray[np.uint64]) -> Artifact:
        tie_ranks = np.argsort(np.argsort(item_ties)).astype(np.int32)
        order = np.argsort(pair_keys(pairs.users, tie_ranks[pairs.items]))
        packed = Artifact(arrays={name: getattr(pairs, name)[order] for name in History._fields})
        packed.arrays["starts"] = np.searchsorted(pairs.users, np.arange(len(ids) + 1, dtype=np.int32))
        return packed.nest("ids", Vocabulary.of(ids).artifact).nest(
            "logs", Logs.pack(records, len(ids), len(item_ties))
        )

    def find(self, user_id: str) -> int:
        number = self.ids.number(user_id)
        if not len(self.history(number).items):
            raise NoSuch("user", user_id)
        return number

    def history(self, number: int) -> History:
        """Empty for -1, and for a user who has been deleted."""
        if number in self.changed or number < 0:
            return self.changed.get(number, NO_HISTORY)
        return _packed_history(self.packed.arrays, number)

    def events(self, number: int, until: int | None = None) -> EventLog:
        """Their latest `logs.LATEST` events; with `until`, as these stood at that arrival. Empty for -1."""
        return log_of(self.logs.latest(number, until)) if number >= 0 else NO_EVENTS

    def seen(self, number: int, kinds: list[str]) -> Numbers:
        """The items of all their events of these kinds, with repeats."""
        parts = self.logs.parts(number) if number >= 0 else []
        return np.concatenate([NO_HISTORY.items, *(part["items"][of_kinds(part, kinds)] for part in parts)])

    def enter(self, user_id: str) -> int:
        """The user's number, which is a new one if they had none."""
        if (number := self.ids.number(user_id)) < 0:
            number = self.ids.add(user_id)
            if number == len(self.by_vector.ties):
                self._bind(with_room(self._columns, 2 * number))
            self.by_vector.ties[number], self.changed[number] = fingerprints([user_id])[0], NO_HISTORY
        return number

    def put_vectors(self, numbers: Numbers, vectors: Floats) -> None:
        put_rows(self.by_vector, numbers, vectors)
        self.placed.mask[numbers] = vectors.any(axis=1)
        self.placed = Marked(self.placed.mask)

    def erase(self, user_id: str) -> Change:
        change = self.logs.erase(number := self.enter(user_id))
        self.changed[number], self.rerated[number] = NO_HISTORY, True
        return change

    def put(self, slots: Records, filled: NDArray[np.bool_], item_ties: NDArray[np.uint64]) -> Change:
        """See `Logs.put`."""
        change = self.logs.put(slots, filled)
        pairs, users = pairs_of(view_of(change.after)), sorted(set(change.users) - {GUEST})
        order = np.lexsort((item_ties[pairs.items], pairs.users))
        items, strengths, ratings = pairs.items[order], pairs.strengths[order], pairs.ratings[order]
        touched, bounds = change.items, np.array([users, np.add(users, 1)])
        spans = zip(
            *pairs.users.searchsorted(bounds).tolist(),
            *np.searchsorted(change.users, bounds).tolist(),
            strict=True,
        )
        for user, (start, end, first, last) in zip(users, spans, strict=True):
            new = items[start:end], strengths[start:end], ratings[start:end]
            self.changed[user] = History(*_merge(*self.history(user), touched[first:last], *new, item_ties))
        for events in (change.removed, change.added):
            self.rerated[events["users"][~np.isnan(events["ratings"]) & (events["users"] != GUEST)]] = True
        return change
