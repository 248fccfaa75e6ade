"""How well hidden titles are written and filled in, beside the plain ways of doing so."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import compress
from typing import TypeVar

import numpy as np
import regex
import sacrebleu
from numpy.typing import NDArray

from lacuna.models.artifact import Artifact
from lacuna.models.recommender.data import Catalogue, Interactions
from lacuna.models.recommender.model import Recommender
from lacuna.models.text.words import END, is_word, located, without_full_stop
from lacuna.models.titles import Prompt, Titler
from lacuna.models.titles.extraction.extractor import Extractor
from lacuna_client.errors import Invalid
from lacuna_client.types.titles import MAX_CHARACTERS

HIDDEN_SHARE = 0.2
MAX_TITLES = 3000

T = TypeVar("T")
Figures = dict[str, dict[str, float]]


def evaluate_titles(data: Interactions, train: Callable[[Interactions], Artifact], seed: int = 0) -> Figures:
    """Hide all the text of a fifth of the titled items, train, and score each method on their titles."""
    rng = np.random.default_rng(seed)
    shown, hidden = hide_texts(data.catalogue, rng)
    if not data.likes[hidden].any() or not any(map(str.strip, shown.titles)):
        raise Invalid("Too few items have both a title and a like to evaluate titles on.")
    model = Recommender(train(replace(data, catalogue=shown)))
    figures = title_figures(model, data.catalogue.titles, hidden, rng)
    return figures | description_figures(Titler(model).extractor, data.catalogue, hidden)


def hide_texts(catalogue: Catalogue, rng: np.random.Generator) -> tuple[Catalogue, NDArray[np.bool_]]:
    """The catalogue without the text of some titled items, and which those are."""
    titled = np.array([bool(title.strip()) for title in catalogue.titles], bool)
    hidden = titled & (rng.random(len(titled)) < HIDDEN_SHARE)

    def without(column: Sequence[T], nothing: T) -> list[T]:
        return [nothing if hide else value for value, hide in zip(column, hidden, strict=True)]

    texts = without(catalogue.titles, ""), without(catalogue.descriptions, "")
    return Catalogue(*texts, without(catalogue.tags, ())), hidden


def title_figures(
    model: Recommender, titles: Sequence[str], hidden: NDArray[np.bool_], rng: np.random.Generator
) -> Figures:
    """`titles` are every item's true ones; the model has not seen those that are `hidden`."""
    titler, items = Titler(model), np.flatnonzero(hidden & (model.popularity > 0))
    prompts = [Prompt(factor) for factor in model.factors[items]]
    known, _, neighbours = titler.subjects.locate(prompts)
    nearest = [""] * len(items)
    for row, item in zip(known, titler.library.items[neighbours[:, 0]].tolist(), strict=True):
        nearest[row] = titles[item]
    generated = [found[0].title if found else "" for found in titler.generate(prompts)]
    truth, shown = [titles[item] for item in items.tolist()], list(compress(titles, ~hidden))
    figures = {
        "decoder": generation_scores(generated, truth, shown),
        "nearest neighbour": generation_scores(nearest, truth, shown),
    }
    blanked = [titles[item] for item in rng.permutation(np.flatnonzero(hidden))[:MAX_TITLES]]
    for method, scores in filling_scores(titler, blanked, rng).items():
        figures.setdefault(method, {}).update(scores)
    return figures


def description_figures(extractor: Extractor, catalogue: Catalogue, hidden: NDArray[np.bool_]) -> Figures:
    """Of titles from the `hidden` items' descriptions, beside as many of their first words as is usual."""
    items = [item for item in np.flatnonzero(hidden).tolist() if catalogue.descriptions[item].strip()]
    if not items:
        return {}
    texts = [catalogue.descriptions[item] for item in items[:MAX_TITLES]]
    truth = [catalogue.titles[item] for item in items[:MAX_TITLES]]
    shown = list(compress(catalogue.titles, ~hidden))
    found = [next(extractor.titles(text, None), None) for text in texts]
    usual = round(np.mean([len(title.split()) for title in truth]))
    made = {
        "description's phrases": [best.title if best else "" for best in found],
        "description's first words": [" ".join(text.split()[:usual]) for text in texts],
    }
    return {method: generation_scores(titles, truth, shown) for method, titles in made.items()}


def generation_scores(made: Sequence[str], truth: Sequence[str], known: Sequence[str]) -> dict[str, float]:
    """In lower case. A title is copied if it is a known one, or holds one of four words or more."""
    made, references = [title.lower() for title in made], [[title.lower() for title in truth]]
    titles = {tuple(title.lower().split()) for title in known}

    def is_copy(words: tuple[str, ...]) -> bool:
        parts = (words[start:end] for start in range(len(words)) for end in range(start + 4, len(words) + 1))
        return words in titles or not titles.isdisjoint(parts)

    return {
        "bleu": sacrebleu.corpus_bleu(made, references, force=True).score,
        "chrf": sacrebleu.corpus_chrf(made, references).score,
        "distinct": len(set(made)) / len(made),
        "copied": float(np.mean([is_copy(tuple(title.split())) for title in made])),
    }


def filling_scores(titler: Titler, titles: Sequence[str], rng: np.random.Generator) -> Figures:
    """With one random word of each title blanked, how often it is in the first one or five guesses."""
    lexicon, bigrams = titler.library.lexicon, titler.bigrams
    only_words = np.where(titler.library.traits["is_word"], 0, -np.inf)
    hits: dict[str, list[list[bool]]] = {}
    for title in titles:
        title = title.replace("_", " ")[: MAX_CHARACTERS - 2]
        tokens, spans = located(title)
        places = [at for at, token in enumerate(tokens) if is_word(token)]
        if not places:
            continue
        at = rng.choice(places)
        start, end = spans[at]
        words = [END, *lexicon.numbers(without_full_stop(tokens)), END]
        forwards = bigrams.after(words[at]) + only_words
        both_ways = forwards + bigrams.before(words[at + 2])
        # Beside a letter, as in text that mixes scripts, an underscore alone would not be a blank.
        before, after = (regex.sub(r"(?<=\w)$", " ", title[:start]), regex.sub(r"^(?=\w)", " ", title[end:]))
        filled = titler.fill(f"{before}_{after}", 5)
        guesses = {
            "decoder": [found.title[len(before) : len(found.title) - len(after)] for found in filled],
            "bigram, word before": [lexicon.keys[word] for word in np.argsort(-forwards)[:5]],
            "bigram, both sides": [lexicon.keys[word] for word in np.argsort(-both_ways)[:5]],
        }
        for method, guessed in guesses.items():
            hits.setdefault(method, []).append([guess.lower() == tokens[at].lower() for guess in guessed])
    return {
        method: {f"fill@{m}": float(np.mean([any(row[:m]) for row in rows])) for m in (1, 5)}
        for method, rows in hits.items()
    }
