"""A recommender's arrays under the catalogue's numbers, with items that came or changed since training."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np

from lacuna.models.arrays import Floats, Numbers, fingerprints
from lacuna.models.artifact import Artifact
from lacuna.models.recommender.model import Recommender
from lacuna.models.recommender.ranker import Live, Ranker
from lacuna.models.recommender.trends import Trends
from lacuna.models.retrieval.cells import Cells
from lacuna.models.retrieval.index import Index
from lacuna.serving.state.catalogue import Items, text_of
from lacuna.serving.state.overlays import pack_index, padded, put_rows, unpack_index
from lacuna.store.datasets import Item
from lacuna_client.errors import NotTrained

FRESH = 512  # the latest items added since training, which the ranker is offered


class Encoded(NamedTuple):
    """Texts' embeddings, and the factors and bias that they alone would give."""

    embeddings: Floats
    factors: Floats
    bias: Floats


class ItemVectors:
    def __init__(
        self, packed: Artifact, items: Items, model: Recommender | None, cells: Mapping[str, Cells]
    ) -> None:
        self.packed, self._items, self._cells = packed, items, cells
        self._trained = len(model.items) if model else 0
        self._ranker = Ranker(model) if model else None
        self.ranks_next = bool(self._ranker and self._ranker.ranks_next)
        self._bind(packed)
        self.moved: set[int] = set()  # those that may have entered a list stored with the snapshot
        stale = items.present & (items.text_hashes != self._placed)
        self.unplaced = dict.fromkeys(np.flatnonzero(stale).tolist())  # waiting for the encoder, oldest first

    def _bind(self, columns: Artifact) -> None:
        self._columns, arrays, ties = columns, columns.arrays, self._items.ties
        self.bias, self.popularity, self._placed = arrays["bias"], arrays["popularity"], arrays["placed"]
        self.by_factors = unpack_index(columns.part("factors"), ties, self._cells.get("factors"))
        self.by_embedding = unpack_index(columns.part("embeddings"), ties, self._cells.get("embeddings"))

    @classmethod
    def of(cls, items: Items, model: Recommender | None) -> Self:
        """The catalogue must number the model's items as the model does."""
        nothing = np.zeros((0, 0), np.float32)
        columns = Artifact(
            arrays={
                "placed": model.text_hashes if model else np.zeros(0, np.uint64),
                "bias": model.bias if model else np.zeros(0, np.float32),
                "popularity": np.asarray(model.popularity if model else [], np.float32),
            }
        )
        columns.nest("factors", pack_index(Index.of(model.factors if model else nothing)))
        columns.nest("embeddings", pack_index(Index.of(model.embeddings if model else nothing)))
        return cls(padded(columns, len(items.ties)), items, model, {})

    def follow(self, number: int, was_visible: bool) -> None:
        """Note that the catalogue has added, changed or removed this item."""
        items = self._items
        if len(self.bias) < len(items.ties):
            self._bind(padded(self._columns, len(items.ties)))
        if items.visible[number] and not was_visible:
            self.moved.add(number)
        if number >= items.ids.packed_count:
            for index in (self.by_factors, self.by_embedding):
                if index.cells:
                    index.cells.loosen(np.array([number], np.int32))
        if not items.present[number]:
            self.unplaced.pop(number, None)
        elif items.text_hashes[number] != self._placed[number]:
            self.unplaced[number] = None

    @property
    def ranker(self) -> Ranker:
        if not self._ranker:
            raise NotTrained("recommender")
        return self._ranker

    def live(self, trends: Trends) -> Live:
        """What the ranker reads beside its model."""
        count = len(self._items.ids)
        fresh = np.arange(max(self._trained, count - FRESH), count, dtype=np.int32)
        return Live(self.by_factors, self.bias, trends, fresh)

    def place(self, items: Sequence[Item], encoded: Encoded) -> None:
        """Give items the vectors of their text. One that the model learned from likes keeps its factors."""
        numbers: Numbers = self._items.ids.numbers(item.item_id for item in items)
        put_rows(self.by_embedding, numbers, encoded.embeddings)
        cold = self.popularity[numbers] == 0
        put_rows(self.by_factors, numbers[cold], encoded.factors[cold])
        self.bias[numbers[cold]] = encoded.bias[cold]
        self.moved.update(numbers[cold].tolist())
        self._placed[numbers] = fingerprints(map(text_of, items))
        for number in numbers[self._items.text_hashes[numbers] == self._placed[numbers]].tolist():
            self.unplaced.pop(number, None)


def encode(items: Sequence[Item], model: Recommender) -> Encoded:
    """The slow half of `ItemVectors.place`, which needs no lock."""
    embeddings = model.embed(list(map(text_of, items)))
    return Encoded(embeddings, *model.place(embeddings))
