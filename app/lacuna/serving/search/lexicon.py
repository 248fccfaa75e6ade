"""Every term of the catalogue, found by its spelling, by its beginning or by a misspelling.

Misspellings are found as in SymSpell: two words are close if leaving a letter out of each makes them one.
"""

from array import array
from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from zlib import crc32

import numpy as np
from rapidfuzz import process
from rapidfuzz.distance import OSA

from lacuna.models.artifact import Artifact
from lacuna.models.vocabulary import Vocabulary

SHORTEST, LONGEST = 4, 30  # of a word that may have been misspelt
TWO_TYPOS = 8  # letters, from which a word may have two
MOST_COMPARED = 2_000  # words that begin alike, in looking for one with two typos
REMEMBERED = 2**14  # look-ups of each kind

_LAST = chr(0x10FFFF)


class Lexicon:
    """The packed terms are numbered in sorted order, so those with one beginning are a range."""

    def __init__(self, packed: Artifact) -> None:
        self.packed = Vocabulary(packed.part("terms"))
        self._variants, self._owners = packed.arrays["variants"], packed.arrays["owners"]
        self._added: list[str] = []  # sorted
        self._added_variants: dict[int, list[str]] = defaultdict(list)
        self.number = lru_cache(REMEMBERED)(self.packed.number)
        self._packed_range = lru_cache(REMEMBERED)(self._find_range)
        self._packed_near = lru_cache(REMEMBERED)(self._find_near)

    @staticmethod
    def pack(terms: list[str]) -> Artifact:
        variants, owners = array("I"), array("i")
        for number, term in enumerate(terms):
            if len(term) >= SHORTEST and _is_spelt(term):
                variants.extend(own := _variants(term))
                owners.extend([number] * len(own))
        order = np.argsort(variants)
        arrays = {"variants": np.asarray(variants)[order], "owners": np.asarray(owners)[order]}
        return Artifact(arrays=arrays).nest("terms", Vocabulary.of(terms).artifact)

    def add(self, term: str) -> None:
        """Call it once for a term that has come up since packing, whether or not that is packed too."""
        insort(self._added, term)
        if len(term) >= SHORTEST and _is_spelt(term):
            for variant in _variants(term):
                self._added_variants[variant].append(term)

    def beginning(self, prefix: str) -> tuple[range, list[str]]:
        """The numbers of the packed terms that begin so, and the added terms that do."""
        added = self._added[bisect_left(self._added, prefix) : bisect_left(self._added, prefix + _LAST)]
        return self._packed_range(prefix), added

    def near(self, word: str) -> list[str]:
        """The terms that are one typo away: a letter dropped, added, changed or swapped with the next."""
        if len(word) < SHORTEST - 1 or not _is_spelt(word):
            return []
        near = self._packed_near(word)
        if self._added_variants:
            added = {term for variant in _variants(word) for term in self._added_variants.get(variant, ())}
            near = sorted({*near, *_within(1, word, added)})
        if len(word) > SHORTEST:
            return near
        return [term for term in near if set(word) <= set(term)]  # any short word is a letter from many

    def far(self, word: str) -> list[str]:
        """The terms that are two typos away, of which neither is in the first two letters."""
        if len(word) < TWO_TYPOS or not _is_spelt(word):
            return []
        for length in range(2, TWO_TYPOS):
            packed, added = self.beginning(word[:length])
            if len(packed) + len(added) <= MOST_COMPARED:
                return _within(2, word, [*map(self.packed.__getitem__, packed), *added])
        return []

    def _find_range(self, prefix: str) -> range:
        return range(bisect_left(self.packed, prefix), bisect_left(self.packed, prefix + _LAST))

    def _find_near(self, word: str) -> list[str]:
        variants = np.array(_variants(word), np.uint32)
        bounds = (self._variants.searchsorted(variants, side).tolist() for side in ("left", "right"))
        owners = {
            owner for start, end in zip(*bounds, strict=True) for owner in self._owners[start:end].tolist()
        }
        return _within(1, word, map(self.packed.__getitem__, owners))


def _is_spelt(term: str) -> bool:
    """A number or a code that is one character out is another thing, not a typo."""
    return len(term) <= LONGEST and term[0].isalpha() and not any(map(str.isdigit, term))


def _variants(word: str) -> list[int]:
    shorter = {word[:place] + word[place + 1 :] for place in range(len(word))}
    return [crc32(variant.encode()) for variant in (word, *shorter)]


def _within(typos: int, word: str, terms: Iterable[str]) -> list[str]:
    found = process.extract(word, list(terms), scorer=OSA.distance, score_cutoff=typos, limit=None)
    return sorted({term for term, distance, _ in found if distance})
