"""What is known of each token of a description, and what that suggests before anything is learned."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from lacuna.models.arrays import Floats, Mask
from lacuna.models.titles.extraction.passage import Passage, following, keys_of, preceding
from lacuna.models.titles.extraction.phrases import LONGEST, Counts, Phrasebook, phrases_at

ENDINGS = 256  # buckets for a word's last letters, which hint at its part of speech

# The columns of a token's tags. The first LONGEST say that the title has the phrase of that length which
# starts here. The rest say, if the title has this word, what it has before it and after it.
NOTHING, BARE, JOINT = range(3)  # BARE is a word from elsewhere; JOINT, a link or punctuation
BEFORE, AFTER = slice(LONGEST, LONGEST + 3), slice(LONGEST + 3, LONGEST + 6)
TAGS = LONGEST + 6
SIDE_COSTS = 0, 9, 8  # the prior's, in nats: without pairs to learn from, phrases are seldom joined
CUT = 6.0  # nats, for a cut between two content words


class Habits(NamedTuple):
    """Of the catalogue's pairs of a description and a title."""

    described: Counts  # how many descriptions have each word or pair of words
    kept: Counts  # how many of those have it in their title too
    pairs: int


class Sightings(NamedTuple):
    """Counts of a passage's phrases, in the rows of `phrases_at`."""

    titled: Floats  # (LONGEST + 2, tokens)
    described: Floats  # (2, tokens)
    kept: Floats  # (2, tokens)

    @property
    def familiarity(self) -> float:
        """The share of its pairs of tokens that another description has."""
        return float(np.mean(self.described[1] > 0))


class Inputs(NamedTuple):
    features: Floats  # (tokens, features)
    words: NDArray[np.intp]  # the place among the commonest words, from 1; 0 for any other
    endings: NDArray[np.intp]
    groups: NDArray[np.intp]  # (tokens, 2): the first token with the same stem, and the sentence
    prior: Floats  # (tokens, TAGS): log-odds


def sightings(passage: Passage, book: Phrasebook, habits: Habits) -> Sightings:
    phrases = phrases_at(passage.keys)
    return Sightings(book.counts.at(phrases), habits.described.at(phrases[:2]), habits.kept.at(phrases[:2]))


def inputs(
    passage: Passage, seen: Sightings, book: Phrasebook, pairs: int, common: NDArray[np.uint64]
) -> Inputs:
    """`common` has the keys of the words that the network knows by name, in order."""
    size, places = len(passage), np.arange(len(passage))
    _, firsts, which, uses = np.unique(
        passage.stems, return_index=True, return_inverse=True, return_counts=True
    )
    repeats = np.stack([Counts.of(row).at(row) for row in phrases_at(passage.keys)[:LONGEST]])
    in_titles, in_descriptions = (seen.titled[:2] + 0.3) / book.titles, (seen.described + 0.3) / max(pairs, 1)
    capital = np.array([token[0].isupper() for token in passage.tokens]) & ~passage.opens_sentence
    salience = uses[which] * -np.log(in_descriptions[0].clip(max=0.9)) * passage.is_content  # TF-IDF
    keeping = (seen.kept + 0.2) / (seen.described + 2)
    columns = [
        salience / max(salience.max(), 1),
        np.log1p(size - np.searchsorted(np.sort(salience), salience, "right")) / 3,
        *np.log(repeats),
        np.log(uses[which]),
        np.log1p(places) / 3,
        np.log1p(firsts[which]) / 3,
        places / size,
        np.full(size, np.log(size) / 5),
        passage.sentence == 0,
        passage.sentence == passage.sentence[-1] - passage.is_stop[-1],
        *(seen.titled > 0),
        *np.log1p(seen.titled) / 3,
        *np.log1p(seen.described) / 3,
        *np.log(in_titles / in_descriptions) / 2,
        *np.log(keeping) / 2,
        *np.log((seen.titled[1:] + 0.2) / (seen.titled[0] + 2)) / 3,
        passage.is_word,
        passage.is_number,
        passage.is_article,
        passage.is_link,
        passage.is_clausal,
        passage.is_stop,
        capital,
        [token[1:] != token[1:].lower() for token in passage.tokens],
        np.log([len(token) for token in passage.tokens]) / 2,
    ]
    words = np.where(np.isin(passage.keys, common), common.searchsorted(passage.keys) + 1, 0)
    endings = keys_of(word[-2:] for word in passage.lower).astype(np.intp) % ENDINGS
    groups = np.column_stack([firsts[which], passage.sentence - passage.is_stop])
    prior = _prior(passage, seen, book, uses[which], capital)
    return Inputs(np.array(columns, np.float32).T, words, endings, groups, prior)


def _prior(
    passage: Passage, seen: Sightings, book: Phrasebook, uses: NDArray[np.intp], named: Mask
) -> Floats:
    """A title is an early, whole run of content words. Repeated, capitalised and usual words are likelier."""
    places, is_content = np.arange(len(passage)), passage.is_content
    run = np.maximum.accumulate(np.where(preceding(is_content), 0, places))  # where each word's run starts
    introduced = preceding(passage.is_article | np.isin(passage.lower, ["this", "these", "our"]))[run]
    earlier = np.maximum(np.cumsum(is_content) - 1, 0) / max(book.usual_length, 4)
    content = 0.6 * (seen.titled[0] > 0) + 0.8 * np.log(uses) + 0.5 * named + 0.7 * introduced
    content -= 0.3 + 1.2 * np.log1p(earlier)
    # Punctuation and function words are as likely as their neighbours, if the catalogue's titles use them.
    unusual = np.log((seen.titled[0] + 0.1) / book.titles).clip(max=0) / 2
    glue = np.minimum(preceding(content), following(content)) - 12 * passage.is_clausal
    word = expit(np.where(is_content, content, glue + unusual * (passage.is_word | passage.is_break)))
    runs, ahead = [word.clip(1e-3)], word
    for _ in range(LONGEST - 1):
        ahead = following(ahead)
        runs.append(0.8 * np.minimum(np.minimum(runs[-1], word), ahead))
    opens = -CUT * preceding(is_content) + 2 * unusual * passage.is_article
    closes = -CUT * following(is_content)
    sides = [side - cost for side in (opens, closes) for cost in SIDE_COSTS]
    return np.array([*logit(np.clip(runs, 1e-7, 1 - 1e-3)), *sides], np.float32).T
