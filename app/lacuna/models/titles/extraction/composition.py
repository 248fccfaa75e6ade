"""The best titles that can be made of one to three of a description's phrases.

A title's value is an F-measure: the letters and runs of tokens that it is expected to share with the true
title, over its own length plus the usual one. Each cut adds the log of its chance, which keeps it whole.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lacuna.models.arrays import Floats, Mask
from lacuna.models.titles.extraction.features import AFTER, BARE, BEFORE, JOINT, NOTHING
from lacuna.models.titles.extraction.passage import Passage
from lacuna.models.titles.extraction.phrases import Counts, Phrasebook, phrases_at
from lacuna.models.titles.library import brackets

# Chosen by cross-validation on abstracts and their titles.
LETTER_GAIN = 0.2  # for each letter of a shared token
RUN_GAINS = 1.0, 1.5, 2.0  # for a shared run of two, three and four tokens
JOINT_GAIN = 0.6  # for a joint, times its chance
STUMBLE, SMOOTH = 0.3, -2.5  # the cost of each nat by which a token is less likely than SMOOTH to go on
RECALL = 1.7  # how many times the usual length counts
END_WEIGHT, CUT_WEIGHT = 0.04, 0.02  # of the log-chances at a title's ends, and at its joints
PHRASES, BEAMS, MOST_PARTS = 96, 64, 3
MOST_TOKENS = 40  # in a phrase
MARGIN = 0.3  # of the best title's worth: one that is further behind is not offered
NOISE = 0.05  # of the same: the scale of the Gumbel noise in sampling

Positions = NDArray[np.intp]


class Phrases(NamedTuple):
    starts: Positions
    lasts: Positions
    gains: Floats
    lengths: Positions


class Joins(NamedTuple):
    """(phrases, phrases): the best way from the end of one to the start of another."""

    joints: Positions  # into the phrasebook's; one past them for none
    gains: Floats
    lengths: Positions
    logs: Floats


class Draft(NamedTuple):
    parts: list[range]  # of the passage's tokens
    joints: list[tuple[str, ...]]  # what comes before each part


def compose(
    passage: Passage, chances: Floats, book: Phrasebook, rng: np.random.Generator | None
) -> Iterator[Draft]:
    """Best first, or in a random order that favours the best."""
    logs, usual = np.log(chances + 1e-9), RECALL * book.usual_length
    phrases = starts, lasts, gain, length = _phrases(passage, chances, logs, book)
    if not len(starts):
        return
    joins, clashes = _joins(passage, phrases, logs, book), _clashes(passage, phrases)
    closing = END_WEIGHT * logs[lasts, AFTER][:, NOTHING]

    paths, cuts = np.arange(len(starts))[:, None], END_WEIGHT * logs[starts, BEFORE][:, NOTHING]
    found, worths, values = [], [], []
    while True:
        found += paths.tolist()
        worths.append(gain / (length + usual))
        values.append(worths[-1] + cuts + closing[paths[:, -1]])
        if paths.shape[1] == MOST_PARTS:
            break
        kept = np.argsort(-worths[-1] - cuts)[:BEAMS]
        beams, nexts = np.nonzero(~clashes[paths[kept]].any(axis=1) & ~passage.is_article[starts])
        rows = kept[beams]
        join = paths[rows, -1], nexts
        gain = gain[rows] + joins.gains[join] + phrases.gains[nexts]
        length = length[rows] + joins.lengths[join] + phrases.lengths[nexts]
        paths, cuts = np.column_stack([paths[rows], nexts]), cuts[rows] + CUT_WEIGHT * joins.logs[join]

    value, joints = np.concatenate(values), [*book.joints, ()]
    unit = abs(np.concatenate(worths)[value.argmax()])
    sound = np.flatnonzero(value >= value.max() - MARGIN * unit)
    noise = NOISE * unit * rng.gumbel(size=len(sound)) if rng else 0
    for path in (found[at] for at in sound[np.argsort(-value[sound] - noise, kind="stable")]):
        yield Draft(
            [range(starts[phrase], lasts[phrase] + 1) for phrase in path],
            [(), *(joints[joint] for joint in joins.joints[path[:-1], path[1:]])],
        )


def _phrases(passage: Passage, chances: Floats, logs: Floats, book: Phrasebook) -> Phrases:
    """The most promising runs of tokens that may stand alone."""
    size, starts = len(passage), np.flatnonzero(passage.may_start)
    reach = starts[:, None] + np.arange(min(MOST_TOKENS, int(2 * book.usual_length) + 6))
    lasts = np.minimum(reach, size - 1)  # (starts, steps)

    earlier = np.tril(passage.stems[:, None] == passage.stems, -1) * np.arange(1, size + 1)
    repeated = earlier.max(axis=1)[lasts] > starts[:, None]
    letters = np.array([len(token.strip()) for token in passage.tokens])
    added = (LETTER_GAIN * letters * chances[:, 0])[lasts] * ~repeated
    for back, gain in enumerate(RUN_GAINS, 1):
        added[:, back:] += gain * chances[lasts[:, :-back], back]
    added[:, 1:] += STUMBLE * (logs[:, 1] - logs[:, 0] - SMOOTH).clip(max=0)[lasts[:, :-1]]
    gains = np.cumsum(added * ~(repeated & passage.is_content[lasts]), axis=1)
    lengths = np.cumsum((passage.is_word | passage.is_break)[lasts], axis=1)

    rows, steps = np.nonzero((reach < size) & _stand_alone(passage, lasts))
    every = Phrases(starts[rows], lasts[rows, steps], gains[rows, steps], lengths[rows, steps])
    # By gain per token above all, since a short phrase may serve as a part.
    cuts = logs[every.starts, BEFORE].max(axis=1) + logs[every.lasts, AFTER].max(axis=1)
    promise = every.gains / (every.lengths + 0.15 * book.usual_length) + CUT_WEIGHT * cuts
    distinct: dict[bytes, int] = {}
    for at in np.argsort(-promise, kind="stable")[: 4 * PHRASES]:
        distinct.setdefault(passage.keys[every.starts[at] : every.lasts[at] + 1].tobytes(), at)
    return Phrases._make(column[list(distinct.values())[:PHRASES]] for column in every)


def _stand_alone(passage: Passage, lasts: Positions) -> Mask:
    """Whether each run is within one sentence, has a word that says something, and closes its brackets."""
    nesting = [0 if word else brackets(t) for t, word in zip(passage.tokens, passage.is_word, strict=True)]
    depth = np.cumsum(np.array(nesting)[lasts], axis=1)
    closed = (depth == 0) & (np.minimum.accumulate(depth, axis=1) == 0)
    worded = np.logical_or.accumulate(passage.is_telling[lasts], axis=1)
    unbroken = passage.sentence[lasts] == passage.sentence[lasts[:, :1]]
    alone: Mask = passage.may_end[lasts] & closed & worded & unbroken
    return alone


def _joins(passage: Passage, phrases: Phrases, logs: Floats, book: Phrasebook) -> Joins:
    keys, after, before = passage.keys, logs[phrases.lasts, AFTER], logs[phrases.starts, BEFORE]
    options = book.joint_chances(keys[phrases.lasts], keys[phrases.starts], Counts.of(phrases_at(keys)))
    chance = options.max(axis=-1)
    jointed = after[:, None, JOINT] + before[:, JOINT] + np.log(chance)
    bare = after[:, None, BARE] + before[:, BARE]
    joints = np.where(jointed > bare, options.argmax(axis=-1), len(book.joints))
    lengths = np.array([*map(len, book.joints), 0])[joints]
    return Joins(joints, JOINT_GAIN * chance * (lengths > 0), lengths, np.maximum(jointed, bare))


def _clashes(passage: Passage, phrases: Phrases) -> Mask:
    """(phrases, phrases): whether they have a content word in common."""
    places = np.arange(len(passage))
    inside = (phrases.starts[:, None] <= places) & (places <= phrases.lasts[:, None]) & passage.is_content
    rows, tokens = np.nonzero(inside)
    stems = np.unique(passage.stems[tokens], return_inverse=True)[1]
    has = np.zeros((len(inside), stems.max() + 1), np.float32)
    has[rows, stems] = 1
    return has @ has.T > 0
