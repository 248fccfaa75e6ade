"""The first stage: CRAE whose prior also knows a sentence embedding, with links and a bias beside it."""

import numpy as np
import torch
from scipy.sparse import csr_array

from lacuna.models.artifact import Artifact
from lacuna.models.recommender.data import Interactions
from lacuna.models.recommender.model import ENCODER
from lacuna.models.recommender.placement import TextSpace
from lacuna.models.text.word_vectors import WordVectors
from lacuna_workers.evaluation.splits import Split
from lacuna_workers.training.crae.text_network import train_text_network
from lacuna_workers.training.device import to_device, to_host, to_unit_rows
from lacuna_workers.training.monitor import Monitor
from lacuna_workers.training.recommender.config import RecommenderConfig
from lacuna_workers.training.recommender.embeddings import encode
from lacuna_workers.training.recommender.encoders import fetch_encoder
from lacuna_workers.training.recommender.factors import Factorisation, Factors, relative_whitening
from lacuna_workers.training.recommender.fitted import FittedModel
from lacuna_workers.training.recommender.holdout import is_dated
from lacuna_workers.training.recommender.links import DATED_SIDE, MAX_SIDE, fit_links
from lacuna_workers.training.recommender.texts import Neighbours, Texts
from lacuna_workers.training.recommender.tuning import Hyperparameters, tune
from lacuna_workers.training.recommender.warm_start import can_start_from, earlier_numbers
from lacuna_workers.training.recommender.word_vectors import fit_word_vectors

WIDE, NARROW = 256, 128  # factors
WIDE_ITEMS, WIDE_ENTRIES = 50_000, 3_000_000
FINAL_SWEEPS = 2
MOST_FITS = 12
RESIDUAL_GAIN = 2  # the residual is fitted to factors that the prior had already drawn towards itself
NEAR = "text_neighbours"  # a version keeps them for the next warm start
SILENT = Monitor()


class FirstStage:
    """Holds what every fit shares: the embeddings, the texts' neighbours and the settings."""

    def __init__(
        self,
        data: Interactions,
        config: RecommenderConfig,
        seed: int,
        monitor: Monitor,
        previous: Artifact | None = None,
    ) -> None:
        self.data, self.config, self.seed, self._previous = data, config, seed, previous
        self._dated = is_dated(data.log)
        self._read = monitor.run({"texts": self._read_texts}, (0, 0.2))["texts"]
        self.embeddings = self._read.arrays["embeddings"]
        self.space = TextSpace(**self._read.part("text_space").arrays)
        self.warm = previous if self._read.manifest["warm"] else None
        """The version that this one goes on from, if any."""
        self.same_texts: bool = self._read.manifest["same_texts"]
        """Whether that version has these very items and texts."""
        self.settings = (
            Hyperparameters(**self.warm.manifest["settings"]) if self.warm else Hyperparameters.untuned(data)
        )

    def texts(self) -> Texts:
        """Made for each fit, since for a million items they take a gigabyte."""
        return Texts(self.space.topics(self.embeddings), Neighbours(**self._read.part(NEAR).arrays))

    def tune(self, split: Split, monitor: Monitor = SILENT) -> Artifact:
        """Settle the settings, and fit them without the split's hidden events. The plain EASE comes too."""
        monitor.report("links", 0)
        links, texts, fitted = self.fit_links(split.train), self.texts(), None
        if saved := monitor.load("settings"):
            self.settings = Hyperparameters(**saved.manifest)
        else:
            self.settings, fitted = tune(split, texts, links, self._fits(), self.seed, monitor)
            monitor.save("settings", Artifact(self.settings.model_dump()))
        fitted = fitted or self._factorise(split.train, texts).factors()
        return self.linked(self._artifact(split.train, fitted, texts), links, texts).with_matrix(
            "ease", links
        )

    def fit(self, data: Interactions) -> Artifact:
        """Factors and links for some of the events, with no text network."""
        fitted = self._factorise(data, texts := self.texts()).factors()
        return self.linked(self._artifact(data, fitted, texts), self.fit_links(data), texts)

    def fit_with_network(self, monitor: Monitor) -> Artifact:
        """Factors for all the events, whose prior the recurrent encoder has corrected. It lacks links."""
        monitor.report("factors", 0)
        fitted = self._factorise(self.data, texts := self.texts())

        def train() -> Artifact:
            trained = train_text_network(
                self.data.catalogue,
                to_host(fitted.prior),
                to_host(fitted.factors().items),
                fitted.degrees,
                previous=self.warm.part("crae") if self.warm else None,
                monitor=monitor,
                seed=self.seed,
                span=(0.1, 0.95),
            )
            return Artifact({"report": trained.report}, {"prior": trained.prior}).nest(
                "crae", trained.network
            )

        network = train() if self.warm else monitor.once("network", train).copy()  # a warm one is soon redone
        monitor.report("factors", 0.95)
        corrected = torch.lerp(fitted.prior, to_device(network.arrays.pop("prior")), RESIDUAL_GAIN)
        fitted.sweep(to_unit_rows(corrected), FINAL_SWEEPS)
        artifact = self._artifact(self.data, fitted.factors(), texts).nest("crae", network.part("crae"))
        artifact.manifest |= {"warm": self.warm is not None, "network": network.manifest["report"]}
        return artifact.nest(NEAR, self._read.part(NEAR))

    def fit_links(self, data: Interactions) -> csr_array:
        return fit_links(data.strengths, DATED_SIDE if self._dated else MAX_SIDE)

    def linked(self, artifact: Artifact, ease: csr_array, texts: Texts | None = None) -> Artifact:
        """A fit, with its links and with what reads new texts."""
        links = self.settings.link_weight * ease
        if self.settings.text_link_weight:
            links += self.settings.text_link_weight * (texts or self.texts()).links
        links.eliminate_zeros()
        reader = ENCODER if self.config.encoder else "word_vectors"
        artifact.manifest["encoder_digest"] = self._read.manifest[reader]["digest"]
        return artifact.with_matrix("links", links).nest(reader, self._read.part(reader))

    def _factorise(self, data: Interactions, texts: Texts) -> Factorisation:
        return Factorisation(data, texts, self.settings.factors, self.seed)

    def _artifact(self, data: Interactions, fitted: Factors, texts: Texts) -> Artifact:
        settings = self.settings
        model = FittedModel(
            fitted.items,
            relative_whitening(fitted.items, settings.factors.whitening),
            settings.factors.confidence,
            np.array(settings.bias_weights, np.float32),
            self.space,
            texts.placement(fitted.lent),
        )
        artifact = model.artifact(data, self.embeddings, self.config.encoder)
        artifact.manifest["settings"] = settings.model_dump(mode="json")
        return artifact

    def _read_texts(self, monitor: Monitor) -> Artifact:
        data, config, previous = self.data, self.config, self._previous
        held = previous.part(ENCODER) if previous and ENCODER in previous.manifest else None
        encoder = fetch_encoder(config.encoder, held) if config.encoder else None
        warm = previous if previous and can_start_from(previous, data, config, encoder) else None
        if encoder:
            reader = encoder
        elif warm:
            reader = WordVectors.from_artifact(warm.part("word_vectors")).to_artifact()
        else:
            reader = fit_word_vectors(data.catalogue.texts, seed=self.seed).to_artifact()
        embeddings = encode(data.catalogue, reader, previous, monitor)
        monitor.report("neighbours", 1)
        wide = len(data.items) <= WIDE_ITEMS and data.strengths.nnz <= WIDE_ENTRIES
        width = config.factors or min(WIDE if wide else NARROW, max(8, len(data.items) // 4))
        # A warm network's codes are in the earlier version's basis.
        space = TextSpace(**warm.part("text_space").arrays) if warm else TextSpace.of(embeddings, width)
        topics, same_texts = space.topics(embeddings), False
        if warm and NEAR in warm.manifest:
            earlier = earlier_numbers(warm, data)
            near = Neighbours(**warm.part(NEAR).arrays).renewed(topics, data.likes, earlier)
            same_texts = np.array_equal(earlier, np.arange(len(warm.arrays["text_hashes"])))
        else:
            near = Neighbours.of(topics, data.likes)
        read = Artifact({"warm": warm is not None, "same_texts": same_texts}, {"embeddings": embeddings})
        read.nest(ENCODER if encoder else "word_vectors", reader)
        read.nest("text_space", Artifact(arrays=vars(space)))
        return read.nest(NEAR, Artifact(arrays=near._asdict()))

    def _fits(self) -> int:
        """How many trials the budget buys, by their estimated cost on two cores, so that a run repeats."""
        width, strengths = self.space.basis.shape[1], self.data.strengths
        seconds = 0.5 + width * (5e-9 * strengths.nnz + 5e-10 * width * sum(strengths.shape))
        # Where events are dated, the factors are one signal of many, and their settings matter little.
        return min(1 if self._dated else MOST_FITS, int(np.ceil(self.config.tuning_seconds / seconds)))
