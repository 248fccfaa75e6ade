"""The catalogue as it is now. It numbers the items, and knows nothing of any model."""

from collections.abc import Iterable, Sequence
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from lacuna.models.arrays import Numbers, fingerprints
from lacuna.models.artifact import Artifact
from lacuna.models.events import EventLog
from lacuna.models.recommender.data import item_text
from lacuna.models.retrieval.ranked import Ties
from lacuna.models.vocabulary import Strings, Vocabulary
from lacuna.rules.attributes import Attributes
from lacuna.rules.evaluator import Evaluator
from lacuna.serving.search.index import WordIndex
from lacuna.serving.state.overlays import Ids, Texts, with_room
from lacuna.serving.state.tags import TagIndex
from lacuna.store.datasets import Item
from lacuna_client.errors import NoSuch


class Items:
    def __init__(self, packed: Artifact) -> None:
        self.packed = packed
        self.ids = Ids(Vocabulary(packed.part("ids")))
        self.titles = Texts(Strings(packed.part("titles")))
        self.attributes = Texts(Strings(packed.part("attributes")), remembered=0)
        self.tags = TagIndex(packed.part("tags"))
        self._bind(packed.part("columns"))
        self.rules = Evaluator(Attributes(packed.part("rules"), len(self.ties)))
        self.words = WordIndex(packed.part("words"))
        self.unindexed: dict[int, Item] = {}  # whose words have yet to enter the index

    def _bind(self, columns: Artifact) -> None:
        self._columns, arrays = columns, columns.arrays
        self.ties, self.present, self.visible = arrays["ties"], arrays["present"], arrays["visible"]
        self.text_hashes = arrays["text_hashes"]

    @classmethod
    def of(cls, catalogue: Sequence[Item], first: Iterable[str] = ()) -> "Items":
        """The ids in `first` take the first numbers, in order, whether or not they are still stored."""
        stored = {item.item_id: item for item in catalogue}
        ids = list(dict.fromkeys(chain(first, stored)))
        rows = [stored.get(item_id) or Item(item_id, hidden=True) for item_id in ids]
        columns = Artifact(
            arrays={
                "ties": fingerprints(ids),
                "present": np.array([item_id in stored for item_id in ids], bool),
                "visible": np.array([not item.hidden for item in rows], bool),
                "text_hashes": fingerprints(map(text_of, rows)),
            }
        )
        packed = Artifact(arrays={"by_tie": columns.arrays["ties"].argsort()})
        packed.nest("tags", TagIndex.pack(item.tags for item in rows)).nest(
            "ids", Vocabulary.of(ids).artifact
        )
        packed.nest("titles", Strings.of(item.title for item in rows).artifact)
        packed.nest("attributes", Strings.of(item.attributes for item in rows).artifact)
        columns = with_room(columns, len(ids))
        by_number = [*map(stored.get, ids), *[None] * (len(columns.arrays["ties"]) - len(ids))]
        packed.nest("rules", Attributes.pack(by_number)).nest("words", WordIndex.pack(by_number))
        return cls(packed.nest("columns", columns))

    def __contains__(self, item_id: str) -> bool:
        return (number := self.ids.number(item_id)) >= 0 and self.present[number]

    def find(self, item_id: str) -> int:
        if item_id not in self:
            raise NoSuch("item", item_id)
        return self.ids.number(item_id)

    def put(self, item: Item) -> int:
        """An id that was deleted comes back under a new number, of which no model knows anything."""
        number = self.ids.number(item.item_id)
        if item.item_id not in self:
            number = self.ids.add(item.item_id)
            if number == len(self.ties):
                self._bind(with_room(self._columns, 2 * number))
                self.rules.attributes.resize(len(self.ties))
            self.ties[number] = fingerprints([item.item_id])[0]
        self.text_hashes[number] = fingerprints([text_of(item)])[0]
        self.tags.put(number, item.tags)
        self.present[number], self.visible[number] = True, not item.hidden
        self.titles[number], self.attributes[number] = item.title, item.attributes
        self.rules.attributes.put(number, item)
        self.unindexed[number] = item
        return number

    def remove(self, number: int) -> None:
        self.present[number] = self.visible[number] = False
        self.rules.attributes.put(number, None)
        self.words.put(number, None)
        self.unindexed.pop(number, None)

    def first_seen(self, numbers: Numbers) -> NDArray[np.float64]:
        """In epoch seconds, and 0 where it is not known."""
        return np.nan_to_num(self.rules.attributes.first_seen[numbers])

    def share_tagged(self, tag: str) -> float:
        """About what share of the items have this tag."""
        return self.tags.count(tag) / max(self.ids.packed_count, 1)

    def backdate(self, events: EventLog) -> None:
        """An item is as old as its first event."""
        self.rules.attributes.backdate(events.items, events.timestamps)

    def with_ties(self, starts: Ties, ends: Ties) -> Numbers:
        """The items whose tie-breaks lie in any of these ranges, which are sorted and apart."""
        order, packed = self.packed.arrays["by_tie"], self.ids.packed_count
        firsts, lasts = (self.ties[:packed].searchsorted(of, sorter=order).tolist() for of in (starts, ends))
        found = [order[first:last] for first, last in zip(firsts, lasts, strict=True)]
        added = self.ties[packed : len(self.ids)]
        inside = starts.searchsorted(added, "right") > ends.searchsorted(added, "right")
        return np.concatenate([packed + np.flatnonzero(inside), *found], dtype=np.int32)


def text_of(item: Item) -> str:
    return item_text(item.title, item.description, item.tags)
