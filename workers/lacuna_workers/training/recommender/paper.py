"""CRAE as published: block-coordinate updates of U and V, alternating with back-propagation (section 3.5)."""

from dataclasses import dataclass

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveFloat
from scipy.sparse import csr_array

from lacuna.models.arrays import Floats, unit_rows
from lacuna.models.artifact import Artifact
from lacuna.models.recommender import als
from lacuna.models.recommender.data import Interactions
from lacuna.models.text.word_vectors import WordVectors
from lacuna.models.titles.config import NetworkConfig
from lacuna.models.titles.decoder import code_length, decoder_starts
from lacuna_workers.training.crae.autoencoder import LearningConfig, Targets, Trainer
from lacuna_workers.training.crae.corpus import Corpus
from lacuna_workers.training.crae.schedule import fit
from lacuna_workers.training.crae.text_network import network_part
from lacuna_workers.training.monitor import Monitor
from lacuna_workers.training.recommender.word_vectors import fit_word_vectors

FINAL_SWEEPS = 6


class PaperConfig(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)

    network: NetworkConfig = NetworkConfig()
    learning: LearningConfig = LearningConfig()
    alpha: PositiveFloat = 1
    """The confidence in a like."""
    beta: PositiveFloat = 0.01
    """The confidence in a cell with no feedback."""
    user_ridge: PositiveFloat = 10
    """λu, for a γ of unit length."""
    item_ridge: PositiveFloat = 1
    """λv, likewise."""
    anchor: float = Field(0.5, ge=0, le=1)
    """The share of γ's target that is the text's bag of word vectors, not v. It holds γ to the topic."""
    epochs: NonNegativeInt = 16
    """With none, γ is the bag of word vectors."""


@dataclass(frozen=True)
class PaperModel:
    factors: Floats  # V, (items, K)
    prior: Floats  # γ, (items, K); zeros for an item with no text
    config: PaperConfig
    word_vectors: WordVectors
    network: Artifact
    report: dict[str, float]


def train_paper(
    data: Interactions, config: PaperConfig | None = None, *, monitor: Monitor, seed: int = 0
) -> PaperModel:
    config = config or PaperConfig()
    width, length = config.network.code_size, code_length(config.network.code_size)
    corpus = Corpus.of(data.catalogue, titles_only=False)
    word_vectors = fit_word_vectors(data.catalogue.texts, max(width, config.network.state_size), seed)
    topics = unit_rows(word_vectors.embed(data.catalogue.texts)[:, :width])
    trainer = Trainer(corpus, config.network, config.learning, seed)
    trainer.start_from(word_vectors)
    factorisation = _Factorisation(data.strengths, config, topics, seed)

    def prior() -> Floats:
        """γ, centred and of unit length, so that no text is close to every user."""
        if not trainer.is_trained:
            return topics
        gamma = trainer.gamma()
        gamma[corpus.written] -= gamma.sum(axis=0) / (len(corpus.written) + 1)
        return unit_rows(gamma)

    def targets() -> Targets:
        factors = factorisation.sweep(prior())
        goal: Floats = length * (factors + np.float32(config.anchor) * (topics - factors))
        return Targets(goal, decoder_starts(factors))

    report = fit(trainer, targets, config.epochs, monitor, span=(0.05, 0.9))
    gamma = prior()
    for _ in range(FINAL_SWEEPS):
        factors = factorisation.sweep(gamma)
        monitor.report("factors", 0.9)
    return PaperModel(factors, gamma, config, word_vectors, network_part(trainer), report)


class _Factorisation:
    """U and V, kept from one sweep to the next."""

    def __init__(self, strengths: csr_array, config: PaperConfig, start: Floats, seed: int) -> None:
        self.config = config
        self.by_user = csr_array(np.float32(config.alpha) * strengths)
        self.by_user.eliminate_zeros()
        self.by_item = csr_array(self.by_user.T)
        self.users: Floats | None = None
        # Without text, all zeros would be a fixed point.
        self.items = start + 0.01 * np.random.default_rng(seed).standard_normal(start.shape, np.float32)

    def sweep(self, gamma: Floats) -> Floats:
        """The two update rules of section 3.5. Returns V."""
        config = self.config
        self.users = als.solve(
            self.by_user, self.items, config.user_ridge, start=self.users, background=config.beta
        )
        self.items = als.solve(
            self.by_item, self.users, config.item_ridge, prior=gamma, start=self.items, background=config.beta
        )
        return self.items
