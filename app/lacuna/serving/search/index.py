"""Which items have each term: packed for the snapshot, with live changes laid over it."""

from array import array
from collections import defaultdict
from collections.abc import Iterable
from itertools import count
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from lacuna.models.arrays import Floats, Numbers, Zeros, fingerprints
from lacuna.models.artifact import Artifact
from lacuna.serving.search.lexicon import Lexicon
from lacuna.serving.search.terms import Fields
from lacuna.store.datasets import Item

GONE = -1


class Postings(NamedTuple):
    documents: Numbers
    impacts: Floats


class WordIndex:
    """Postings are only ever added. An edit makes a new document, and the item's old one loses its owner.

    It has no lock of its own. Any number of threads may read, or one may write.
    """

    def __init__(self, packed: Artifact) -> None:
        self.packed, self.lexicon = packed, Lexicon(packed.part("lexicon"))
        arrays = packed.arrays
        self._starts, self._postings = arrays["starts"], Postings(arrays["documents"], arrays["impacts"])
        self._hashes = arrays["hashes"]
        self.owners: Numbers = arrays["owners"]  # each document's item number, and room for more
        self.count = int(np.count_nonzero(self.owners != GONE))  # of items
        self._documents = len(self.owners)
        self._changed: dict[int, tuple[int, int]] = {}  # an item's document, and the hash of its fields
        self._added: dict[str, tuple[array[int], array[float]]] = {}
        self.tallies = Zeros()  # for a search to count in

    @staticmethod
    def pack(items: Iterable[Item | None]) -> Artifact:
        """`items` are in the order of their numbers, with None for a number that has no item."""
        numbering: dict[str, int] = defaultdict(count().__next__)
        terms, impacts, ends, hashes = array("i"), array("f"), array("q", [0]), array("Q")
        for item in items:
            fields = Fields.of(item) if item else None
            own = fields.impacts() if fields else {}
            terms.extend(map(numbering.__getitem__, own))
            impacts.extend(own.values())
            ends.append(len(terms))
            hashes.append(_hash(fields))
        ordered = sorted(numbering)
        ranks = np.argsort(np.array([numbering[term] for term in ordered], np.int32)).astype(np.int32)
        by_term = csr_array((impacts, ranks[np.asarray(terms)], ends), (len(hashes), len(ordered))).tocsc()
        arrays = {
            "starts": by_term.indptr,
            "documents": by_term.indices.astype(np.int32, copy=False),
            "impacts": by_term.data,
            "hashes": np.asarray(hashes),
            "owners": np.where(hashes, np.arange(len(hashes), dtype=np.int32), GONE),
        }
        return Artifact(arrays=arrays).nest("lexicon", Lexicon.pack(ordered))

    def put(self, number: int, item: Item | None) -> None:
        """Add or replace an item, or with None remove it."""
        fields = Fields.of(item) if item else None
        packed = (number, self._hashes.item(number)) if number < len(self._hashes) else (GONE, 0)
        old, old_hash = self._changed.get(number, packed)
        if (new_hash := _hash(fields)) == old_hash:
            return
        if old_hash:
            self.owners[old] = GONE
            self.count -= 1
        self._changed[number] = (self._add(number, fields) if fields else GONE), new_hash

    def postings(self, term: str) -> list[Postings]:
        number = self.lexicon.number(term)
        packed = range(number, number + 1) if number >= 0 else range(0)
        return self._gather(packed, [term] if term in self._added else [])

    def postings_under(self, prefix: str) -> list[Postings]:
        return self._gather(*self.lexicon.beginning(prefix))

    def frequency(self, term: str) -> int:
        """How many items have the term."""
        return sum(int(np.count_nonzero(self.owners[own.documents] != GONE)) for own in self.postings(term))

    def has(self, term: str) -> bool:
        return any(self.owners[document] != GONE for own in self.postings(term) for document in own.documents)

    def _add(self, number: int, fields: Fields) -> int:
        document = self._documents
        if document == len(self.owners):
            self.owners = np.append(self.owners, np.full(document // 4 + 64, GONE, np.int32))
        self.owners[document] = number
        self._documents += 1
        self.count += 1
        for term, impact in fields.impacts().items():
            if term not in self._added:
                self._added[term] = array("i"), array("f")
                self.lexicon.add(term)
            documents, impacts = self._added[term]
            documents.append(document)
            impacts.append(impact)
        return document

    def _gather(self, packed: range, added: list[str]) -> list[Postings]:
        found = []
        if packed:
            own = slice(self._starts.item(packed.start), self._starts.item(packed.stop))
            found.append(Postings(self._postings.documents[own], self._postings.impacts[own]))
        if added:  # copied, since an array that is being viewed cannot grow
            documents, impacts = map(b"".join, zip(*map(self._added.__getitem__, added), strict=True))
            found.append(Postings(np.frombuffer(documents, np.int32), np.frombuffer(impacts, np.float32)))
        return found


def _hash(fields: Fields | None) -> int:
    """Zero is for no item."""
    return int(fingerprints([repr(tuple(fields))])[0]) if fields else 0
