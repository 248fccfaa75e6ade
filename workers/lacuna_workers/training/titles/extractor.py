"""From a catalogue's pairs of a description and a title to the artifact that `Tagger` reads."""

import numpy as np

from lacuna.models.arrays import Floats, Mask, fingerprints
from lacuna.models.artifact import Artifact
from lacuna.models.recommender.data import Catalogue
from lacuna.models.text.words import is_word, split, without_full_stop
from lacuna.models.titles.extraction import features
from lacuna.models.titles.extraction.features import AFTER, BEFORE, TAGS, Habits, Sightings
from lacuna.models.titles.extraction.passage import EDGE, Keys, Passage, keys_of
from lacuna.models.titles.extraction.phrases import (
    LONGEST,
    SAMPLE,
    Counts,
    Phrasebook,
    phrases_at,
    title_phrases,
)
from lacuna.models.titles.library import MOST_TITLES, title_hashes
from lacuna_workers.training.monitor import Monitor
from lacuna_workers.training.titles.network import Example, fit

LEAST_PAIRS, MOST_PAIRS = 50, 2_500
COMMON_WORDS = 400
REUSED_SHARE = 0.8  # of the pairs: a previous version that learned from so many of them is kept


def train_extractor(
    catalogue: Catalogue, *, previous: Artifact | None, seed: int, monitor: Monitor
) -> Artifact:
    """The tagger, if there are enough pairs, and which titles are taken. `previous` is the active version."""
    artifact = _tagger(catalogue, previous, seed, monitor)
    artifact.arrays["taken"] = title_hashes(catalogue.titles)
    return artifact


def _tagger(catalogue: Catalogue, previous: Artifact | None, seed: int, monitor: Monitor) -> Artifact:
    titled = [item for item, title in enumerate(catalogue.titles) if title.strip()]
    paired = np.array([item for item in titled if catalogue.descriptions[item].strip()], np.intp)
    marks = fingerprints(catalogue.titles[item] + catalogue.descriptions[item][:200] for item in paired)
    marks, firsts = np.unique(marks, return_index=True)  # by hash, so that a retraining takes the same ones
    marks, chosen = marks[:MOST_PAIRS], paired[firsts[:MOST_PAIRS]].tolist()
    old = previous.part("extractor") if previous and "extractor" in previous.manifest else Artifact()
    if "marks" in old.arrays and np.isin(marks, old.arrays["marks"]).sum() > REUSED_SHARE * len(marks):
        return old

    passages = {item: passage for item in chosen if len(passage := Passage(catalogue.descriptions[item]))}
    if len(passages) < LEAST_PAIRS:
        return Artifact()
    titles = {
        item: without_full_stop(split(catalogue.titles[item].lower()))
        for item in {*titled[:: 1 + len(titled) // MOST_TITLES], *passages}
    }
    keys = {item: np.append(keys_of(title), np.uint64(EDGE)) for item, title in titles.items()}
    book = Phrasebook(np.concatenate([*keys.values()]), [*titles.values()][:SAMPLE])
    own = {item: Counts.of(title_phrases(keys[item])) for item in passages}
    described = {item: np.unique(phrases_at(passage.keys)[:2]) for item, passage in passages.items()}
    kept = [phrases[own[item].at(phrases) > 0] for item, phrases in described.items()]
    habits = Habits(
        Counts.of(np.concatenate([*described.values()])), Counts.of(np.concatenate(kept)), len(passages)
    )
    common = _commonest(np.concatenate([np.unique(passage.keys) for passage in passages.values()]))

    examples, familiarities = [], []
    for item, passage in passages.items():
        # Each pair is taken out of the counts, since a new description's title is not in them.
        its, seen = own[item].at(phrases_at(passage.keys)), features.sightings(passage, book, habits)
        seen = Sightings(seen.titled - its, (seen.described - 1).clip(0), seen.kept - (its[:2] > 0))
        familiarities.append(seen.familiarity)
        given = features.inputs(passage, seen, book, habits.pairs, common)
        examples.append(Example(given, *_tags(passage, titles[item], its[:LONGEST] > 0)))
    weights = fit(examples, len(common), seed, monitor)
    manifest = {"pairs": habits.pairs, "familiarity": float(np.median(familiarities))}
    artifact = Artifact(manifest, {**weights, "common": common, "marks": marks})
    artifact.nest("described", Artifact(arrays=habits.described._asdict()))
    return artifact.nest("kept", Artifact(arrays=habits.kept._asdict()))


def _commonest(keys: Keys) -> Keys:
    """In order of key. A word that few descriptions have would only be learned by heart."""
    distinct, counts = np.unique(keys, return_counts=True)
    best = np.argsort(-counts, kind="stable")[:COMMON_WORDS]
    return np.sort(distinct[best[counts[best] >= 10]])


def _tags(passage: Passage, title: list[str], shared: Mask) -> tuple[Floats, Floats]:
    """The true tags, and which of them apply."""
    tags, weights = np.zeros((2, len(passage), TAGS), np.float32)
    tags[:, :LONGEST], weights[:, :LONGEST] = shared.T, np.arange(1, LONGEST + 1)
    function_words = passage.grammar.words
    for at in np.flatnonzero(shared[0] & passage.is_word).tolist():
        place = title.index(passage.lower[at])
        for columns, step in ((BEFORE, -1), (AFTER, 1)):
            weights[at, columns] = 1
            if not 0 <= place + step < len(title):
                tags[at, columns][features.NOTHING] = 1
            elif (beside := title[place + step]) in function_words or (not is_word(beside) and " " in beside):
                tags[at, columns][features.JOINT] = 1
            elif passage.lower[max(at + step, 0) : at + step + 1] != [beside]:
                tags[at, columns][features.BARE] = 1
    return tags, weights
