"""The catalogue as it is now. The recommender's items come first, under the recommender's numbers."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain

import numpy as np

from lacuna.models.arrays import Floats, Mask, Numbers, fingerprints
from lacuna.models.artifact import Artifact
from lacuna.models.recommender.data import item_text
from lacuna.models.recommender.model import Recommender
from lacuna.models.retrieval.index import Index
from lacuna.models.vocabulary import Strings, Vocabulary
from lacuna.serving.state.overlays import Ids, Texts, pack_index, put_rows, unpack_index, with_room
from lacuna.store.datasets import Item
from lacuna_client.errors import NoSuch

Tags = tuple[str, ...]
Encoded = tuple[Floats, Floats, Floats]  # embeddings, and the factors and bias that they alone would give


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
        self.moved: set[int] = set()  # those that may have entered a list computed with the snapshot
        self.unplaced = dict.fromkeys(
            np.flatnonzero(self.present & (self._text != self._placed_text)).tolist()
        )
        self.matching = lru_cache(64)(self._matching)

    def _bind(self, columns: Artifact) -> None:
        self._columns, arrays = columns, columns.arrays
        self.ties, self.present, self.visible = arrays["ties"], arrays["present"], arrays["visible"]
        self.bias, self.popularity = arrays["bias"], arrays["popularity"]
        self._text, self._placed_text = arrays["text"], arrays["placed_text"]  # fingerprints
        self.marks = arrays["marks"]  # fingerprints of the id, and of any text that gave the item its factors
        self._retagged = arrays["retagged"]
        self.by_factors = unpack_index(columns.part("factors"), self.ties)
        self.by_meaning = unpack_index(columns.part("embeddings"), self.ties)
        self.by_offsets = Index.of(np.empty((len(self.ties), 0), np.float32), self.ties)

    @classmethod
    def of(cls, catalogue: Sequence[Item], model: Recommender | None) -> "Items":
        stored = {item.item_id: item for item in catalogue}
        ids = list(dict.fromkeys(chain(model.items if model else (), stored)))
        rows = [stored.get(item_id) or Item(item_id, hidden=True) for item_id in ids]
        nothing, ties = np.zeros((0, 0), np.float32), fingerprints(ids)
        columns = Artifact(
            arrays={
                "ties": ties,
                "marks": ties,
                "retagged": np.zeros(len(ids), bool),
                "present": np.array([item_id in stored for item_id in ids], bool),
                "visible": np.array([not item.hidden for item in rows], bool),
                "text": fingerprints(map(_text, rows)),
                "placed_text": model.text_hashes if model else np.zeros(0, np.uint64),
                "bias": model.bias if model else np.zeros(0, np.float32),
                "popularity": np.asarray(model.popularity if model else [], np.float32),
            }
        )
        columns.nest("factors", pack_index(Index.of(model.factors if model else nothing)))
        columns.nest("embeddings", pack_index(Index.of(model.embeddings if model else nothing)))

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
        return cls(packed.nest("columns", with_room(columns, len(ids))))

    def find(self, item_id: str) -> int:
        number = self.ids.number(item_id)
        if number < 0 or not self.present[number]:
            raise NoSuch("item", item_id)
        return number

    def ensure(self, item_id: str) -> int:
        """The number of an item that feedback names, which is thereby in the catalogue."""
        number = self.ids.number(item_id)
        return number if number >= 0 and self.present[number] else self.put(Item(item_id))

    def put(self, item: Item) -> int:
        """All but the item's vectors change at once. Those wait in `unplaced` for the encoder."""
        number = self.ids.number(item.item_id)
        if number < 0:
            number = self.ids.add(item.item_id)
            if number == len(self.ties):
                self._bind(with_room(self._columns, 2 * number))
            self.ties[number] = self.marks[number] = fingerprints([item.item_id])[0]
        self._text[number] = fingerprints([_text(item)])[0]
        if not item.hidden and not self.visible[number]:
            self.moved.add(number)
        self.present[number], self.visible[number] = True, not item.hidden
        self.titles[number], self.attributes[number] = item.title, item.attributes
        for tag in self._changed_tags.get(number, ()):
            self._changed_members[tag].discard(number)
        for tag in item.tags:
            self._changed_members[tag].add(number)
        self._changed_tags[number], self._retagged[number] = item.tags, True
        if self._text[number] != self._placed_text[number]:
            self.unplaced[number] = None
        self.matching.cache_clear()
        return number

    def remove(self, item_id: str) -> None:
        if (number := self.ids.number(item_id)) >= 0:
            self.present[number] = self.visible[number] = False
            self.unplaced.pop(number, None)
            self.matching.cache_clear()

    def place(self, items: Sequence[Item], encoded: Encoded) -> None:
        """Give items the vectors of their text. One that the model learned from likes keeps its factors."""
        numbers = self.ids.numbers(item.item_id for item in items)
        embeddings, factors, bias = encoded
        put_rows(self.by_meaning, numbers, Index.of(embeddings))
        cold = self.popularity[numbers] == 0
        put_rows(self.by_factors, numbers[cold], Index.of(factors[cold]))
        self.bias[numbers[cold]] = bias[cold]
        self.moved.update(numbers[cold].tolist())
        self._placed_text[numbers] = fingerprints(map(_text, items))
        self.marks[numbers[cold]] = (self.ties[numbers] ^ self._placed_text[numbers])[cold]
        for number in numbers[self._text[numbers] == self._placed_text[numbers]].tolist():
            self.unplaced.pop(number, None)

    def among(self, numbers: Numbers | list[int]) -> Mask:
        mask = np.zeros(len(self.ties), bool)
        mask[numbers] = True
        return mask

    def _matching(self, any_of: Tags, all_of: Tags, none_of: Tags) -> Mask:
        """The visible items whose tags pass. Callers share the answer, and must not write to it."""
        mask = self.visible
        for required in filter(None, [any_of, *zip(all_of, strict=True)]):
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


def encode(items: Sequence[Item], model: Recommender) -> Encoded:
    """The slow half of `Items.place`, which needs no lock."""
    embeddings = model.embed(list(map(_text, items)))
    return embeddings, *model.place(embeddings)


def _text(item: Item) -> str:
    return item_text(item.title, item.description, item.tags)
