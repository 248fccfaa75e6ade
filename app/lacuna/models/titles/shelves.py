"""Naming a set of items by the phrases and tags that they share more than the catalogue does."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from lacuna.models.text.words import join
from lacuna.models.titles.candidates import Candidate
from lacuna.models.titles.extraction.passage import Passage, keys_of
from lacuna.models.titles.extraction.phrases import LONGEST, Phrasebook, extended
from lacuna.models.titles.library import LEAST_SURPRISE, Library, capitalised, is_number, surprise
from lacuna.models.titles.style import Style
from lacuna_client.types.titles import MAX_CHARACTERS

LEAST_SHARE = 0.25  # of a shelf's items

Phrase = tuple[str, ...]


class Shelf(NamedTuple):
    titles: Sequence[str]  # one for each item, if only an empty one
    tags: Mapping[str, tuple[int, float]]  # how many of its items have each, and what share of the catalogue


def names(
    shelf: Shelf, library: Library, book: Phrasebook, style: Style, rng: np.random.Generator | None
) -> Iterator[Candidate]:
    """Best first. A score is the share of the shelf that the name is true of."""
    size = len(shelf.titles)
    least = max(min(size, 2), LEAST_SHARE * size)
    options = {
        " ".join(map(style.spell, tag.split())): seen for tag, seen in shelf.tags.items() if seen[0] >= least
    }
    counts = Counter(phrase for title in shelf.titles for phrase in _phrases(Passage(title[:MAX_CHARACTERS])))
    shared = {phrase: count for phrase, count in counts.items() if count >= least}
    # "Jazz" is a fragment if it is always "Jazz Piano".
    fragments = {
        part for whole, n in shared.items() for part in (whole[1:], whole[:-1]) if shared.get(part) == n
    }
    for phrase, count in shared.items():
        words = np.array(library.lexicon.numbers(phrase))
        words = words[~library.traits["joins"][words]]
        branded = library.traits["is_claim"][words].any() or library.names_line(words[:-1], words[1:]).any()
        claims = branded or any(map(is_number, phrase))
        if phrase not in fragments and (count == size or not claims) and not library.is_title(phrase):
            in_titles = book.counts.at(reduce(extended, keys_of(phrase[:LONGEST])[:, None]))[0]
            options[join(map(style.spell, phrase))] = count, max(in_titles, count) / (book.titles + size)

    given = set()
    weights = {name: surprise(count / size, usual, size) for name, (count, usual) in options.items()}
    sound = [name for name, weight in weights.items() if weight >= LEAST_SURPRISE]
    for name in sorted(sound, key=lambda name: -np.log(weights[name]) - (rng.gumbel() if rng else 0)):
        if name.lower() not in given:
            given.add(name.lower())
            yield Candidate(capitalised(name), options[name][0] / size)


def _phrases(title: Passage) -> list[Phrase]:
    """Its distinct runs of words that could stand alone."""
    starts = np.flatnonzero(title.may_start & title.is_content & title.has_letters)[:40].tolist()
    breaks = np.cumsum(title.is_break).tolist()
    ends = title.may_end.tolist()
    runs = (
        tuple(title.lower[start : last + 1])
        for start in starts
        for last in range(start, min(start + LONGEST + 2, len(title)))
        if ends[last] and breaks[last] == breaks[start]
    )
    return list(dict.fromkeys(runs))
