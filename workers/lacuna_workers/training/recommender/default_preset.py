"""The default preset: the first stage and the other sources, and a ranker over them all.

Whatever learns from events is fitted twice. The fit without the held-out events settles the settings, teaches
the ranker and is scored. The fit on everything is served. A warm start makes only the second.
"""

from collections.abc import Mapping

from lacuna.models.artifact import Artifact
from lacuna.models.recommender.data import Interactions
from lacuna.models.recommender.model import Recommender
from lacuna_workers.evaluation.splits import Split
from lacuna_workers.evaluation.validation import judged_users, validate
from lacuna_workers.training.monitor import Monitor, Step
from lacuna_workers.training.recommender.config import RecommenderConfig
from lacuna_workers.training.recommender.first_stage import FirstStage
from lacuna_workers.training.recommender.second_stage import train_ranker
from lacuna_workers.training.recommender.sources import SOURCES, fit_text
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

    def links(monitor: Monitor) -> Artifact:
        monitor.report("links", 0)
        return Artifact().with_matrix("ease", first.fit_links(data))

    def titles(monitor: Monitor) -> Artifact:
        return train_extractor(data.catalogue, previous=previous, seed=seed, monitor=monitor)

    def check(monitor: Monitor) -> Artifact:
        model, judged = _with_sources(done["tuning"], done, "held-out "), judged_users(data)
        if not (ranker := monitor.load("ranker")):
            ranker = train_ranker(data.log, split.hidden, Recommender(model), judged, seed, monitor, (0, 0.9))
            monitor.save("ranker", ranker)
        monitor.report("validation", 0.9)
        model.nest("ranker", ranker)
        return validate(Recommender(model), split, model.matrix("ease", square)).nest("ranker", ranker)

    fits = {"links": links, "text": lambda _: fit_text(first.embeddings), "titles": titles} | _sources(data)
    if first.warm:
        done = monitor.run({"factors": first.fit_with_network} | fits, (0.2, 0.95))
        validation, seen = first.warm.part("validation"), first.warm.part("census")
        ranker = first.warm.part("ranker")
    else:
        held_out = {"tuning": lambda monitor: first.tune(split, monitor)} | _sources(split.train, "held-out ")
        done = monitor.run(held_out | fits, (0.2, 0.55))
        first.settings = Hyperparameters(**done["tuning"].manifest["settings"])
        done |= monitor.run({"ranker": check, "factors": first.fit_with_network}, (0.55, 0.95))
        validation, seen = done["ranker"], census(data)
        ranker = validation.pop("ranker")
    artifact = _with_sources(first.linked(done["factors"], done["links"].matrix("ease", square)), done)
    artifact.nest("extractor", done["titles"])
    return artifact.nest("ranker", ranker).nest("validation", validation).nest("census", seen)


def _sources(data: Interactions, prefix: str = "") -> dict[str, Step]:
    def step(name: str) -> Step:
        def fit(monitor: Monitor) -> Artifact:
            monitor.report(name, 0)
            return SOURCES[name](data.log, len(data.items))

        return fit

    return {prefix + name: step(name) for name in SOURCES}


def _with_sources(model: Artifact, done: Mapping[str, Artifact], prefix: str = "") -> Artifact:
    for name in SOURCES:
        model.nest(f"source_{name}", done[prefix + name])
    return model.nest("source_text", done["text"])
