"""The terms that an item is found by and that a query asks for, in any script."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import orjson
import regex

from lacuna.store.datasets import Item

CODE = "#"  # begins the term of an id or a SKU; no word has it
CODE_ATTRIBUTES = frozenset({"sku", "skus", "gtin", "ean", "upc", "isbn", "mpn", "barcode"})
NAME_ATTRIBUTES = frozenset({"brand", "vendor", "manufacturer", "author", "artist"})
DESCRIPTION_CHARACTERS = 5_000

LABEL_IMPACT = 0.6  # of a tag or a brand, where that of a short title's first word is near 1
DESCRIPTION_IMPACT = 0.5

_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
_RUN = regex.compile(rf"({_UNSPACED}+)|([[\p{{L}}\p{{N}}\p{{M}}']--{_UNSPACED}]+)", regex.V1)
_ASCII_WORD = re.compile(r"[a-z0-9']+")
_ACCENT = re.compile("[\u0300-\u036f\u0591-\u05c7\u064b-\u065f\ufe0f]")  # with Hebrew's and Arabic's vowels
_SEPARATOR = re.compile(r"[\s_-]+")
_PLAIN = str.maketrans({"’": "'", "ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe"})


class Fields(NamedTuple):
    """All that search reads of an item. Other attributes, such as price and stock, change nothing."""

    title: str
    labels: str
    description: str
    codes: tuple[str, ...]

    @classmethod
    def of(cls, item: Item) -> "Fields":
        labels, codes = list(item.tags), [item.item_id]
        for name, value in sorted(orjson.loads(item.attributes or "{}").items()):
            if (last := _SEPARATOR.split(name.lower())[-1]) in CODE_ATTRIBUTES:  # as in "Variant SKU"
                codes += _spellings(value)
            elif last in NAME_ATTRIBUTES:
                labels += _spellings(value)
        return cls(item.title, ", ".join(labels), item.description[:DESCRIPTION_CHARACTERS], tuple(codes))

    def impacts(self) -> dict[str, float]:
        """How strongly each term speaks of the item, up to 1. None depends on any other item."""
        counts = Counter(indexed(self.description))
        damping = 0.4 + counts.total() / 200  # BM25's saturation, which longer texts reach later
        impacts = {term: DESCRIPTION_IMPACT * count / (count + damping) for term, count in counts.items()}
        impacts |= dict.fromkeys(indexed(self.labels), LABEL_IMPACT)
        title = dict.fromkeys(indexed(self.title))
        brevity = 0.8 + 0.8 / (3 + len(title))
        impacts |= {term: brevity * (0.8 + 1.6 / (8 + place)) for place, term in enumerate(title)}
        return impacts | dict.fromkeys(map(code, self.codes), 1.0)


def code(text: str) -> str:
    """The term of an id or a SKU, whatever its case, spaces and hyphens."""
    return CODE + _SEPARATOR.sub("", text.casefold())


def indexed(text: str) -> list[str]:
    """A script without spaces gives each character and each pair. "L'Oréal" gives loreal and oreal."""
    if text.isascii() and "'" not in text:
        return _ASCII_WORD.findall(text.lower())
    terms: list[str] = []
    for unspaced, word in _RUN.findall(_folded(text)):
        terms += [*unspaced, *_pairs(unspaced)] if unspaced else [word.replace("'", "")]
        if "'" in word:
            terms += [part for part in word.split("'") if len(part) > 2]
    return list(filter(None, terms))


def asked(text: str) -> list[str]:
    terms: list[str] = []
    for unspaced, word in _RUN.findall(_folded(text)):
        terms += _pairs(unspaced) if len(unspaced) > 1 else [unspaced or word.replace("'", "")]
    return list(filter(None, terms))


def _folded(text: str) -> str:
    """Without case, accents or full-width forms."""
    bare = _ACCENT.sub("", unicodedata.normalize("NFKD", text.replace("™", " ")).casefold())
    return unicodedata.normalize("NFC", bare.translate(_PLAIN))


def _pairs(characters: str) -> Iterator[str]:
    return map("".join, pairwise(characters))


def _spellings(value: Any) -> list[str]:
    return [str(one) for one in (value if isinstance(value, list) else [value]) if type(one) in (str, int)]
