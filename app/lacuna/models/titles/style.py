"""Spelling a description's words as the catalogue's titles would."""

from lacuna.models.titles.library import SHORT, Library, capitalised

PREVAILING = 0.8
SAMPLE = 2_000  # words


class Style:
    """Titles are in CAPITALS, in Headline Style, or in sentence case."""

    def __init__(self, library: Library) -> None:
        self.lexicon, self.function_words = library.lexicon, library.grammar.words
        words = library.text[library.traits["is_content"][library.text]]
        spellings = [self.lexicon.spellings[word] for word in words[:: 1 + len(words) // SAMPLE].tolist()]
        cased = [spelling for spelling in spellings if spelling.lower() != spelling.upper()]
        self.capitals = sum(map(str.isupper, cased)) > PREVAILING * len(cased)
        self.headline = sum(spelling[0].isupper() for spelling in cased) > PREVAILING * len(cased)

    def spell(self, token: str, deliberate: bool = True) -> str:
        """A capital that is `deliberate`, and not owed to the start of a sentence or to shouting, is kept."""
        lower = token.lower()
        if self.capitals:
            return token.upper()
        if deliberate and token != lower:
            return token
        word = self.lexicon.keys.number(lower)
        usual = self.lexicon.spellings[word] if word >= 0 else None
        if lower in self.function_words:
            return usual if usual and len(usual) > 1 else lower
        if usual and (usual == token or not _shouts(usual)):
            return usual
        plain = lower if _shouts(token) else token
        return capitalised(plain) if self.headline else plain


def _shouts(word: str) -> bool:
    """A short word in capitals is more likely an abbreviation."""
    return word.isupper() and word.isalpha() and len(word) > SHORT
