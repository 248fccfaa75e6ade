"""Counting phrases by their hashes, and what the catalogue's titles show of how a title is put together."""

from collections import Counter
from collections.abc import Sequence
from itertools import chain, groupby
from typing import NamedTuple, Self

import numpy as np

from lacuna.models.arrays import Floats
from lacuna.models.text.words import END
from lacuna.models.titles.extraction.passage import EDGE, Keys, following, keys_of, preceding
from lacuna.models.titles.grammar import grammar_of
from lacuna.models.titles.library import Library

LONGEST = 4  # tokens in a phrase
JOINTS, SAMPLE = 16, 3_000  # the commonest, in so many titles
QUOTED = 5  # how many titles the description itself counts as, in choosing a joint
_MIX = np.uint64(0x9E3779B97F4A7C15)


def extended(phrases: Keys, keys: Keys | np.uint64) -> Keys:
    """The hashes of the phrases with one more token each."""
    return (phrases + np.uint64(1)) * _MIX + keys


def phrases_at(keys: Keys) -> Keys:
    """(LONGEST + 2, tokens): the phrase of each length that starts at each token, and then that token as
    the first and as the last of a title."""
    rows, ahead = [keys], keys
    for _ in range(LONGEST - 1):
        ahead = following(ahead, EDGE)
        rows.append(extended(rows[-1], ahead))
    return np.stack([*rows, extended(np.full_like(keys, EDGE), keys), extended(keys, np.uint64(EDGE))])


def title_phrases(keys: Keys) -> Keys:
    """Those of `phrases_at` that titles really have, from their keys with an EDGE after each title."""
    inside = [keys != EDGE]
    for _ in range(LONGEST - 1):
        inside.append(inside[0] & following(inside[-1]))
    outermost = inside[0] & ~preceding(inside[0]), inside[0] & ~following(inside[0])
    phrases: Keys = phrases_at(keys)[np.stack([*inside, *outermost])]
    return phrases


class Counts(NamedTuple):
    keys: Keys  # in order
    counts: Floats

    @classmethod
    def of(cls, keys: Keys) -> Self:
        distinct, counts = np.unique(np.append(keys, np.uint64(2**64 - 1)), return_counts=True)
        return cls(distinct, counts.astype(np.float32))

    def at(self, keys: Keys) -> Floats:
        places = self.keys.searchsorted(keys)  # the last key is the largest there can be
        return np.where(self.keys[places] == keys, self.counts[places], np.float32(0))


class Phrasebook:
    def __init__(self, keys: Keys, sample: Sequence[Sequence[str]]) -> None:
        """From the titles' keys, with an EDGE after each title, and some of them as lower-case tokens."""
        self.titles = int(np.count_nonzero(keys == EDGE))
        self.usual_length = len(keys) / self.titles - 1
        self.counts = Counts.of(title_phrases(keys))
        self.joints, self._joint_counts = _joints(sample)

    @classmethod
    def of(cls, library: Library) -> Self:
        text, step = library.text, 1 + len(library.items) // SAMPLE
        keys = np.zeros(len(library.lexicon), np.uint64)
        keys[list(library.tokens)], keys[END] = keys_of(library.tokens.values()), EDGE
        sample = zip(library.starts[::step].tolist(), library.lengths[::step].tolist(), strict=True)
        titles = [[library.tokens[word] for word in text[at : at + n].tolist()] for at, n in sample]
        return cls(keys[text], titles)

    def joint_chances(self, lasts: Keys, firsts: Keys, passage: Counts) -> Floats:
        """(lasts, firsts, joints): the chance of each joint between two words, if there is one.

        Each word's own habits count as independent evidence, as in naive Bayes.
        """
        usual = self._joint_counts / self._joint_counts.sum()
        after, before = [], []
        for joint in map(keys_of, self.joints):
            leading, trailing = lasts, joint[:1]
            for key in joint:
                leading = extended(leading, key)
            for key in joint[1:]:
                trailing = extended(trailing, key)
            after.append(self.counts.at(leading) + QUOTED * passage.at(leading))
            trailing = extended(trailing, firsts)
            before.append(self.counts.at(trailing) + QUOTED * passage.at(trailing))
        odds = (np.transpose(after) + 2 * usual)[:, None] * (np.transpose(before) + 4 * usual) / usual
        chances: Floats = odds / odds.sum(axis=-1, keepdims=True)
        return chances


def _joints(titles: Sequence[Sequence[str]]) -> tuple[list[tuple[str, ...]], Floats]:
    """The commonest runs of links, articles and spaced punctuation inside a title, such as "of the"."""
    grammar = grammar_of(chain.from_iterable(titles))
    joining = grammar.articles | grammar.links | {", ", ": ", " - ", " – ", " | "}
    counts = Counter[tuple[str, ...]]({(", ",): 1})
    for title in titles:
        runs = [(joins, tuple(run)) for joins, run in groupby(title, joining.__contains__)]
        counts.update(
            run
            for joins, run in runs[1:-1]
            if joins and len(run) < LONGEST and run[0] not in grammar.articles
        )
    joints, times = zip(*counts.most_common(JOINTS), strict=True)
    return list(joints), np.array(times, np.float32)
