"""The trained tagger in NumPy: for each token of a description, the chances of its part in the title."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from lacuna.models.arrays import Floats
from lacuna.models.artifact import Artifact
from lacuna.models.titles.extraction.features import Habits, Inputs, inputs, sightings
from lacuna.models.titles.extraction.passage import Passage
from lacuna.models.titles.extraction.phrases import LONGEST, Counts, Phrasebook

DILATIONS = 1, 2, 1, 3
POOLED_AT = 2  # the layer that first sees the rest of the passage
CONTENT = 0.6  # about the share of a title's tokens that are content words
FAMILIAR = 0.6  # of the usual familiarity
MOST_TRUST = 0.97  # in the network, as against the prior


class Tagger:
    """An artifact with no network, from a catalogue with nothing to learn from, leaves the prior alone."""

    def __init__(self, artifact: Artifact, book: Phrasebook) -> None:
        self.weights, self.manifest, self.book = artifact.arrays, artifact.manifest, book
        nothing = Counts.of(np.empty(0, np.uint64))
        self.habits, self.common = Habits(nothing, nothing, 0), nothing.keys
        if "pairs" in self.manifest:
            described, kept = (Counts(**artifact.part(name).arrays) for name in ("described", "kept"))
            self.habits, self.common = Habits(described, kept, self.manifest["pairs"]), self.weights["common"]

    def chances(self, passage: Passage) -> Floats:
        """(tokens, TAGS)."""
        seen = sightings(passage, self.book, self.habits)
        given = inputs(passage, seen, self.book, self.habits.pairs, self.common)
        chances: Floats = expit(given.prior)
        # However long the description, a title has room for only so many of its words.
        firsts = passage.is_content & (given.groups[:, 0] == np.arange(len(passage)))
        chances[:, :LONGEST] *= min(CONTENT * self.book.usual_length / (chances[firsts, 0].sum() + 1e-9), 1)
        if self.habits.pairs:
            # The network is sure of itself, and wrong, on a description unlike those that it learned from.
            familiar = FAMILIAR * self.manifest["familiarity"]
            trust = MOST_TRUST * (1 if seen.familiarity >= familiar else (seen.familiarity / familiar) ** 2)
            chances += trust * (expit(self.log_odds(given)) - chances)
        return chances

    def log_odds(self, given: Inputs) -> Floats:
        """`TaggerNetwork.forward` for one passage."""
        state = self._linear("features", given.features)
        state += self.weights["words.weight"][given.words] + self.weights["endings.weight"][given.endings]
        state = np.maximum(state, 0)
        for layer, step in enumerate(DILATIONS):
            if layer == POOLED_AT:
                context = np.hstack([_pooled(state, groups) for groups in given.groups.T])
                state = state + np.maximum(self._linear("context", context), 0)
            padded = np.pad(state, ((step, step), (0, 0)))
            window = np.hstack([padded[: -2 * step], state, padded[2 * step :]])
            state = state + np.maximum(self._linear(f"layers.{layer}", window), 0)
        trusted: Floats = given.prior * self.weights["trust"]
        return trusted + self._linear("output", state)

    def _linear(self, name: str, rows: Floats) -> Floats:
        result: Floats = rows @ self.weights[f"{name}.weight"].T + self.weights[f"{name}.bias"]
        return result


def _pooled(state: Floats, groups: NDArray[np.intp]) -> Floats:
    """For each token, the mean state of its group."""
    members = (groups[:, None] == groups).astype(np.float32)
    means: Floats = members @ state / members.sum(axis=1, keepdims=True)
    return means
