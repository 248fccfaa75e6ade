"""Every user's history as it is now. No model stores a user: their taste is computed from this."""

from typing import NamedTuple
from zlib import crc32

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from lacuna.models.arrays import Floats, Numbers, fingerprints
from lacuna.models.artifact import Artifact
from lacuna.models.feedback import Pairs
from lacuna.models.retrieval.index import Index
from lacuna.models.vocabulary import Vocabulary
from lacuna.serving.state.overlays import Ids, pack_index, unpack_index, with_room
from lacuna_client.errors import NoSuch


class History(NamedTuple):
    """In order of the items' tie-breaks, so that every process sums it alike."""

    items: Numbers
    strengths: Floats
    ratings: Floats  # NaN where there is none

    def updated(self, touched: Numbers | list[int], new: "History", ties: NDArray[np.uint64]) -> "History":
        """This history with `new` in place of all that it held about the `touched` items."""
        untouched = np.ones(len(ties), bool)
        untouched[touched] = False
        kept = untouched[self.items]
        merged = History._make(np.concatenate([mine[kept], its]) for mine, its in zip(self, new, strict=True))
        order = np.argsort(ties[merged.items])
        return History._make(column[order] for column in merged)

    def checksum(self, ties: NDArray[np.uint64]) -> int:
        return crc32(self.strengths.data, crc32(ties[self.items].data))

    def rated(self) -> "History":
        given = ~np.isnan(self.ratings)
        return History._make(column[given] for column in self)

    def rates_as(self, other: "History") -> bool:
        mine, its = self.rated(), other.rated()
        return mine.items.data == its.items.data and mine.ratings.data == its.ratings.data

    def likes(self) -> Numbers:
        return self.items[self.strengths > 0]


NO_HISTORY = History(np.empty(0, np.int32), np.empty(0, np.float32), np.empty(0, np.float32))


def strengths_of(histories: list[History], items: int) -> csr_array:
    """(histories, items)."""
    numbers, strengths, _ = map(np.concatenate, zip(*histories, strict=True))
    starts = np.cumsum([0, *(len(history.items) for history in histories)], dtype=np.int32)
    return csr_array((strengths, numbers, starts), (len(histories), items))


class Users:
    def __init__(self, packed: Artifact) -> None:
        self.packed = packed
        self.ids = Ids(Vocabulary(packed.part("ids")))
        self.starts = packed.arrays["starts"]
        self.histories = History(*(packed.arrays[name] for name in History._fields))  # end to end
        self.changed: dict[int, History] = {}
        self._bind(packed.part("columns"))

    def _bind(self, columns: Artifact) -> None:
        self._columns = columns
        self.rerated = columns.arrays["rerated"]  # whose ratings are not those that the imputer learned from
        self.by_taste = unpack_index(columns.part("tastes"), columns.arrays["ties"])

    @classmethod
    def of(cls, ids: list[str], pairs: Pairs, item_ties: NDArray[np.uint64], tastes: Floats) -> "Users":
        tie_ranks = np.argsort(np.argsort(item_ties))
        order = np.argsort(pairs.users.astype(np.int64) << 32 | tie_ranks[pairs.items])
        packed = Artifact(arrays={name: getattr(pairs, name)[order] for name in History._fields})
        packed.arrays["starts"] = np.searchsorted(pairs.users, np.arange(len(ids) + 1, dtype=np.int32))
        columns = Artifact(arrays={"ties": fingerprints(ids), "rerated": np.zeros(len(ids), bool)})
        columns.nest("tastes", pack_index(Index.of(tastes)))
        packed.nest("ids", Vocabulary.of(ids).artifact).nest("columns", with_room(columns, len(ids)))
        return cls(packed)

    def find(self, user_id: str) -> int:
        number = self.ids.number(user_id)
        if not len(self.history(number).items):
            raise NoSuch("user", user_id)
        return number

    def history(self, number: int) -> History:
        """Empty for -1, and for a user who has been deleted."""
        if number in self.changed or number < 0:
            return self.changed.get(number, NO_HISTORY)
        start, end = self.starts[number : number + 2].tolist()
        items, strengths, ratings = self.histories
        return History(items[start:end], strengths[start:end], ratings[start:end])

    def put(self, user_id: str, history: History) -> int:
        number = self.ids.number(user_id)
        old = self.history(number)
        if number < 0:
            number = self.ids.add(user_id)
            if number == len(self.by_taste.ties):
                self._bind(with_room(self._columns, 2 * number))
            self.by_taste.ties[number] = fingerprints([user_id])[0]
        self.changed[number] = history
        self.rerated[number] = self.rerated[number] or not old.rates_as(history)
        return number
