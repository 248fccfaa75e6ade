"""An item's text and tags as a bag of terms."""

import re
from collections.abc import Sequence
from itertools import islice

READ_CHARACTERS = 600  # of a description
MOST_TAGS = 40

_WORD = re.compile(r"[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]|\w+")  # in Thai and CJK, each character
_YEAR = re.compile(r"\b(1[89]|20)(\d)(\d)\b")


def terms_of(title: str, description: str, tags: Sequence[str]) -> str:
    """Distinct terms between spaces. A tag begins with #, as do a year's half-decade, decade and era."""
    text = f"{title[:READ_CHARACTERS]} {description[:READ_CHARACTERS]}".lower()
    terms = ["#" + "_".join(tag.lower().split()) for tag in islice(tags, MOST_TAGS)]
    if year := _YEAR.search(text):
        century, decade, last = year[1], int(year[2]), int(year[3])
        terms += [f"#{century}{decade}{last // 5 * 5}+", f"#{century}{decade}0s", f"#{century}{decade // 3}~"]
    return " ".join(dict.fromkeys(terms + _WORD.findall(text)))
