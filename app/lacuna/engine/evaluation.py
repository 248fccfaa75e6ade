"""How well each model does on the store's own data. Each trains in this process, and stores no version."""

from collections.abc import Callable, Mapping
from functools import partial
from statistics import fmean, stdev

from lacuna.engine import Engine
from lacuna.engine.progress import Progress, unwatched
from lacuna.store.interactions import load_interactions
from lacuna.store.ratings import load_ratings
from lacuna_client.types.evaluation import Evaluation, Figure, Figures, ImputerTrial, RecommenderTrial, Trial
from lacuna_workers.evaluation import ranking, ratings, titles
from lacuna_workers.tasks.recommender import configured
from lacuna_workers.training.monitor import Watched


def evaluate_recommender(
    engine: Engine, trial: RecommenderTrial, progress: Progress = unwatched
) -> Evaluation:
    data, trainer = load_interactions(engine.db), _trainer(engine, trial, progress)

    def run(seed: int) -> Evaluation:
        split, words = ranking.split_for(data, trial, seed)
        figures = ranking.evaluate_ranking(split, partial(trainer, seed=seed), sorted(set(trial.m)))
        return Evaluation(split=words, figures=figures)

    return _repeat(run, trial)


def evaluate_imputer(engine: Engine, trial: ImputerTrial, progress: Progress = unwatched) -> Evaluation:
    data, share = load_ratings(engine.db), 1 - trial.share
    run = partial(
        ratings.evaluate_imputer, data, preset=trial.preset, test_share=share, monitor=Watched(progress)
    )
    return _repeat(lambda seed: _plain(f"{share:.0%} of the ratings", run(seed=seed)), trial)


def evaluate_titles(engine: Engine, trial: Trial, progress: Progress = unwatched) -> Evaluation:
    data, trainer = load_interactions(engine.db), _trainer(engine, trial, progress)

    def run(seed: int) -> Evaluation:
        figures = titles.evaluate_titles(data, partial(trainer, seed=seed), seed)
        return _plain(f"the titles of {titles.HIDDEN_SHARE:.0%} of the items", figures)

    return _repeat(run, trial)


def _trainer(engine: Engine, trial: Trial, progress: Progress) -> ranking.Trainer:
    return ranking.Trainer(configured(engine.db.settings, trial.preset), Watched(progress))


def _plain(split: str, values: Mapping[str, Mapping[str, float]]) -> Evaluation:
    figures = {
        method: {name: Figure(mean=value) for name, value in own.items()} for method, own in values.items()
    }
    return Evaluation(split=split, figures=figures)


def _repeat(run: Callable[[int], Evaluation], trial: Trial) -> Evaluation:
    runs = [run(seed) for seed in range(trial.seed, trial.seed + trial.repeats)]
    found: dict[str, dict[str, list[Figure]]] = {}
    for evaluation in runs:
        for method, metrics in evaluation.figures.items():
            for metric, figure in metrics.items():
                found.setdefault(method, {}).setdefault(metric, []).append(figure)
    figures: Figures = {
        method: {m: _merge(own) for m, own in metrics.items()} for method, metrics in found.items()
    }
    return Evaluation(split=runs[0].split, figures=figures)


def _merge(runs: list[Figure]) -> Figure:
    """Runs share their users, so repeating them does not narrow an interval."""
    means = [run.mean for run in runs]
    lows, highs = [r.low for r in runs if r.low is not None], [r.high for r in runs if r.high is not None]
    return Figure(
        mean=fmean(means),
        deviation=stdev(means) if means[1:] else None,
        low=fmean(lows) if lows else None,
        high=fmean(highs) if highs else None,
    )
