"""Titles that the model was trained on, as word numbers, and what they show of each word."""

import math
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from zlib import crc32

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import rel_entr

from lacuna.models.arrays import Floats, Mask, fingerprints
from lacuna.models.artifact import Artifact
from lacuna.models.text.words import END, WILDCARD, Lexicon, is_word, join
from lacuna.models.titles.claims import find_claims, general_text, pair_keys
from lacuna.models.titles.decoder import Words
from lacuna.models.titles.grammar import CREDITS, NUMERALS, Grammar, grammar_of
from lacuna_client.errors import Conflict

MOST_TITLES = 16_384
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
        ("is_link", np.bool_),
        ("is_number", np.bool_),
        ("is_claim", np.bool_),  # a brand, a word of one brand's names, or a unit
        ("credits", np.bool_),  # as "by" does a maker
        ("stops", np.bool_),  # the end of a sentence
        ("joins", np.bool_),  # a hyphen or the like, inside a compound
        ("brackets", np.int8),  # opened, less those closed
        ("max_uses", np.int8),
    ],
    align=True,
)


class Library:
    """An even sample of the titles, so that no request's work grows with the catalogue. Each is a row."""

    def __init__(self, network: Artifact, taken: NDArray[np.uint64] | None = None) -> None:
        """`taken` are the `title_hashes` of the whole catalogue."""
        self.lexicon, self._taken = Lexicon.from_artifact(network.part("lexicon")), taken
        self.items, self.text = _sample(network.arrays["words"], network.arrays["bounds"])
        ends = np.flatnonzero(self.text == END)
        self.starts = np.append(0, ends[:-1] + 1)
        self.lengths = ends - self.starts
        self._rows = np.arange(len(ends)).repeat(self.lengths + 1)

        size, distinct = len(self.lexicon), np.sort(pair_keys(self.text, self._rows))
        having = np.bincount(distinct[np.diff(distinct, prepend=-1) > 0] >> 32, minlength=size)
        self.shares = having / len(ends)  # of titles that have each word
        used = np.flatnonzero(having)
        self.tokens = {word: self.lexicon.keys[word] for word in used.tolist()}
        keys = self.tokens.values()
        self.grammar = grammar_of(Counter(dict(zip(keys, having[used].tolist(), strict=True))))
        # Mean uses in a title that has the word; a rare word's mean is chance.
        uses = np.where(self.shares[used] > 0.01, np.bincount(self.text)[used] / having[used], 1)
        self.traits = traits = np.zeros(size, TRAITS)
        traits[used] = list(map(partial(_traits, self.grammar), keys, uses.tolist()))
        traits["max_uses"][WILDCARD] = 0

        is_content = traits["is_content"][self.text]
        traits["is_claim"], claims, measured, self._lines = find_claims(self.text, traits)
        self.general = general_text(self.text, is_content, claims | traits["stops"][self.text])
        self.general_lengths = np.bincount(self._rows, self.general > WILDCARD)

        # By Good and Turing's reasoning, the chance that two others have a word of a new title.
        plain = self.text[is_content & ~traits["is_number"][self.text]]
        self.descriptive = bool(np.count_nonzero(having[plain] > 2) > DESCRIPTIVE * len(plain))

        # A title is also known without its year or size, if it has no other claim.
        named = np.bincount(self._rows, is_content & ~measured & (self.general != self.text)) == 0
        self._hashes = {
            *_hashes(self.text[self.text != END], self.lengths),
            *_hashes(self.text[named[self._rows] & (self.general > WILDCARD)], self.general_lengths[named]),
        }

    def places(self, rows: Words) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """These titles one after another, each with its END: which of them, and where in the text."""
        return spans(self.starts[rows], self.lengths[rows] + 1)

    def uses(self, words: Words) -> Floats:
        """How many of these content words each title has, with each over the share of titles that have it."""
        weights = np.zeros(len(self.traits))
        words = words[self.traits["is_content"][words]]
        weights[words] = 1 / self.shares[words]
        return np.bincount(self._rows, weights[self.text]).astype(np.float32)

    def names_line(self, firsts: Words, seconds: Words) -> Mask:
        """Whether each pair of words is one brand's name for its products."""
        return _among(pair_keys(firsts, seconds), self._lines)

    def is_title(self, tokens: Sequence[str]) -> bool:
        words = np.array(self.lexicon.numbers(tokens), self.text.dtype)
        sampled = WILDCARD not in words and hash(words.tobytes()) in self._hashes
        return sampled or self._is_taken(join(tokens))

    def is_copy(self, words: Words) -> bool:
        """Whether these words are an item's title, or hold one that would be recognised."""
        text, step = words.astype(self.text.dtype).tobytes(), self.text.itemsize
        parts = (
            text[start:end]
            for start in range(0, len(text), step)
            for end in range(start + RECOGNISABLE * step, len(text) + 1, step)
        )
        return not self._hashes.isdisjoint(map(hash, [text, *parts])) or self._is_taken(self.spell(words))

    def spell(self, words: Iterable[int]) -> str:
        return capitalised(join(self.lexicon.spellings[word] for word in words if word != WILDCARD))

    def _is_taken(self, title: str) -> bool:
        return self._taken is not None and bool(_among(title_hashes([title]), self._taken)[0])


def title_hashes(titles: Iterable[str]) -> NDArray[np.uint64]:
    """In order. Case, spacing and a last full stop make no other title."""
    return np.sort(fingerprints(" ".join(title.lower().split()).removesuffix(".") for title in titles))


def _sample(words: Words, bounds: Words) -> tuple[NDArray[np.intp], Words]:
    """Some titled items, and their titles one after another. A title runs to its text's first END."""
    written = np.flatnonzero(np.diff(bounds))
    titled = written[words[bounds[written]] != END]
    if not len(titled):
        raise Conflict("The recommender was trained on no titles. Give some items a title, and retrain.")
    items = titled[np.linspace(0, len(titled) - 1, min(len(titled), MOST_TITLES)).round().astype(np.intp)]
    rows, places = spans(bounds[items], bounds[items + 1] - bounds[items])
    texts = words[places]
    ended = np.cumsum(texts == END) - (texts == END)  # how many ENDs come before each place
    return items, texts[ended == ended[rows.searchsorted(np.arange(len(items)))][rows]]


def _hashes(words: Words, lengths: NDArray[np.number]) -> Iterator[int]:
    """Of titles that lie end to end."""
    text, ends = words.tobytes(), (words.itemsize * lengths.cumsum()).astype(np.intp).tolist()
    return (hash(text[start:end]) for start, end in pairwise([0, *ends]))


def _among(keys: NDArray[np.integer], ordered: NDArray[np.integer]) -> Mask:
    return ordered.searchsorted(keys, "right") > ordered.searchsorted(keys)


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


def is_number(key: str) -> bool:
    return key in NUMERALS or (not key.isalpha() and any(map(str.isdigit, key)))


def _traits(grammar: Grammar, key: str, mean_uses: float) -> tuple[float, ...]:
    word = is_word(key)
    substance = word * math.sqrt(len(key) / (6 if len(key) > SHORT else 24))
    max_uses = min(1 + math.ceil(2 * (mean_uses - 1.03)), 9) if len(key) <= SHORT else 1
    is_content = word and key not in grammar.words
    nesting = 0 if word else brackets(key)
    kinds = word, is_content, key in grammar.links, is_number(key), False
    return stem(key), substance, *kinds, key in CREDITS, key == ". ", key in "-‐–/.", nesting, max_uses


def brackets(token: str) -> int:
    kinds = [unicodedata.category(character) for character in token]
    depth = sum(kind in ("Ps", "Pi") for kind in kinds) - sum(kind in ("Pe", "Pf") for kind in kinds)
    if token.count('"') % 2:
        depth += 1 if token.endswith(' "') else -1
    return max(-2, min(depth, 2))
