"""A description as tokens, and the places where a phrase may be cut out of it."""

import html
from collections.abc import Iterable
from functools import lru_cache
from typing import TypeVar
from zlib import crc32

import numpy as np
import regex
from numpy.typing import NDArray

from lacuna.models.arrays import Mask
from lacuna.models.text.words import is_word, split
from lacuna.models.titles.grammar import GOVERNING, RELATIONS, VAGUE, grammar_of
from lacuna.models.titles.library import stem

MAX_TOKENS = 400
READ_CHARACTERS = 20 * MAX_TOKENS  # markup included
EDGE = 0  # the key of what lies before and after a text

Keys = NDArray[np.uint64]
Value = TypeVar("Value", bound=np.generic)

_HIDDEN = regex.compile(r"<(script|style)\b.*?(?:</\1>|$)|https?://\S+|[{}]", regex.I | regex.S)
_BLOCK = regex.compile(r"</?(?:br|div|h\d|li|p|td|tr|ul)\b[^<>]*>", regex.I)
_TAG = regex.compile(r"</?[a-zA-Z][^<>]*>")
_NEW_LINE = regex.compile(r"\n(?![ \t]*\p{Ll})")  # before a small letter, a line was only wrapped
_STOP = regex.compile(r"[.!?;][^\w\s]*(?:\s|$)|[。！？；|•]")
_APART_AFTER = regex.compile(r"""[\s)\]。，、！？；：]|[,.;:!?"'”’]+(?:[\s)]|$)""")
_APART_BEFORE = regex.compile(r"""(?:^|\s)["'“‘*]+$|[\s(\[。，、！？；：]$""")
_WORD_LETTER = regex.compile(r"\p{L}")


class Passage:
    """Every array has an entry for each token."""

    def __init__(self, description: str) -> None:
        self.tokens = tokens = split(_plain(description))[:MAX_TOKENS]
        self.lower = lower = [token.lower() for token in tokens]
        self.grammar = grammar = grammar_of(lower)
        self.keys, self.stems = keys_of(lower), np.array(list(map(stem, lower)), np.int64)
        self.is_word, self.is_number = _mask(map(is_word, tokens)), _mask(t[0].isdigit() for t in tokens)

        # "T" in "T-shirt" is bound to what follows, and so are "5" in "5%" and "C" in "C++".
        bound_after = following(~self.is_word & ~_mask(map(_APART_AFTER.match, tokens)))
        bound_before = preceding(~self.is_word & ~_mask(map(_APART_BEFORE.search, tokens)))
        lettered = preceding(self.is_word) & _mask(token in ("A", "I") for token in tokens)  # "vitamin A"
        free = ~(bound_before | bound_after | lettered)
        self.is_article, self.is_link, self.is_clausal, self.is_negation = (
            _mask(word in words for word in lower) & free for words in grammar[:4]
        )
        self.is_function = self.is_article | self.is_link | self.is_clausal | self.is_negation
        self.is_content = self.is_word & ~self.is_function

        self.is_break = ~self.is_word & _mask(" " in token for token in tokens)  # as ", " is, and "-" is not
        initial = _mask(len(token) == 1 and token.isupper() for token in tokens)  # "E. coli"
        # But not in "with vitamin E. Shake well".
        plain, capitalised = _mask(map(str.islower, tokens)), _mask(map(str.istitle, tokens))
        initial &= ~(preceding(self.is_content & plain) & following(following(capitalised)))
        self.is_stop = _mask(map(_STOP.search, tokens)) & ~self.is_word & ~preceding(initial)
        self.sentence = np.cumsum(self.is_stop)
        self.opens_sentence = preceding(self.is_stop, True)

        # Cutting "not waterproof", "gluten free", "400 lumen" or "50% off" in two states something else.
        places = np.arange(len(tokens))
        ends_denial = self.is_stop | _mask(token.startswith(",") or token == "but" for token in lower)
        linked = free & following(self.is_link)
        verbs = free & _mask(word.endswith("s") for word in lower)
        relates = _mask(word in RELATIONS for word in lower) & (linked | verbs)
        self.is_denied = _latest(self.is_negation | relates, places) > _latest(ends_denial, places)
        measures = self.is_number & following(self.is_content)
        freed = following(_mask(word == "free" for word in lower))
        self.may_start = (self.is_content | self.is_article) & ~bound_before & ~self.is_denied
        self.may_start &= ~preceding(measures | freed | _mask(token == "% " for token in tokens))
        self.may_end = self.is_content & ~bound_after & ~measures & ~freed & ~relates
        governs = linked & _mask(map(_governs, lower))  # "lined with" is whole only between two phrases
        self.may_start, self.may_end = self.may_start & ~governs, self.may_end & ~governs
        self.has_letters = _mask(map(_WORD_LETTER.search, tokens))
        self.is_telling = self.is_content & self.has_letters & _mask(word not in VAGUE for word in lower)

    def __len__(self) -> int:
        return len(self.tokens)


def keys_of(lower: Iterable[str]) -> Keys:
    """A hash of each lower-case token, the same in every process."""
    return np.fromiter(map(_key, lower), np.uint64)


def preceding(values: NDArray[Value], first: object = 0) -> NDArray[Value]:
    """For each token, the value of the one before it."""
    return np.concatenate([np.array([first], values.dtype), values])[:-1]


def following(values: NDArray[Value], last: object = 0) -> NDArray[Value]:
    return np.concatenate([values, np.array([last], values.dtype)])[1:]


@lru_cache(maxsize=1 << 16)
def _key(token: str) -> int:
    return crc32(token.encode()) + 1


def _plain(description: str) -> str:
    """Without markup, and with a semicolon wherever a paragraph or a line ended."""
    text = _BLOCK.sub("\n\n", _HIDDEN.sub("", description[:READ_CHARACTERS]))
    return _NEW_LINE.sub("; ", html.unescape(_TAG.sub("", text)).strip())


def _governs(word: str) -> bool:
    return word in GOVERNING or (len(word) > 4 and word.endswith("ed") and not word.endswith("eed"))


def _mask(values: Iterable[object]) -> Mask:
    return np.fromiter(map(bool, values), bool)


def _latest(marked: Mask, places: NDArray[np.intp]) -> NDArray[np.intp]:
    """The last marked place up to each place, or -1."""
    return np.maximum.accumulate(np.where(marked, places, -1))
