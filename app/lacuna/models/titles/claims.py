"""Words that are claims about one item, such as a brand, a size or a year, and titles without them.

What a subject's neighbours share is their topic. Their claims are their own.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lacuna.models.arrays import Mask
from lacuna.models.text.words import END, WILDCARD
from lacuna.models.titles.decoder import Words

OWNED = 0.75  # of a word's uses
BRAND_LENGTH = 4  # tokens, at most
LEAST_USES = 3  # of a brand's word, where most titles have no brand
USUALLY = 0.6  # of a word's uses, that are part of a claim
NAMING = 0.9  # of a word's uses, that come before a number
LEAST_RUN = 3  # content words of a run that counts beside a title's longest

Keys = NDArray[np.int64]


class Claims(NamedTuple):
    words: Mask  # those that are claims wherever they stand
    places: Mask  # of the text
    measured: Mask  # those of the places that hold a number or its unit
    lines: Keys  # in order: pairs of words that only one brand puts together, as a product line is named


def pair_keys(firsts: Words, seconds: Words) -> Keys:
    return firsts.astype(np.int64) << 32 | seconds


def find_claims(text: Words, traits: NDArray[np.void]) -> Claims:
    """`text` has an END after each title, and `traits` are the words'.

    A brand is a word that nearly always opens a title, and not as "Notes" does in "Notes on". It owns the
    words, and the pairs of words, that nearly always occur in its titles.
    """
    size, is_content, ends = len(traits), traits["is_content"], np.flatnonzero(text == END)
    firsts = np.append(0, ends[:-1] + 1)
    uses, openers = np.bincount(text, minlength=size), text[firsts]
    opened = np.bincount(openers, minlength=size)
    leads = is_content & (opened >= OWNED * uses)
    if leads[openers].mean() > 0.5:  # a catalogue that begins its titles with a brand, or with a name
        least, leads, owners = 1, is_content & (opened >= OWNED / 3 * uses), openers
        places = _makers(text, is_content, traits["credits"])
    else:
        linked = np.bincount(openers, traits["is_link"][text[firsts + 1]], size)
        least, leads = LEAST_USES, leads & (uses >= LEAST_USES) & (linked < OWNED * uses)
        owners, places = np.where(leads[openers], openers, END), np.zeros(len(text), bool)

    # "Formula" is a plain word, but not where it always follows "Physicians".
    branded = np.flatnonzero(leads[openers])
    for step in range(BRAND_LENGTH):
        places[firsts[branded] + step] = True
        after = text[firsts[branded] + step + 1]
        pairs = pair_keys(openers[branded], after)
        _, which, times = np.unique(pairs, return_inverse=True, return_counts=True)
        branded = branded[(after != END) & (times[which] >= np.maximum(OWNED * opened[openers[branded]], 2))]

    owners, measured = owners.repeat(ends - firsts + 1), _measures(text, traits)
    places |= measured
    usually = (uses >= least) & (np.bincount(text, places, size) >= USUALLY * uses)
    words = is_content & (usually | _owned(text, owners, size, least))
    apart = ~traits["joins"][text]  # "Micro-Sculpting" is a pair too
    return Claims(words, places | words[text], measured, _lines(text[apart], owners[apart], least))


def _makers(text: Words, is_content: Mask, credits: Mask) -> Mask:
    """The places of up to two words after "by"."""
    first: Mask = np.roll(credits[text], 1) & is_content[text]
    return first | np.roll(first, 1) & is_content[text]


def _measures(text: Words, traits: NDArray[np.void]) -> Mask:
    """The places of the numbers, with their units, as in "5 ml" and "5-piece", and names, as in "SPF 30"."""
    numbers, uses = traits["is_number"][text], np.bincount(text)
    after = np.roll(numbers, 1) | np.roll(numbers, 2) & np.roll(traits["joins"][text], 1)
    names = (uses >= LEAST_USES) & (np.bincount(text, np.roll(numbers, -1)) >= NAMING * uses)
    measured: Mask = numbers | (after | names[text]) & traits["is_content"][text]
    return measured


def _lines(text: Words, owners: Words, least: int) -> Keys:
    paired = np.flatnonzero((text[:-1] != END) & (text[1:] != END))
    pairs, which = np.unique(pair_keys(text[paired], text[paired + 1]), return_inverse=True)
    return pairs[_owned(which, owners[paired], len(pairs), least)]


def _owned(things: Words, owners: Words, size: int, least: int) -> Mask:
    """Which of `size` things nearly always occur with one owner. END is nobody."""
    pairs, times = np.unique(pair_keys(things, owners)[owners != END], return_counts=True)
    most, uses = np.zeros(size, np.intp), np.bincount(things, minlength=size)
    np.maximum.at(most, pairs >> 32, times)
    return (uses >= least) & (most >= OWNED * uses)


def general_text(text: Words, is_content: Mask, claims: Mask) -> Words:
    """The text with wildcards for its claims, and for the scraps between them.

    Each title's longest run without a claim is cut at content words, and stands between two ENDs.
    """
    places, is_end, content = np.arange(len(text)), text == END, is_content & ~claims
    starts = np.flatnonzero(np.roll(claims | is_end, 1))  # a run stops with a claim or an END
    stops = np.append(starts[1:], len(text)) - 1
    counts = np.add.reduceat(content, starts, dtype=np.intp)
    first = np.minimum.reduceat(np.where(content, places, len(text)), starts)
    last = np.maximum.reduceat(np.where(content, places, -1), starts)
    opens = is_end[starts - 1]
    first, last = np.where(opens, starts, first), np.where(is_end[stops] & opens, stops - 1, last)

    ranks = counts * len(starts) - np.arange(len(starts))
    longest = -np.maximum.reduceat(ranks, np.flatnonzero(opens)) % len(starts)
    longest, kept = longest[counts[longest] > 0], counts >= LEAST_RUN
    kept[longest] = True
    run = np.arange(len(starts)).repeat(stops + 1 - starts)
    general = np.where(is_end | kept[run] & (first[run] <= places) & (places <= last[run]), text, WILDCARD)
    general[first[longest] - 1] = general[last[longest] + 1] = END
    return general
