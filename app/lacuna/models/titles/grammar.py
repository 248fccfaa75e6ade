"""The words that hold a phrase together and name nothing. A title never ends with one."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple


class Grammar(NamedTuple):
    """One language's function words, in lower case."""

    articles: frozenset[str]
    links: frozenset[str]  # prepositions and conjunctions
    clausal: frozenset[str]  # pronouns, auxiliaries and the like: signs of a sentence, not of a name
    negations: frozenset[str]
    words: frozenset[str]  # all of those

    @classmethod
    def of(cls, *lists: str) -> "Grammar":
        return cls(*(frozenset(words.split()) for words in (*lists, " ".join(lists))))


_WORDS = {
    "English": (
        "a an the",
        "about across after against among and as at before between but by during for from in into of on onto "
        "or over per than through to toward towards under upon using versus via vs with within",
        "also although are be because been being both can could do does each either had has have he her here "
        "here's his how however i if is it it's its may might must my our she should so such that their them "
        "then there therefore these they this those thus very was we were what when where whether which "
        "while who whose why will would you you'll you're your",
        "aren't can't cannot doesn't don't except isn't neither never no nor not unlike without won't",
    ),
    "German": (
        "das dem den der des die ein eine einem einen einer eines",
        "als am an auf aus bei durch für im in mit nach oder über um und von vom zu zum zur",
        "auch dass diese diesem dieser dieses er es haben hat ihr ihre ist kann sehr sich sie sind unser "
        "unsere werden wir wird",
        "kein keine keinen nicht nie ohne",
    ),
    "French": (
        "des la le les un une",
        "à au aux avec chez dans de du en et ou par pour sous sur",
        "ce ces cet cette elle est il nos notre nous ont que qui sa se ses son sont très vos votre vous",
        "aucun jamais ne ni pas sans",
    ),
    "Spanish": (
        "el la las los un una unas unos",
        "a al con de del desde en entre o para por sobre y",
        "es esta está estas este estos muy nuestra nuestro que se son su sus tiene tu tus",
        "ni no nunca sin",
    ),
    "Italian": (
        "gli i il la le lo un una uno",
        "a al alla con da dal degli dei del della delle di e in nel nella o per su sul tra",
        "che è ha molto nostra nostro questa queste questi questo si sono sua suo tua tuo",
        "mai non senza",
    ),
    "Portuguese": (
        "a as o os um uma",
        "ao com da das de do dos e em na no ou para pela pelo por sobre",
        "é essa esse esta está este muito nossa nosso que são se seu sua tem",
        "não nem nunca sem",
    ),
    "Dutch": (
        "de een het",
        "aan bij door en in met naar of om op over te uit van voor",
        "dat deze die dit heeft is je jouw kan ook onze uw we wij wordt zijn",
        "geen niet nooit zonder",
    ),
}
_NUMERALS = "two three four five six seven eight nine ten eleven twelve dozen hundred thousand ii iii iv"
NUMERALS = frozenset(_NUMERALS.split())
CREDITS = frozenset(["by", "door", "par", "von"])
# Words whose object is another thing: a wallet that "fits iPhone 12" is no iPhone.
_RELATIONS = "compatibile compatible compatível fits geeignet geschikt kompatibel passend replaces suitable"
RELATIONS = frozenset(_RELATIONS.split())
# Words that need the link after them, as English participles do too.
_GOVERNING = "available built capable comes due full great ideal made perfect ready similar works"
GOVERNING = frozenset(_GOVERNING.split())
# Words that are true of anything for sale.
_VAGUE = (
    "amazing article awesome beautiful best brand buy enjoy excellent fantastic good great high item items "
    "love lovely new nice perfect premium product products quality really stuff thing top wonderful"
)
VAGUE = frozenset(_VAGUE.split())
GRAMMARS = [Grammar.of(*lists) for lists in _WORDS.values()]


def grammar_of(words: Iterable[str] | Counter[str]) -> Grammar:
    """That of the language with the most of these lower-case words, and English where none has more."""
    counts = Counter(words)
    return max(GRAMMARS, key=lambda grammar: sum(counts[word] for word in grammar.words))
