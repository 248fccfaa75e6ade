"""`lacuna evaluate`: how well each model does on the user's own data. No version is stored."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option

from lacuna.cli.base import group, open_database, progress_bar
from lacuna_client.errors import Invalid

if TYPE_CHECKING:
    from lacuna_workers.evaluation.ranking import Figures, Spread
    from lacuna_workers.training.monitor import Monitor

evaluating = group("evaluate", "Train on part of the stored data, and score on the rest.")

Preset = Annotated[Literal["default", "paper"], Option()]
Repeats = Annotated[int, Option(min=1, help="Runs, each with the next seed.")]
Seed = Annotated[int, Option(min=0)]
Share = Annotated[float, Option(min=0.01, max=0.99, help="The share that is trained on.")]
Json = Annotated[Path | None, Option("--json", dir_okay=False, help="Also write the figures to this file.")]
PICTURES = (".png", ".svg", ".pdf")


@evaluating.command()
def recommender(
    split: Annotated[
        Literal["ratio", "per-user", "time", "cold"],
        Option(
            help="Train on a share of each user's likes, on P of them, on the earliest, or on some items."
        ),
    ] = "ratio",
    share: Share = 0.8,
    p: Annotated[int, Option("-p", min=1, help="Likes kept per user by the per-user split.")] = 5,
    m: Annotated[list[int] | None, Option("-m", min=1, max=1000, help="A list length; repeatable.")] = None,
    preset: Preset = "default",
    repeats: Repeats = 1,
    seed: Seed = 0,
    json_file: Json = None,
    plot: Annotated[Path | None, Option(dir_okay=False, help="Draw recall against M in this file.")] = None,
) -> None:
    """Recall, nDCG, mAP and coverage, beside a list of the most popular items."""
    from numpy.random import default_rng

    from lacuna.store.interactions import load_interactions
    from lacuna_workers.evaluation import ranking, splits
    from lacuna_workers.tasks.recommender import configured

    if plot and plot.suffix.lower() not in PICTURES:
        raise Invalid(f"--plot takes a name that ends in {', '.join(PICTURES)}.")
    _check_folders(json_file, plot)
    db = open_database()
    data, cutoffs = load_interactions(db), sorted(set(m or ranking.CUTOFFS))
    with _progress() as monitor:
        trainer = ranking.Trainer(configured(db.settings, preset), monitor)

        def run(seed: int) -> "Figures":
            if split == "time":
                parts = splits.by_time(data, share)
            elif split == "cold":
                parts = splits.cold_items(data, share, default_rng(seed))
            else:
                parts = splits.per_user(data, p if split == "per-user" else share, default_rng(seed))
            return ranking.evaluate_ranking(parts, partial(trainer, seed=seed), cutoffs)

        figures = _repeat(run, seed, repeats)
    _show(figures, json_file)
    if plot:
        ranking.plot_recall(figures, cutoffs, plot)


@evaluating.command()
def imputer(
    share: Share = 0.9,
    preset: Preset = "default",
    repeats: Repeats = 1,
    seed: Seed = 0,
    json_file: Json = None,
) -> None:
    """RMSE and MAE on held-out ratings, beside a model of biases."""
    from lacuna.store.datasets import load_ratings
    from lacuna_workers.evaluation.ratings import evaluate_imputer

    _check_folders(json_file)
    ratings = load_ratings(open_database())
    with _progress() as monitor:
        run = partial(evaluate_imputer, ratings, preset=preset, test_share=1 - share, monitor=monitor)
        figures = _repeat(lambda seed: run(seed=seed), seed, repeats)
    _show(figures, json_file)


@evaluating.command()
def titles(preset: Preset = "default", repeats: Repeats = 1, seed: Seed = 0, json_file: Json = None) -> None:
    """BLEU and chrF on hidden titles, beside the nearest item's title."""
    from lacuna.store.interactions import load_interactions
    from lacuna_workers.evaluation.ranking import Trainer
    from lacuna_workers.evaluation.titles import evaluate_titles
    from lacuna_workers.tasks.recommender import configured

    _check_folders(json_file)
    db = open_database()
    data = load_interactions(db)
    with _progress() as monitor:
        trainer = Trainer(configured(db.settings, preset), monitor)
        figures = _repeat(
            lambda seed: evaluate_titles(data, partial(trainer, seed=seed), seed), seed, repeats
        )
    _show(figures, json_file)


def _check_folders(*outputs: Path | None) -> None:
    """Before the training, not after it."""
    for path in filter(None, outputs):
        if not path.parent.is_dir():
            raise Invalid(f"{path} cannot be written: there is no folder {path.parent}.")


@contextmanager
def _progress() -> Iterator["Monitor"]:
    from lacuna_workers.training.monitor import Watched

    with progress_bar() as draw:
        yield Watched(draw)


def _repeat(run: Callable[[int], "Figures"], seed: int, repeats: int) -> dict[str, dict[str, "Spread"]]:
    from lacuna_workers.evaluation.ranking import spreads

    return spreads(map(run, range(seed, seed + repeats)))


def _show(figures: dict[str, dict[str, "Spread"]], json_file: Path | None) -> None:
    from rich.console import Console
    from rich.table import Table

    def cell(spread: "Spread | None") -> str:
        if spread is None:
            return ""
        return f"{spread.mean:.4f}" + ("" if spread.deviation is None else f" ± {spread.deviation:.4f}")

    table = Table("", *figures, box=None)
    for metric in dict.fromkeys(metric for metrics in figures.values() for metric in metrics):
        table.add_row(metric, *(cell(metrics.get(metric)) for metrics in figures.values()))
    Console().print(table)
    if json_file:
        plain = {
            method: {metric: spread._asdict() for metric, spread in metrics.items()}
            for method, metrics in figures.items()
        }
        json_file.write_text(json.dumps(plain, indent=2) + "\n")
