"""`lacuna evaluate`: how well each model does on the user's own data. No version is stored."""

import json
from datetime import datetime
from pathlib import Path
from typing import Annotated

from typer import Option, echo

from lacuna.cli.base import group, open_engine, progress_bar
from lacuna_client.errors import Invalid
from lacuna_client.types.admin import Preset
from lacuna_client.types.evaluation import (
    Evaluation,
    Figure,
    ImputerTrial,
    RecommenderTrial,
    SplitName,
    Trial,
)

evaluating = group("evaluate", "Train on part of the stored data, and score on the rest.")

PICTURES = (".png", ".svg", ".pdf")
DATES = ["%Y-%m-%d", "%Y-%m-%dT%H:%M:%S", "%Y-%m-%dT%H:%M:%S%z", "%Y-%m-%d %H:%M:%S", "%Y-%m-%d %H:%M"]


def _writable(path: Path | None) -> Path | None:
    """Checked before the training, not after it."""
    if path and not path.parent.is_dir():
        raise Invalid(f"{path} cannot be written: there is no folder {path.parent}.")
    return path


Repeats = Annotated[int, Option(min=1, help="Runs, each with the next seed.")]
Seed = Annotated[int, Option(min=0)]
Share = Annotated[float, Option(min=0.01, max=0.99, help="The share that is trained on.")]
Json = Annotated[
    Path | None,
    Option("--json", dir_okay=False, callback=_writable, help="Also write the figures to this file."),
]


@evaluating.command()
def recommender(
    split: Annotated[
        SplitName | None,
        Option(
            help="Train on the earliest events, a share of each user's likes, P of them, or some items.",
            show_default="time where events are dated, else ratio",
        ),
    ] = None,
    share: Share = 0.8,
    cut: Annotated[
        datetime | None, Option(formats=DATES, metavar="DATE", help="Train on what came before this, in UTC.")
    ] = None,
    p: Annotated[int, Option("-p", min=1, help="Likes kept per user by the per-user split.")] = 5,
    m: Annotated[list[int] | None, Option("-m", min=1, max=1000, help="A list length; repeatable.")] = None,
    preset: Preset = "default",
    repeats: Repeats = 1,
    seed: Seed = 0,
    json_file: Json = None,
    plot: Annotated[
        Path | None, Option(dir_okay=False, callback=_writable, help="Draw recall against M in this file.")
    ] = None,
) -> None:
    """Recall, nDCG, mAP and coverage, beside popularity, the user's own purchases and EASE."""
    from lacuna.engine.evaluation import evaluate_recommender

    if plot and plot.suffix.lower() not in PICTURES:
        raise Invalid(f"--plot takes a name that ends in {', '.join(PICTURES)}.")
    trial = RecommenderTrial(
        split=split, share=share, cut=cut, p=p, preset=preset, repeats=repeats, seed=seed
    )
    with progress_bar() as progress:
        found = evaluate_recommender(
            open_engine(create=False), trial.model_copy(update={"m": m or trial.m}), progress
        )
    _show(found, json_file)
    if plot:
        _plot_recall(found, plot)


@evaluating.command()
def imputer(
    share: Share = 0.9,
    preset: Preset = "default",
    repeats: Repeats = 1,
    seed: Seed = 0,
    json_file: Json = None,
) -> None:
    """RMSE and MAE on held-out ratings, beside a model of biases."""
    from lacuna.engine.evaluation import evaluate_imputer

    trial = ImputerTrial(share=share, preset=preset, repeats=repeats, seed=seed)
    with progress_bar() as progress:
        found = evaluate_imputer(open_engine(create=False), trial, progress)
    _show(found, json_file)


@evaluating.command()
def titles(preset: Preset = "default", repeats: Repeats = 1, seed: Seed = 0, json_file: Json = None) -> None:
    """BLEU and chrF on hidden titles, beside the nearest item's title."""
    from lacuna.engine.evaluation import evaluate_titles

    with progress_bar() as progress:
        found = evaluate_titles(
            open_engine(create=False), Trial(preset=preset, repeats=repeats, seed=seed), progress
        )
    _show(found, json_file)


def _show(found: Evaluation, json_file: Path | None) -> None:
    from rich.console import Console
    from rich.table import Table

    def cell(figure: Figure | None) -> str:
        if figure is None:
            return ""
        spread = "" if figure.deviation is None else f" ± {figure.deviation:.4f}"
        interval = "" if figure.low is None else f"\n{figure.low:.4f}–{figure.high:.4f}"
        return f"{figure.mean:.4f}{spread}{interval}"

    table = Table("", *found.figures, box=None)
    for metric in dict.fromkeys(metric for metrics in found.figures.values() for metric in metrics):
        table.add_row(metric, *(cell(metrics.get(metric)) for metrics in found.figures.values()))
    echo(f"Held out: {found.split}.")
    Console(width=200).print(table)  # a narrower console would cut figures short
    if json_file:
        json_file.write_text(json.dumps(found.model_dump()["figures"], indent=2) + "\n")


def _plot_recall(found: Evaluation, path: Path) -> None:
    from matplotlib.figure import Figure as Picture

    picture = Picture(figsize=(6, 4), layout="constrained")
    axes = picture.subplots()
    for method, metrics in found.figures.items():
        if points := {int(name[7:]): f for name, f in metrics.items() if name.startswith("recall@")}:
            means = [figure.mean for figure in points.values()]
            errors = [(figure.high or figure.mean) - figure.mean for figure in points.values()]
            axes.errorbar(list(points), means, errors, marker="o", capsize=3, label=method)
    axes.set(xlabel="M", ylabel="recall@M", xlim=(0, None), ylim=(0, None))
    axes.grid(alpha=0.3)
    axes.legend()
    picture.savefig(path, dpi=150)
