"""What kind each column is, and the way from its strings to numbers and back."""

import re
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from lacuna.files.dates import parse_times
from lacuna_client.types.tables import ColumnKind
from lacuna_workers.training.tables.mixture import Matrix

MOSTLY = 0.9  # a column with more numbers than this is numeric, whatever else it holds
CODES = 5  # numbers with so few distinct values are codes for categories
STEPS = 20  # whole numbers with so few distinct values are filled with one of them
LEVELS = 64  # a blank takes one of a column's so many commonest categories
PREDICTING_LEVELS = 8  # and so many of them help to predict other columns
LONGEST_LABEL = 60
FENCE = 3  # a number so many spans beyond the bulk of its column is a stray
# Matched against a name's last words: `phone_minutes` is a measure, and so are `acid` and a lone `NO`.
ID_NAME = re.compile(
    r"(\b(user|customer|account|order|item|product|movie|session)?id|\b(key|[gu]uid|sku|isbn|zip|(tele)?phone)"
    r"|\b(zip|post|postal) ?code|\w (no|nr|number))$"
)
DATE = r"^(?:19|20)\d{6}$|\d[-./ ]\w+[-./ ,]+\d|\d,? \d{4}"  # worth parsing
EMAIL = r"^\S+@\S+\.\S+$"


@dataclass(frozen=True)
class Numeric:
    cells: pl.Series
    numbers: Matrix  # NaN where blank, not a number, or a stray

    def targets(self) -> Matrix:
        """(rows, 1), standardised."""
        mean, deviation = self._moments()
        return (self.numbers[:, None] - mean) / deviation

    def values(self, estimates: Matrix) -> Matrix:
        mean, deviation = self._moments()
        return mean + deviation * estimates[:, 0]

    def write(self, values: Matrix) -> list[str]:
        """Within the observed range, and with as many decimals as the column usually has."""
        observed = np.unique(self.numbers[~np.isnan(self.numbers)])
        values = np.clip(values, observed[0], observed[-1])
        cells = self.cells.filter(~np.isnan(self.numbers))
        if cells.str.contains("[eE]").any():
            return [f"{value:.6g}" for value in values]
        decimals = cells.str.extract(r"\.(\d+)").str.len_bytes().fill_null(0).to_numpy()
        if not decimals.any() and len(observed) <= STEPS:
            values = observed[np.abs(values[:, None] - observed).argmin(1)]
        places = int(np.quantile(decimals, 0.9, method="higher"))
        return [f"{value:z.{places}f}" for value in values]

    def _moments(self) -> tuple[float, float]:
        return float(np.nanmean(self.numbers)), float(np.nanstd(self.numbers)) or 1.0


@dataclass(frozen=True)
class Categorical:
    cells: pl.Series
    levels: list[str]  # the commonest first
    coded: bool  # whether they are numbers

    def targets(self) -> Matrix:
        """(rows, levels): one-hot, centred, and doubled to vary about as much as a numeric column."""
        return 2 * (self._one_hot() - self._shares())

    def numbers(self) -> NDArray[np.int64]:
        """Each cell's level; -1 if it is blank or rarer than all of them."""
        numbers = self.cells.replace_strict(self.levels, range(len(self.levels)), default=-1)
        return np.asarray(numbers.to_numpy(), np.int64)

    def chances(self, estimates: Matrix) -> Matrix:
        """(rows, levels), roughly."""
        return estimates / 2 + self._shares()

    def _one_hot(self) -> Matrix:
        return np.column_stack([(self.cells == level).cast(pl.Float64).to_numpy() for level in self.levels])

    def _shares(self) -> Matrix:
        return np.array([(self.cells == level).mean() for level in self.levels], np.float64)


def recognise(cells: pl.Series) -> tuple[ColumnKind, Numeric | Categorical | None]:
    """A column's kind, and its coding if it can be estimated or help to estimate others."""
    known = cells.drop_nulls()
    if known.is_empty():
        return "empty", None
    if _mostly(known.str.contains(DATE)):
        times = max(
            (parse_times(cells, order, False) for order in ("day-first", "month-first")), key=pl.Series.count
        )
        if times.count() > MOSTLY * len(known):
            return "date", Numeric(cells, times.cast(pl.Float64).to_numpy())
    numbers = cells.str.strip_chars().cast(pl.Float64, strict=False).to_numpy()
    numbers = np.where(np.abs(numbers) < 1e150, numbers, np.nan)  # their squares must be finite
    distinct = known.n_unique()
    repeats = distinct <= max(len(known) // 2, 1)
    if (ID_NAME.search(_words(cells.name)) and distinct > CODES) or _mostly(known.str.contains(EMAIL)):
        return "text", None
    padded = known.str.contains(r"^0\d+$").any()  # a code such as 00123
    numeric = bool(np.isfinite(numbers).sum() > MOSTLY * len(known)) and not padded
    if numeric and not (repeats and distinct <= CODES):
        return (
            ("text", None) if _counts_rows(numbers) else ("numeric", Numeric(cells, _without_strays(numbers)))
        )
    if not repeats or np.median(known.str.len_chars().to_numpy()) > LONGEST_LABEL:
        return "text", None
    tally = known.rename("level").value_counts().sort("count", "level", descending=[True, False])
    return "categorical", Categorical(cells, tally["level"].head(LEVELS).to_list(), numeric)


def _words(name: str) -> str:
    """`OrderNo.` and `order_no` as `order no`."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).lower()


def _mostly(holds: pl.Series) -> bool:
    return holds.sum() > MOSTLY * len(holds)


def _counts_rows(numbers: Matrix) -> bool:
    """Whether these are serial numbers: whole, distinct, and either dense or climbing from a high start.

    A measure that the table is sorted by climbs too, but seldom within so narrow a range.
    """
    known = numbers[~np.isnan(numbers)]
    if not (len(np.unique(known)) == len(known) >= STEPS and (known == known.round()).all()):
        return False
    dense = np.ptp(known) < 1.1 * len(numbers)
    return bool(dense or ((np.diff(known) > 0).all() and np.ptp(known) < known[0] / 4))


def _without_strays(numbers: Matrix) -> Matrix:
    """Forget a typing slip or a 9999 for "unknown", which would set the column's mean and deviation.

    The bulk is of distinct values, so a stray may repeat, and a column of mostly zeros keeps the rest.
    """
    values = np.unique(numbers[~np.isnan(numbers)])
    if len(values) <= CODES:
        return numbers
    low, high = np.quantile(values, 0.02, method="higher"), np.quantile(values, 0.98, method="lower")
    reach = FENCE * (high - low)
    return np.where((low - reach <= numbers) & (numbers <= high + reach), numbers, np.nan)
