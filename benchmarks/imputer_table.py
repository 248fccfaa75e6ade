"""Filling a fifth of the cells of UCI's white wine table, beside scikit-learn's imputers.

The error is the RMSE in each column's standard deviations. Duplicate rows are dropped first, since
looking up a row's twin would win.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, KNNImputer, SimpleImputer

from lacuna_workers.training.imputer.scores import rmse
from lacuna_workers.training.monitor import Monitor
from lacuna_workers.training.tables.filling import fill

PEERS = {
    "mean": SimpleImputer(),
    "KNN": KNNImputer(n_neighbors=10, weights="distance"),
    "iterative": IterativeImputer(),
    "iterative, extra trees": IterativeImputer(ExtraTreesRegressor(random_state=0), max_iter=5),
}


def scores(truth: np.ndarray, seed: int) -> dict[str, float]:
    blank = np.random.default_rng(seed).random(truth.shape) < 0.2
    given = np.where(blank, np.nan, truth)
    table = pl.DataFrame(given, orient="row").fill_nan(None).cast(pl.String)
    filled = fill(table, seed=0, monitor=Monitor())
    fills = {"Lacuna": np.where(blank, filled.fills.cast(pl.Float64).to_numpy(), truth)}
    mean, deviation = np.nanmean(given, 0), np.nanstd(given, 0)
    for name, peer in PEERS.items():
        fills[name] = mean + deviation * peer.fit_transform((given - mean) / deviation)
    unit = truth.std(0, ddof=1)
    errors = {name: rmse((made / unit)[blank], (truth / unit)[blank]) for name, made in fills.items()}
    expected, covered = [], []
    for at, column in enumerate(filled.report.columns):
        if column.kind == "numeric":  # a small table's grades may be few enough to count as labels
            low, high = (cells.cast(pl.Float64).to_numpy() for cells in filled.spreads[column.name])
            covered += list(((low <= truth[:, at]) & (truth[:, at] <= high))[blank[:, at]])
            expected += [(column.error / unit[at]) ** 2] * column.filled
    return errors | {"expected": np.mean(expected) ** 0.5, "coverage": np.mean(covered)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds uci/winequality-white.csv, with commas and no header")
    wine = pl.read_csv(
        parser.parse_args().data / "uci/winequality-white.csv", has_header=False, infer_schema=False
    )
    wine = wine.cast(pl.Float64).unique(maintain_order=True).to_numpy()
    warnings.simplefilter("ignore", ConvergenceWarning)

    for every, tables in (80, 8), (8, 1), (1, 1):  # the error on one small table is mostly luck
        runs = pl.DataFrame([scores(wine[first::every], seed=first) for first in range(tables)])
        means = "   ".join(f"{column.name} {column.mean():.4f}" for column in runs)
        print(f"{len(wine[::every]):5} rows   {means}", flush=True)


if __name__ == "__main__":
    main()
