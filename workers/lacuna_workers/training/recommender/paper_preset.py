"""The paper's model in the form that is served. It has no bias and no links."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from lacuna.models.artifact import Artifact
from lacuna.models.recommender.data import Interactions
from lacuna.models.recommender.placement import TextSpace
from lacuna_workers.evaluation.metrics import count_likes
from lacuna_workers.evaluation.splits import Split
from lacuna_workers.training.monitor import Monitor
from lacuna_workers.training.recommender.factors import Texts, whitening
from lacuna_workers.training.recommender.fitted import FittedModel
from lacuna_workers.training.recommender.paper import PaperConfig, train_paper


@dataclass
class PaperPreset:
    data: Interactions
    config: PaperConfig
    seed: int
    monitor: Monitor

    def tune(self, split: Split) -> Artifact:
        """A training of its own, since the network too learns from the likes."""
        model = self.monitor.load("validation")
        if model is None:
            model = self._train(split.train, _Half(self.monitor, "validation", 0))
            self.monitor.save("validation", model)
        return model

    def final(self) -> Artifact:
        return self._train(self.data, _Half(self.monitor, "final", 0.5))

    def _train(self, data: Interactions, monitor: Monitor) -> Artifact:
        config = self.config
        model = train_paper(data, config, monitor=monitor, seed=self.seed)
        embeddings = model.word_vectors.embed(data.catalogue.texts)
        space = TextSpace.of(embeddings, config.network.code_size)
        texts = Texts.of(space.topics(embeddings), count_likes(data.strengths))
        white, scale = whitening(model.factors, config.user_ridge / config.beta)
        scorer = FittedModel(
            model.factors,
            white,
            confidence=(config.alpha - config.beta) / config.beta / scale,
            links=csr_array((len(data.items), len(data.items)), dtype=np.float32),
            bias_weights=np.zeros(3, np.float32),
            text_space=space,
            placement=texts.placement(model.prior, np.ones(len(data.items), np.float32), own=0),
        )
        artifact = scorer.artifact(data, embeddings, encoder=None)
        artifact.manifest["network"] = model.report
        return artifact.nest("crae", model.network).nest("word_vectors", model.word_vectors.to_artifact())


@dataclass
class _Half(Monitor):
    """One of a job's two trainings, with its own checkpoints and half of the progress."""

    job: Monitor
    name: str
    start: float

    def report(self, stage: str, fraction: float, **losses: float) -> None:
        self.job.report(stage, self.start + fraction / 2, **losses)

    def save(self, name: str, checkpoint: Artifact) -> None:
        self.job.save(f"{self.name}-{name}", checkpoint)

    def load(self, name: str) -> Artifact | None:
        return self.job.load(f"{self.name}-{name}")
