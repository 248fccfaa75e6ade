"""Words that are claims about one item, such as a brand, a size or a year, and titles without them.

What a subject's neighbours share is their topic. Their claims are their own.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lacuna.models.arrays import Mask
from lacuna.models.text.words import END
from lacuna.models.titles.decoder import Words

OWNED = 0.75  # of a word's uses
BRAND_LENGTH = 4  # tokens, at most
LEAST_USES = 3  # of a brand's word, where most titles have no brand


class Pieces(NamedTuple):
    starts: NDArray[np.intp]
    sizes: NDArray[np.intp]
    whole: Mask  # whether only numbers were left out


def brands(text: Words, is_content: Mask, is_link: Mask) -> tuple[Mask, Mask]:
    """Which words belong to a brand wherever they stand, and which places of the text hold one.

    `text` has an END after each title. A brand is a word that nearly always opens a title, and not as
    "Notes" does in "Notes on". It owns the words that nearly always occur in its titles.
    """
    size, ends = len(is_content), np.flatnonzero(text == END)
    firsts = np.append(0, ends[:-1] + 1)
    uses, openers = np.bincount(text, minlength=size), text[firsts].astype(np.int64)
    opened = np.bincount(openers, minlength=size)
    leads = is_content & (opened >= OWNED * uses)
    if leads[openers].mean() > 0.5:  # a catalogue that begins its titles with a brand, or with a name
        least, leads = 1, is_content & (opened >= OWNED / 3 * uses)
    else:
        linked = np.bincount(openers, is_link[text[firsts + 1]], size)
        least, leads = LEAST_USES, leads & (uses >= LEAST_USES) & (linked < OWNED * uses)

    owners = openers.repeat(ends - firsts + 1)
    pairs, times = np.unique((owners * size + text)[leads[owners]], return_counts=True)
    owned = np.zeros(size)
    np.maximum.at(owned, pairs % size, times)
    words = is_content & (uses >= least) & (owned >= OWNED * uses)

    # "Formula" is a plain word, but not where it always follows "Physicians".
    places, branded = words[text], np.flatnonzero(leads[openers])
    for step in range(BRAND_LENGTH):
        places[firsts[branded] + step] = True
        after = text[firsts[branded] + step + 1]
        _, which, times = np.unique(openers[branded] * size + after, False, True, True)
        branded = branded[(after != END) & (times[which] >= np.maximum(OWNED * opened[openers[branded]], 2))]
    return words, places


def general_pieces(text: Words, is_content: Mask, is_number: Mask, branded: Mask) -> Pieces:
    """Each title's longest run without a claim, cut at content words. A number takes its unit with it."""
    places, is_end = np.arange(len(text)), text == END
    measured = is_number[text] | np.roll(is_number[text], 1) & is_content[text]
    claim = measured | branded
    content = is_content[text] & ~claim
    starts = np.flatnonzero(np.roll(claim | is_end, 1))  # a run stops with a claim or an END
    stops = np.append(starts[1:], len(text)) - 1
    counts = np.add.reduceat(content, starts, dtype=np.intp)
    first = np.minimum.reduceat(np.where(content, places, len(text)), starts)
    last = np.maximum.reduceat(np.where(content, places, -1), starts)
    opens = is_end[starts - 1]
    first, last = np.where(opens, starts, first), np.where(is_end[stops] & opens, stops - 1, last)

    titles = np.flatnonzero(opens)
    ranks = counts * len(starts) - np.arange(len(starts))
    best = -np.maximum.reduceat(ranks, titles) % len(starts)
    named = np.add.reduceat(is_content[text] & ~measured, starts[titles], dtype=np.intp)
    some = counts[best] > 0
    return Pieces(first[best] * some, (last + 1 - first)[best] * some, counts[best] == named)
