"""The default preset: the first stage and the other sources, and a ranker over them all.

Whatever learns from events is fitted twice. The fit without the held-out events settles the settings, teaches
the ranker and is scored. The fit on everything is served. A warm start makes only the second.
"""

from functools import partial

from lacuna.models.artifact import Artifact
from lacuna.models.recommender.data import Interactions
from lacuna.models.recommender.model import Recommender
from lacuna.models.vocabulary import Vocabulary
from lacuna_workers.evaluation.splits import Split
from lacuna_workers.evaluation.validation import judged_users, validate
from lacuna_workers.training.monitor import Monitor, Step
from lacuna_workers.training.recommender.config import RecommenderConfig
from lacuna_workers.training.recommender.first_stage import FirstStage
from lacuna_workers.training.recommender.holdout import is_dated
from lacuna_workers.training.recommender.likeness import fit_akin, fit_text
from lacuna_workers.training.recommender.second_stage import train_ranker
from lacuna_workers.training.recommender.sequence import continue_sequence, fit_sequence
from lacuna_workers.training.recommender.sources import SOURCES
from lacuna_workers.training.recommender.tuning import Hyperparameters
from lacuna_workers.training.recommender.warm_start import census
from lacuna_workers.training.titles import train_extractor


def train_default(
    data: Interactions,
    split: Split,
    config: RecommenderConfig,
    seed: int,
    monitor: Monitor,
    previous: Artifact | None,
) -> Artifact:
    first, square = FirstStage(data, config, seed, monitor, previous), (len(data.items),) * 2
    dated = is_dated(data.log)

    def links(monitor: Monitor) -> Artifact:
        monitor.report("links", 0)
        return Artifact().with_matrix("ease", first.fit_links(data))

    def text(monitor: Monitor) -> Artifact:
        if first.warm and first.same_texts:
            return first.warm.part("source_text")
        return fit_text(first.embeddings, data.catalogue.titles)

    def titles(monitor: Monitor) -> Artifact:
        return train_extractor(data.catalogue, previous=previous, seed=seed, monitor=monitor)

    def check(monitor: Monitor) -> Artifact:
        """The ranker and the sequence network, and the figures of the fit that they belong to."""
        model = _with_sources(done.pop("tuning"), done, dated, "held-out ")
        fit = partial(fit_sequence, split.train.log, model.arrays["factors"], seed)
        sequence = monitor.once("sequence", lambda: fit(lambda share: monitor.report("sequence", share / 2)))
        inputs = data.log, split.hidden, Recommender(model.nest("sequence", sequence)), judged_users(data)
        ranker = monitor.once("ranker", lambda: train_ranker(*inputs, seed, monitor, (0.5, 0.9))).copy()
        monitor.report("validation", 0.9)
        if not ranker.manifest["sequence"]:
            model.pop("sequence")
        model.nest("ranker", ranker.pop("checked"))
        validation = validate(Recommender(model), split, model.matrix("ease", square))
        checked = (
            Artifact().nest("ranker", ranker).nest("validation", validation).nest("census", census(data))
        )
        return checked.nest("sequence", sequence).nest("items", data.items.artifact)

    def sequence(monitor: Monitor) -> Artifact:
        numbers = Vocabulary(checked.part("items")).numbers(data.items)
        report = partial(monitor.report, "sequence")
        return continue_sequence(checked.part("sequence"), numbers, data.log, seed, report)

    once: dict[str, Step] = {"text": text, "titles": titles}
    # The factorisation needs the most memory, and so runs before the tables take theirs.
    final = {"factors": first.fit_with_network, "links": links, **_sources(data)}
    if first.warm:
        done, checked = monitor.run(once | final, (0.2, 0.9)), first.warm
    else:
        held_out = {"tuning": partial(first.tune, split)} | _sources(split.train, "held-out ")
        done = monitor.run(held_out | once, (0.2, 0.5))
        first.settings = Hyperparameters(**done["tuning"].manifest["settings"])
        done |= monitor.run({"ranker": check} | final, (0.5, 0.9))
        checked = done["ranker"]
    artifact = _with_sources(first.linked(done["factors"], done["links"].matrix("ease", square)), done, dated)
    for name in ("ranker", "validation", "census"):
        artifact.nest(name, checked.part(name))
    if checked.manifest["ranker"]["sequence"]:
        artifact.nest("sequence", monitor.run({"sequence": sequence}, (0.9, 0.95))["sequence"])
    return artifact.nest("extractor", done["titles"])


def _sources(data: Interactions, prefix: str = "") -> dict[str, Step]:
    def step(name: str) -> Step:
        def fit(monitor: Monitor) -> Artifact:
            monitor.report(name, 0)
            return SOURCES[name](data.log, len(data.items))

        return fit

    return {prefix + name: step(name) for name in SOURCES}


def _with_sources(model: Artifact, done: dict[str, Artifact], dated: bool, prefix: str = "") -> Artifact:
    """The sources are taken out of `done`, so that their memory goes with the model's."""
    for name in SOURCES:
        model.nest(f"source_{name}", done.pop(prefix + name))
    if dated:  # otherwise the candidates are the first stage's own best
        model.nest("source_akin", fit_akin(model.arrays["factors"]))
    return model.nest("source_text", done["text"])
