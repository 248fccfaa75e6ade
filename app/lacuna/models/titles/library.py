"""The titles that the model was trained on, as word numbers, and what they show of each word."""

import math
import unicodedata
from collections import Counter
from collections.abc import Iterable
from functools import partial
from zlib import crc32

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import rel_entr

from lacuna.models.arrays import Floats
from lacuna.models.artifact import Artifact
from lacuna.models.text.words import END, WILDCARD, Lexicon, is_word, join
from lacuna.models.titles.claims import brands, general_pieces
from lacuna.models.titles.decoder import Words
from lacuna.models.titles.grammar import NUMERALS, grammar_of
from lacuna_client.errors import Conflict

SHORT = 3  # letters of a word that may come twice in a title, as "of" and "the" do
RECOGNISABLE = 4  # words of a title that is still a copy inside a longer one
DESCRIPTIVE = 0.6  # titles that share fewer of their words are names, as those of films are
LEAST_SURPRISE = 3.0  # nats, for words to count as shared beyond chance
TRAITS = np.dtype(
    [
        ("stem", np.uint32),  # shared by "network" and "networks", so that a title has only one
        ("substance", np.float32),  # about 1; little for a short word, and zero for punctuation
        ("is_word", np.bool_),
        ("is_content", np.bool_),  # a word, and no function word
        ("is_number", np.bool_),
        ("is_brand", np.bool_),  # or a word of one brand's names
        ("joins", np.bool_),  # a hyphen or the like, inside a compound
        ("brackets", np.int8),  # opened, less those closed
        ("max_uses", np.int8),
    ],
    align=True,
)


class Library:
    def __init__(self, network: Artifact) -> None:
        self.lexicon = Lexicon.from_artifact(network.part("lexicon"))
        self.words, bounds = network.arrays["words"], network.arrays["bounds"]
        self.starts = bounds[:-1]
        # A title runs to the first END of its item's text.
        ends = np.append(np.flatnonzero(self.words == END), len(self.words))
        self.lengths = np.minimum(ends[np.searchsorted(ends, self.starts)], bounds[1:]) - self.starts
        self.titled = np.flatnonzero(self.lengths)
        if not len(self.titled):
            raise Conflict("The recommender was trained on no titles. Give some items a title, and retrain.")

        size, keys = len(self.lexicon), list(self.lexicon.keys)
        titles, self.text = self.unpack(self.titled)
        having = np.bincount(np.unique(titles * size + self.text) % size, minlength=size)
        self.shares = having / len(self.titled)  # of titles that have each word
        self.grammar = grammar_of(Counter(dict(zip(keys, having.tolist(), strict=True))))
        # Mean uses in a title that has the word; a rare word's mean is chance.
        uses = np.where(self.shares > 0.01, np.bincount(self.text, minlength=size) / np.maximum(having, 1), 1)
        self.traits = np.array(list(map(partial(_traits, self.grammar.words), keys, uses.tolist())), TRAITS)
        self.traits["max_uses"][WILDCARD] = 0

        is_content, is_number = self.traits["is_content"], self.traits["is_number"]
        is_brand, branded = brands(
            self.text, is_content, np.array([key in self.grammar.links for key in keys])
        )
        self.traits["is_brand"] = is_brand
        pieces = general_pieces(self.text, is_content, is_number, branded)
        self._general_starts, self.general_lengths = np.zeros((2, len(self.starts)), np.intp)
        self._general_starts[self.titled], self.general_lengths[self.titled] = pieces.starts, pieces.sizes

        # By Good and Turing's reasoning, the chance that two others have a word of a new title.
        plain = self.text[(is_content & ~is_number)[self.text]]
        self.descriptive = bool(np.count_nonzero(having[plain] > 2) > DESCRIPTIVE * len(plain))

        self._hashes = {hash(self.title(item).tobytes()) for item in self.titled.tolist()}
        dated = pieces.whole & (pieces.sizes < self.lengths[self.titled])  # the same name without its year
        self._hashes.update(
            hash(self.text[start : start + n].tobytes())
            for start, n, _ in np.column_stack(pieces)[dated].tolist()
        )

    def general(self, items: Words) -> tuple[NDArray[np.intp], Words]:
        """As `unpack`, but of the part of each title that claims no brand or number."""
        sizes = self.general_lengths[items] + 1
        rows, places = spans(self._general_starts[items], sizes)
        words = self.text[places]
        words[sizes.cumsum() - 1] = END
        return rows, words

    def unpack(self, items: Words) -> tuple[NDArray[np.intp], Words]:
        """Which of `items` each word is from, and their titles one after another, each with its END."""
        rows, places = spans(self.starts[items], self.lengths[items] + 1)
        return rows, self.words[places]

    def title(self, item: int) -> Words:
        return self.words[self.starts[item] : self.starts[item] + self.lengths[item]]

    def is_title(self, tokens: Iterable[str]) -> bool:
        words = np.array(self.lexicon.numbers(tokens), self.words.dtype)
        return WILDCARD not in words and hash(words.tobytes()) in self._hashes

    def is_copy(self, words: Words) -> bool:
        """Whether these words are an item's title, or hold one that would be recognised."""
        text, step = words.astype(self.words.dtype).tobytes(), self.words.itemsize
        parts = (
            text[start:end]
            for start in range(0, len(text), step)
            for end in range(start + RECOGNISABLE * step, len(text) + 1, step)
        )
        return not self._hashes.isdisjoint(map(hash, [text, *parts]))

    def spell(self, words: Iterable[int]) -> str:
        return capitalised(join(self.lexicon.spellings[word] for word in words if word != WILDCARD))


def spans(starts: Words, sizes: Words) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The ranges of `sizes` numbers from `starts`, one after another: which range, and the numbers."""
    rows = np.arange(len(starts)).repeat(sizes)
    return rows, np.arange(len(rows)) + (starts + sizes - sizes.cumsum())[rows]


def rank_weights(count: int) -> Floats:
    """Each neighbour's say. It goes by rank, since closeness has no scale that holds across models."""
    weights = 1 / (np.arange(count) + count / 12)
    shares: Floats = (weights / weights.sum()).astype(np.float32)
    return shares


def surprise(shares: ArrayLike, usual: ArrayLike, trials: float) -> NDArray[np.float64]:
    """The log-likelihood ratio, in nats, of shares that are above the usual ones; 0 for any other."""
    usual = np.clip(usual, 1e-9, 1 - 1e-9)
    above = np.maximum(shares, usual)
    return np.asarray(trials * (rel_entr(above, usual) + rel_entr(1 - above, 1 - usual)))


def capitalised(text: str) -> str:
    """With a capital first letter, unless the first word has a case of its own, as "mRNA" has."""
    return text[:1].title() + text[1:] if text.split(" ")[0].split("-")[0].islower() else text


def stem(key: str) -> int:
    return crc32((key.removesuffix("s")[:6] if len(key) > SHORT else key).encode())


def _traits(function_words: frozenset[str], key: str, mean_uses: float) -> tuple[float, ...]:
    word = is_word(key)
    substance = word * math.sqrt(len(key) / (6 if len(key) > SHORT else 24))
    max_uses = min(1 + math.ceil(2 * (mean_uses - 1.03)), 9) if len(key) <= SHORT else 1
    is_content = word and key not in function_words
    is_number = key in NUMERALS or any(map(str.isdigit, key))
    nesting = 0 if word else brackets(key)
    return stem(key), substance, word, is_content, is_number, False, key in "-‐–/.", nesting, max_uses


def brackets(token: str) -> int:
    kinds = [unicodedata.category(character) for character in token]
    depth = sum(kind in ("Ps", "Pi") for kind in kinds) - sum(kind in ("Pe", "Pf") for kind in kinds)
    if token.count('"') % 2:
        depth += 1 if token.endswith(' "') else -1
    return max(-2, min(depth, 2))
