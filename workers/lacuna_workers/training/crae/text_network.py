"""The default preset's recurrent autoencoder: it corrects the pretrained prior and writes titles."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lacuna.models.arrays import Floats, Mask, fingerprints
from lacuna.models.artifact import Artifact
from lacuna.models.recommender.data import Catalogue
from lacuna.models.text.words import Lexicon
from lacuna.models.titles.config import NetworkConfig
from lacuna.models.titles.decoder import decoder_starts
from lacuna_workers.training.crae.autoencoder import LearningConfig, Targets, Trainer
from lacuna_workers.training.crae.corpus import Corpus
from lacuna_workers.training.crae.schedule import fit
from lacuna_workers.training.monitor import Monitor
from lacuna_workers.training.recommender.word_vectors import fit_word_vectors

STATE_SIZE = 128
COLD = LearningConfig(
    wildcard_rate=0.1, coupling=1, weight_decay=0.2, dropout=0.4, factor_share=0.75, factor_noise=1.5
)
WARM = COLD.model_copy(update={"learning_rate": 0.002})
COLD_EPOCHS, WARM_EPOCHS = 14, 1
REHEARSED, LEAST_REHEARSED = 10, 1000  # known titles in a warm epoch: for each new one, and in all
MOST_FITTED = 100_000  # items in the residual's regression
RIDGES = (1e-2, 1e-1, 1, 10)  # relative to the codes' mean eigenvalue


@dataclass(frozen=True)
class TextNetwork:
    prior: Floats  # γ, (items, K): the given prior plus the recurrent residual
    network: Artifact
    report: dict[str, float]


def train_text_network(
    catalogue: Catalogue,
    prior: Floats,
    factors: Floats,
    likes: NDArray[Any],
    *,
    previous: Artifact | None = None,
    monitor: Monitor,
    seed: int = 0,
    span: tuple[float, float] = (0.5, 0.9),
) -> TextNetwork:
    """Train on the titles, with γ drawn to the factors that the prior and the feedback have given.

    Args:
        prior, factors: (items, K).
        likes: (items,), how many users like each item.
        previous: The active version's network, to start from.
        span: The part of the whole job's progress that this fills.
    """
    corpus = _corpus(catalogue, previous)
    network = NetworkConfig(code_size=factors.shape[1], state_size=STATE_SIZE)
    if previous is not None and _can_start(corpus, network, previous):
        texts = _news(corpus, previous, seed)
        trainer, epochs = Trainer(corpus, network, WARM, seed), WARM_EPOCHS if len(texts) else 0
        trainer.restore(previous)
    else:
        trainer, texts, epochs = Trainer(corpus, network, COLD, seed), corpus.training, COLD_EPOCHS
        trainer.start_from(fit_word_vectors(catalogue.titles, STATE_SIZE, seed))
    starts = decoder_starts(factors)
    report = fit(trainer, lambda: Targets(starts, starts), epochs, monitor, span, texts)
    corrected, gain = _corrected(trainer, prior, factors, likes > 0)
    return TextNetwork(corrected, network_part(trainer), report | {"residual_gain": gain})


def network_part(trainer: Trainer) -> Artifact:
    """What `Titler` reads: the weights, the lexicon and every item's words."""
    part = trainer.weights()
    part.arrays |= {
        "words": trainer.corpus.words,
        "bounds": trainer.corpus.bounds,
        "hashes": trainer.corpus.hashes,
    }
    return part


def _corpus(catalogue: Catalogue, previous: Artifact | None) -> Corpus:
    """The titles as words. While they are the previous network's, it holds them already."""
    if previous is None or not np.array_equal(fingerprints(catalogue.titles), previous.arrays["hashes"]):
        return Corpus.of(catalogue, titles_only=True)
    words, bounds, hashes = (previous.arrays[name] for name in ("words", "bounds", "hashes"))
    return Corpus(Lexicon.from_artifact(previous.part("lexicon")), words, bounds, hashes)


def _can_start(corpus: Corpus, network: NetworkConfig, previous: Artifact) -> bool:
    """Whether the previous network has this shape, and has seen most of these titles."""
    if NetworkConfig(**previous.manifest["network"]) != network:
        return False
    return bool(
        np.isin(corpus.hashes[corpus.written], previous.arrays["hashes"]).sum() > 0.8 * len(corpus.written)
    )


def _news(corpus: Corpus, previous: Artifact, seed: int) -> NDArray[np.intp]:
    """The titles that the previous network has not seen, with enough others that it does not forget those."""
    texts = corpus.training
    known = np.isin(corpus.hashes[texts], previous.arrays["hashes"])
    count = 0 if known.all() else max(REHEARSED * np.count_nonzero(~known), LEAST_REHEARSED)
    return np.append(texts[~known], np.random.default_rng(seed).permutation(texts[known])[:count])


def _corrected(trainer: Trainer, prior: Floats, factors: Floats, liked: Mask) -> tuple[Floats, float]:
    """The prior plus what the codes predict of v − prior, and the share of held-out error this removes.

    Nothing is added unless it helps on items whose titles the network has not trained on.
    """
    corpus = trainer.corpus
    items = np.flatnonzero(liked & (corpus.lengths > 0))
    items = items[:: 1 + len(items) // MOST_FITTED]
    errors, unseen = factors[items] - prior[items], corpus.held_out[items]
    if unseen.all() or not errors[unseen].any():
        return prior, 0.0
    codes = trainer.gamma(items)
    centre = codes[~unseen].mean(axis=0)
    codes -= centre
    spectrum, basis = np.linalg.eigh(codes[~unseen].T @ codes[~unseen])
    moments = basis.T @ (codes[~unseen].T @ errors[~unseen])
    fits = [basis @ (moments / (spectrum + ridge * spectrum.mean() + 1e-6)[:, None]) for ridge in RIDGES]
    left = [np.square(errors[unseen] - codes[unseen] @ weights).sum() for weights in fits]
    weights, gain = fits[np.argmin(left)], float(1 - min(left) / np.square(errors[unseen]).sum())
    if gain <= 0:
        return prior, 0.0
    corrected, others = prior.copy(), np.setdiff1d(corpus.written, items)
    corrected[items] += codes @ weights
    for some in np.array_split(others, 1 + len(others) // MOST_FITTED):
        corrected[some] += (trainer.gamma(some) - centre) @ weights
    return corrected, gain
