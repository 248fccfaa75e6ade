"""The default preset: CRAE whose prior also knows a sentence embedding, with links and a bias beside it."""

import numpy as np
from scipy.sparse import csr_array

from lacuna.models.arrays import fingerprints, unit_rows
from lacuna.models.artifact import Artifact
from lacuna.models.recommender.data import Interactions
from lacuna.models.recommender.model import Recommender
from lacuna.models.recommender.placement import Placement, TextSpace
from lacuna.models.text.encoder import fastest_provider, load_encoder
from lacuna.models.text.word_vectors import WordVectors
from lacuna_workers.evaluation.metrics import count_likes
from lacuna_workers.evaluation.splits import Split
from lacuna_workers.training.crae.text_network import train_text_network
from lacuna_workers.training.monitor import Monitor
from lacuna_workers.training.recommender.config import RecommenderConfig
from lacuna_workers.training.recommender.embeddings import encode
from lacuna_workers.training.recommender.factors import Factorisation, Texts, relative_whitening
from lacuna_workers.training.recommender.fitted import FittedModel
from lacuna_workers.training.recommender.links import fit_links
from lacuna_workers.training.recommender.tuning import Hyperparameters, tune
from lacuna_workers.training.recommender.word_vectors import fit_word_vectors

WIDE, NARROW = 256, 128  # factors
WIDE_ITEMS, WIDE_ENTRIES = 50_000, 3_000_000
DRIFT = 1.25  # data that has grown or shrunk by more than this since tuning is tuned afresh
FINAL_SWEEPS = 2
MOST_FITS = 12
RESIDUAL_GAIN = 2  # the residual is fitted to factors that the prior had already drawn towards itself


class FirstStage:
    """Holds what the validation fit and the final fit share: the embeddings, and the texts' neighbours."""

    def __init__(
        self,
        data: Interactions,
        config: RecommenderConfig,
        seed: int,
        monitor: Monitor,
        previous: Artifact | None = None,
    ) -> None:
        self.data, self.config, self.seed, self.monitor = data, config, seed, monitor
        texts = data.catalogue.texts
        self.size = [len(data.items), data.strengths.nnz, sum(map(bool, texts))]
        encoder = load_encoder(config.encoder, fastest_provider()) if config.encoder else None
        self.encoder_digest = encoder.digest if encoder else None
        self.warm = previous if previous is not None and self._suits(previous) else None
        wide = len(data.items) <= WIDE_ITEMS and data.strengths.nnz <= WIDE_ENTRIES
        width = config.factors or min(WIDE if wide else NARROW, max(8, len(data.items) // 4))
        if encoder:
            self.embeddings = encode(texts, encoder, previous, monitor, (0, 0.2))
        else:
            self.word_vectors = (
                WordVectors.from_artifact(self.warm.part("word_vectors"))
                if self.warm
                else fit_word_vectors(texts, seed=seed)
            )
            self.embeddings = self.word_vectors.embed(texts)
        monitor.report("neighbours", 0.2)
        # A warm network's codes are in the earlier version's basis.
        self.space = (
            TextSpace(**self.warm.part("text_space").arrays)
            if self.warm
            else TextSpace.of(self.embeddings, width)
        )
        self.texts = Texts.of(self.space.topics(self.embeddings), count_likes(data.strengths))
        self.settings = Hyperparameters.untuned(data.strengths)

    def tune(self, split: Split) -> Artifact:
        """Settle the settings, and fit them without the split's hidden likes."""
        self.monitor.report("links", 0.25)
        links = fit_links(split.train.strengths)
        if earlier := self.warm or self.monitor.load("settings"):
            self.settings = Hyperparameters(**earlier.manifest["settings"])
        else:
            self.settings = tune(split, self.texts, links, self._fits(), self.seed, self.monitor, (0.3, 0.5))
            self.monitor.save("settings", Artifact({"settings": self.settings.model_dump()}))
        factorisation = Factorisation(split.train.strengths, self.settings.factors, self.monitor, 0.5)
        return self._artifact(split.train, factorisation, factorisation.fit(self.texts, self.seed), links)

    def fit(self, data: Interactions) -> Artifact:
        """Factors and links for some of the events, with no text network."""
        factorisation = Factorisation(data.strengths, self.settings.factors, self.monitor, 0.5)
        placement = factorisation.fit(self.texts, self.seed)
        return self._artifact(data, factorisation, placement, fit_links(data.strengths))

    def final(self) -> Artifact:
        data, monitor = self.data, self.monitor
        monitor.report("links", 0.55)
        links = fit_links(data.strengths)
        factorisation = Factorisation(data.strengths, self.settings.factors, monitor, 0.6)
        placement = factorisation.fit(self.texts, self.seed)
        network = monitor.load("network")
        if network is None:
            trained = train_text_network(
                data.catalogue,
                factorisation.prior,
                factorisation.factors,
                factorisation.degrees,
                previous=self.warm.part("crae") if self.warm else None,
                monitor=monitor,
                seed=self.seed,
                span=(0.6, 0.95),
            )
            network = Artifact({"report": trained.report}, {"prior": trained.prior}).nest(
                "crae", trained.network
            )
            monitor.save("network", network)
        factorisation.progress = 0.95
        residual = network.arrays["prior"] - factorisation.prior
        factorisation.sweep(unit_rows(factorisation.prior + RESIDUAL_GAIN * residual), FINAL_SWEEPS)

        artifact = self._artifact(data, factorisation, placement, links).nest("crae", network.part("crae"))
        artifact.manifest |= {
            "settings": self.settings.model_dump(mode="json"),
            "tuned_at": self.warm.manifest["tuned_at"] if self.warm else self.size,
            "encoder_digest": self.encoder_digest,
            "warm": self.warm is not None,
            "network": network.manifest["report"],
        }
        return (
            artifact
            if self.config.encoder
            else artifact.nest("word_vectors", self.word_vectors.to_artifact())
        )

    def _suits(self, previous: Artifact) -> bool:
        earlier, texts = previous.manifest, self.data.catalogue.texts
        if earlier.get("config") != self.config.model_dump(mode="json"):
            return False
        ratios = np.add(self.size, 1) / np.add(earlier["tuned_at"], 1)
        changed = np.flatnonzero(~np.isin(fingerprints(texts), previous.arrays["text_hashes"]))
        new_texts = [texts[item] for item in changed if texts[item]]
        if max(*ratios, *1 / ratios, 1 + len(new_texts) / len(texts)) >= DRIFT:
            return False
        if self.encoder_digest:
            return self.encoder_digest == earlier.get("encoder_digest")
        return bool(Recommender(previous).embed(new_texts).any(axis=1).all())  # else there are words to learn

    def _fits(self) -> int:
        """How many trials the budget buys, by their estimated cost on two cores, so that a run repeats."""
        width = self.space.basis.shape[1]
        seconds = 0.5 + width * (
            5e-9 * self.data.strengths.nnz + 5e-10 * width * sum(self.data.strengths.shape)
        )
        return min(MOST_FITS, int(np.ceil(self.config.tuning_seconds / seconds)))

    def _artifact(
        self, data: Interactions, factorisation: Factorisation, placement: Placement, links: csr_array
    ) -> Artifact:
        settings, factors = self.settings, factorisation.factors
        links = settings.link_weight * links + settings.text_link_weight * self.texts.links
        links.eliminate_zeros()
        whitening = relative_whitening(factors, settings.factors.whitening)
        scorer = FittedModel(
            factors,
            whitening,
            settings.factors.confidence,
            links,
            settings.weights[3:],
            self.space,
            placement,
        )
        return scorer.artifact(data, self.embeddings, self.config.encoder)
