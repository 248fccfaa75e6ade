"""The paper's model in the form that is served. It has no bias, no links and no ranker."""

from functools import partial

import numpy as np
from scipy.sparse import csr_array

from lacuna.models.artifact import Artifact
from lacuna.models.recommender.data import Interactions
from lacuna.models.recommender.model import Recommender
from lacuna.models.recommender.placement import TextSpace
from lacuna_workers.evaluation.splits import Split
from lacuna_workers.evaluation.validation import UNVALIDATED, validate
from lacuna_workers.training.device import to_device
from lacuna_workers.training.monitor import Monitor, Step
from lacuna_workers.training.recommender.factors import whitening
from lacuna_workers.training.recommender.fitted import FittedModel
from lacuna_workers.training.recommender.paper import PaperConfig, train_paper
from lacuna_workers.training.recommender.texts import Neighbours, Texts
from lacuna_workers.training.titles import train_extractor


def train_published(
    data: Interactions,
    split: Split,
    config: PaperConfig,
    seed: int,
    monitor: Monitor,
    previous: Artifact | None,
) -> Artifact:
    """Validation takes a training of its own, since the network too learns from the likes."""

    def check(monitor: Monitor) -> Artifact:
        def scored() -> Artifact:
            return validate(Recommender(_fit(split.train, config, seed, monitor)), split)

        return monitor.once("figures", scored) if split.test.nnz else UNVALIDATED

    def titles(monitor: Monitor) -> Artifact:
        return train_extractor(data.catalogue, previous=previous, seed=seed, monitor=monitor)

    steps: dict[str, Step] = {
        "validation": check,
        "final": partial(_fit, data, config, seed),
        "titles": titles,
    }
    done = monitor.run(steps, (0, 0.95))
    return done["final"].nest("validation", done["validation"]).nest("extractor", done["titles"])


def _fit(data: Interactions, config: PaperConfig, seed: int, monitor: Monitor) -> Artifact:
    model = train_paper(data, config, monitor=monitor, seed=seed)
    embeddings = model.word_vectors.embed(data.catalogue.texts)
    space = TextSpace.of(embeddings, config.network.code_size)
    topics, factors = space.topics(embeddings), to_device(model.factors)
    texts = Texts(topics, Neighbours.of(topics, data.likes))
    white, scale = whitening(factors, config.user_ridge / config.beta)
    fitted = FittedModel(
        factors,
        white,
        confidence=(config.alpha - config.beta) / config.beta / scale,
        bias_weights=np.zeros(3, np.float32),
        text_space=space,
        placement=texts.placement(texts.lent(to_device(model.prior)), own=0),
    )
    artifact = fitted.artifact(data, embeddings, encoder=None)
    artifact.manifest["network"] = model.report
    artifact.with_matrix("links", csr_array((len(data.items),) * 2, dtype=np.float32))
    return artifact.nest("crae", model.network).nest("word_vectors", model.word_vectors.to_artifact())
