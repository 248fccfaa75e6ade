"""Text to tokens and back, in any script.

A token is a word, one character of a script that is written without spaces, or a run of punctuation
together with the spaces around it. Only the single space between two words is left implicit, so
`join(split(text))` gives the text back, and a decoder learns spacing as it learns anything else.
"""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from sys import intern
from typing import Self

import regex

from lacuna.models.artifact import Artifact
from lacuna.models.vocabulary import Strings, Vocabulary

END = 0  # the paper's $; it also starts the decoder
WILDCARD = 1  # the paper's <?>; it also stands for any word outside the vocabulary
_RESERVED = ["<end>", "<wildcard>"]  # `split` cannot produce these

_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
_LETTER = rf"[\w--{_UNSPACED}]"
_WORD = rf"{_LETTER}+(?:(?:['’](?=\p{{L}})|(?<=\d)[.,](?=\d)){_LETTER}+)*"  # it's, 2.0
_TOKEN = regex.compile(rf"({_WORD})(?: (?={_LETTER}))?|(\w\p{{M}}*|\W+)", regex.V1)
_SPACED = regex.compile(_LETTER, regex.V1)
_WORDLIKE = regex.compile(r"\w")


def split(text: str) -> list[str]:
    """The tokens of a text, with its white space reduced to single spaces."""
    tidy = " ".join(unicodedata.normalize("NFC", text).split())
    # Interned, so that a catalogue's tokens take a pointer each.
    return [intern(word or other) for word, other in _TOKEN.findall(tidy)]


def located(text: str) -> tuple[list[str], list[tuple[int, int]]]:
    """The tokens of a text as it was typed, and where each lies in it. Bare white space is left out."""
    matches = [match for match in _TOKEN.finditer(text) if match[0].strip()]
    tokens = [unicodedata.normalize("NFC", regex.sub(r"\s+", " ", match[1] or match[2])) for match in matches]
    return tokens, [match.span(1 if match[1] else 2) for match in matches]


def without_full_stop(tokens: list[str]) -> list[str]:
    """A title's tokens less the full stop that some end with, unless it ends an abbreviation."""
    return tokens[:-1] if tokens[-1:] == ["."] and tokens[-3:-2] != ["."] else tokens


def join(tokens: Iterable[str]) -> str:
    pieces, after_word = [], False
    for token in tokens:
        spaced = _is_spaced(token[0])
        pieces.append(f" {token}" if spaced and after_word else token)
        after_word = spaced
    return "".join(pieces)


def is_word(token: str) -> bool:
    return _is_wordlike(token[0])


@lru_cache(maxsize=1 << 14)
def _is_spaced(character: str) -> bool:
    return bool(_SPACED.match(character))


@lru_cache(maxsize=1 << 14)
def _is_wordlike(character: str) -> bool:
    return bool(_WORDLIKE.match(character))


@dataclass(frozen=True)
class Lexicon:
    """Lower-case tokens, numbered from the commonest, and how each is usually written."""

    keys: Vocabulary
    spellings: Strings

    @classmethod
    def of(cls, texts: Sequence[Sequence[str]], limit: int) -> Self:
        counts = Counter(map(str.lower, chain.from_iterable(texts)))
        keys = [key for key, _ in counts.most_common(limit)]
        usual = _usual_spellings(texts)
        return cls(
            Vocabulary.of([*_RESERVED, *keys]), Strings.of([*_RESERVED, *map(usual.__getitem__, keys)])
        )

    @classmethod
    def from_artifact(cls, artifact: Artifact) -> Self:
        return cls(Vocabulary(artifact.part("keys")), Strings(artifact.part("spellings")))

    def to_artifact(self) -> Artifact:
        return Artifact().nest("keys", self.keys.artifact).nest("spellings", self.spellings.artifact)

    def __len__(self) -> int:
        return len(self.keys)

    def numbers(self, tokens: Iterable[str]) -> list[int]:
        return [max(self.keys.number(token.lower()), WILDCARD) for token in tokens]


def _usual_spellings(texts: Sequence[Sequence[str]]) -> dict[str, str]:
    """Each token as the catalogue's prevailing style writes it inside a title.

    Where most titles are in sentence case, a capital that is owed only to position or to Headline Style
    is a weak vote for lower case. That keeps "Bayesian" and "RNA" but not "Networks".
    """
    headlines = list(map(is_headline, texts))
    sentence_case = headlines.count(True) <= 2 * headlines.count(False)
    plain: Counter[str] = Counter()
    styled: Counter[str] = Counter()
    for tokens, headline in zip(texts, headlines, strict=True):
        styled.update(tokens[:1])
        (styled if headline is not False and sentence_case else plain).update(tokens[1:])
    votes: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for token, count in plain.items():
        votes[token.lower()][token] += 100 * count
    for token, count in styled.items():
        votes[token.lower()][token.lower() if sentence_case and token.istitle() else token] += count
    return {key: spellings.most_common(1)[0][0] for key, spellings in votes.items()}


def is_headline(tokens: Sequence[str]) -> bool | None:
    """Whether most long words after the first are capitalised; None if there are none."""
    long = [token[0].isupper() for token in tokens[1:] if len(token) > 3 and token[0].isalpha()]
    return 2 * sum(long) > len(long) if long else None
