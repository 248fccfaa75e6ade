"""The catalogue as it is now. It numbers the items, and knows nothing of any model."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import chain

import numpy as np

from lacuna.models.arrays import Mask, Numbers, fingerprints
from lacuna.models.artifact import Artifact
from lacuna.models.events import EventLog
from lacuna.models.recommender.data import item_text
from lacuna.models.vocabulary import Strings, Vocabulary
from lacuna.rules.attributes import Attributes
from lacuna.rules.evaluator import Evaluator
from lacuna.serving.search.index import WordIndex
from lacuna.serving.state.overlays import Ids, Texts, with_room
from lacuna.store.datasets import Item
from lacuna_client.errors import NoSuch

Tags = tuple[str, ...]


class Items:
    def __init__(self, packed: Artifact) -> None:
        self.packed = packed
        self.ids = Ids(Vocabulary(packed.part("ids")))
        self.titles = Texts(Strings(packed.part("titles")))
        self.attributes = Texts(Strings(packed.part("attributes")), remembered=0)
        self._tags = Vocabulary(packed.part("tags"))
        self._changed_tags: dict[int, Tags] = {}
        self._changed_members: dict[str, set[int]] = defaultdict(set)
        self._bind(packed.part("columns"))
        self.rules = Evaluator(Attributes(packed.part("rules"), len(self.ties)))
        self.words = WordIndex(packed.part("words"))
        self.unindexed: dict[int, Item] = {}  # whose words have yet to enter the index
        self.matching = lru_cache(64)(self._matching)

    def _bind(self, columns: Artifact) -> None:
        self._columns, arrays = columns, columns.arrays
        self.ties, self.present, self.visible = arrays["ties"], arrays["present"], arrays["visible"]
        self.text_hashes, self._retagged = arrays["text_hashes"], arrays["retagged"]

    @classmethod
    def of(cls, catalogue: Sequence[Item], first: Iterable[str] = ()) -> "Items":
        """The ids in `first` take the first numbers, in order, whether or not they are still stored."""
        stored = {item.item_id: item for item in catalogue}
        ids = list(dict.fromkeys(chain(first, stored)))
        rows = [stored.get(item_id) or Item(item_id, hidden=True) for item_id in ids]
        columns = Artifact(
            arrays={
                "ties": fingerprints(ids),
                "retagged": np.zeros(len(ids), bool),
                "present": np.array([item_id in stored for item_id in ids], bool),
                "visible": np.array([not item.hidden for item in rows], bool),
                "text_hashes": fingerprints(map(text_of, rows)),
            }
        )
        members = defaultdict(list)
        for number, item in enumerate(rows):
            for tag in item.tags:
                members[tag].append(number)
        packed = Artifact(
            arrays={
                "tag_starts": np.cumsum([0, *map(len, members.values())]),
                "tag_members": np.fromiter(chain.from_iterable(members.values()), np.int32),
            }
        )
        packed.nest("tags", Vocabulary.of(members).artifact).nest("ids", Vocabulary.of(ids).artifact)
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
        if self.visible[number] == item.hidden or self._changed_tags.get(number) != item.tags:
            self._retag(number, item.tags)
        self.present[number], self.visible[number] = True, not item.hidden
        self.titles[number], self.attributes[number] = item.title, item.attributes
        self.rules.attributes.put(number, item)
        self.unindexed[number] = item
        return number

    def _retag(self, number: int, tags: Tags) -> None:
        for tag in self._changed_tags.get(number, ()):
            self._changed_members[tag].discard(number)
        for tag in tags:
            self._changed_members[tag].add(number)
        self._changed_tags[number], self._retagged[number] = tags, True
        self.matching.cache_clear()

    def remove(self, number: int) -> None:
        self.present[number] = self.visible[number] = False
        self.rules.attributes.put(number, None)
        self.words.put(number, None)
        self.unindexed.pop(number, None)
        self.matching.cache_clear()

    def backdate(self, events: EventLog) -> None:
        """An item is as old as its first event."""
        self.rules.attributes.backdate(events.items, events.timestamps)

    def among(self, numbers: Numbers | list[int]) -> Mask:
        mask = np.zeros(len(self.ties), bool)
        mask[numbers] = True
        return mask

    def _matching(self, one_of_each: tuple[Tags, ...], all_of: Tags, none_of: Tags) -> Mask:
        """The visible items whose tags pass. Callers share the answer, and must not write to it."""
        mask = self.visible
        for required in filter(None, [*one_of_each, *zip(all_of, strict=True)]):
            mask = mask & self._tagged(required)
        return mask & ~self._tagged(none_of) if none_of else mask

    def _tagged(self, tags: Tags) -> Mask:
        starts, members = self.packed.arrays["tag_starts"], self.packed.arrays["tag_members"]
        mask = self.among([])
        for tag in self._tags.numbers(tags):
            if tag >= 0:
                mask[members[starts[tag] : starts[tag + 1]]] = True
        mask &= ~self._retagged
        for name in self._changed_members.keys() & tags:
            mask[np.fromiter(self._changed_members[name], np.int32)] = True
        return mask


def text_of(item: Item) -> str:
    return item_text(item.title, item.description, item.tags)
