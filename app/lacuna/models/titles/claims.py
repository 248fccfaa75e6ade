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
LEAST_RUN = 3  # content words of a run that counts beside a title's longest

Keys = NDArray[np.int64]


class Brands(NamedTuple):
    words: Mask  # those that belong to a brand wherever they stand
    places: Mask  # of the text, that hold a brand
    lines: (
        Keys  # in order: pairs of plain words that only one brand puts together, as it names a product line
    )


def pair_keys(firsts: Words, seconds: Words) -> Keys:
    return firsts.astype(np.int64) << 32 | seconds


def find_brands(text: Words, is_content: Mask, is_link: Mask) -> Brands:
    """`text` has an END after each title.

    A brand is a word that nearly always opens a title, and not as "Notes" does in "Notes on". It owns the
    words, and the pairs of words, that nearly always occur in its titles.
    """
    size, ends = len(is_content), np.flatnonzero(text == END)
    firsts = np.append(0, ends[:-1] + 1)
    uses, openers = np.bincount(text, minlength=size), text[firsts]
    opened = np.bincount(openers, minlength=size)
    leads = is_content & (opened >= OWNED * uses)
    if leads[openers].mean() > 0.5:  # a catalogue that begins its titles with a brand, or with a name
        least, leads = 1, is_content & (opened >= OWNED / 3 * uses)
    else:
        linked = np.bincount(openers, is_link[text[firsts + 1]], size)
        least, leads = LEAST_USES, leads & (uses >= LEAST_USES) & (linked < OWNED * uses)

    owners = np.where(leads[openers], openers, END).repeat(ends - firsts + 1)
    words = is_content & _owned(text, owners, size, least)
    paired = np.flatnonzero(is_content[text[:-1]] & is_content[text[1:]])
    pairs, which = np.unique(pair_keys(text[paired], text[paired + 1]), return_inverse=True)
    lines = pairs[_owned(which, owners[paired], len(pairs), least)]

    # "Formula" is a plain word, but not where it always follows "Physicians".
    places, branded = words[text], np.flatnonzero(leads[openers])
    for step in range(BRAND_LENGTH):
        places[firsts[branded] + step] = True
        after = text[firsts[branded] + step + 1]
        _, which, times = np.unique(pair_keys(openers[branded], after), False, True, True)
        branded = branded[(after != END) & (times[which] >= np.maximum(OWNED * opened[openers[branded]], 2))]
    return Brands(words, places, lines)


def _owned(things: Words, owners: Words, size: int, least: int) -> Mask:
    """Which of `size` things nearly always occur with one owner. END is nobody."""
    pairs, times = np.unique(pair_keys(things, owners)[owners != END], return_counts=True)
    most, uses = np.zeros(size, np.intp), np.bincount(things, minlength=size)
    np.maximum.at(most, pairs >> 32, times)
    return (uses >= least) & (most >= OWNED * uses)


def measures(is_number: Mask, is_content: Mask, joins: Mask) -> Mask:
    """From the traits of a text's tokens: its numbers, with their units, as in "5 ml" and "5-piece"."""
    after_number = np.roll(is_number, 1) | np.roll(is_number, 2) & np.roll(joins, 1)
    return is_number | after_number & is_content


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
