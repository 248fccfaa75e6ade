"""Filling a frame of text, column by column: by lookups where they settle it, and then by estimates."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from lacuna_client.errors import Invalid, TooLarge
from lacuna_client.types.tables import TableColumn, TableReport
from lacuna_workers.training.monitor import Monitor
from lacuna_workers.training.tables import evidence
from lacuna_workers.training.tables.columns import PREDICTING_LEVELS, Numeric, recognise
from lacuna_workers.training.tables.estimation import Estimator, Rows
from lacuna_workers.training.tables.evidence import Fills
from lacuna_workers.training.tables.lookups import between_equals, codes, lookups, never_given

MAX_ROWS, MAX_COLUMNS, MAX_CELLS = 200_000, 200, 2_000_000

_LEFT = {
    "text": "it holds free text or ids",
    "empty": "it has no value at all",
    "date": "no other row gives the date",
}


@dataclass(frozen=True)
class Filled:
    fills: pl.DataFrame  # like the table, and null where nothing was filled
    spreads: dict[str, list[pl.Series]]  # for each filled column: low and high, or probability
    report: TableReport


def fill(table: pl.DataFrame, blanks: pl.DataFrame | None = None, *, seed: int, monitor: Monitor) -> Filled:
    """Every column is String, and numbers have a decimal point. `blanks` says which of the nulls to fill."""
    rows, width = table.shape
    if not rows * width:
        raise Invalid("The table has no rows.")
    if rows > MAX_ROWS or width > MAX_COLUMNS or rows * width > MAX_CELLS:
        raise TooLarge(
            f"The table has {rows:,} rows and {width:,} columns. The limits are {MAX_ROWS:,} rows, "
            f"{MAX_COLUMNS:,} columns and {MAX_CELLS:,} cells."
        )
    filler, fills, spreads, columns = _Filler(table, seed, monitor), [], {}, []
    for at, cells in enumerate(table):
        wanted = (cells.is_null() if blanks is None else blanks[cells.name]).to_numpy()
        parts, reasons = filler.fill(cells.name, wanted) if wanted.any() else ([], [])
        monitor.report("Filling columns", (1 + at / width) / 2)
        fills.append(_scattered(cells.name, rows, [(part.rows, part.values) for part in parts]))
        if fills[-1].count():
            spreads[cells.name] = [
                _scattered(f"{cells.name}_{name}", rows, [(part.rows, part.spread[name]) for part in parts])
                for name in parts[0].spread
            ]
        columns.append(filler.account(cells.name, int(wanted.sum()), parts, reasons))
    empty = [column.name for column in columns if column.kind == "empty"]
    report = TableReport(columns=columns, filled=sum(column.filled for column in columns), empty=empty)
    return Filled(pl.DataFrame(fills), spreads, report)


def _scattered(name: str, height: int, parts: list[tuple[Rows, list[str]]]) -> pl.Series:
    cells = pl.Series(name, dtype=pl.String).clear(height)
    for rows, values in parts:
        cells = cells.scatter(rows, values) if values else cells
    return cells


class _Filler:
    def __init__(self, table: pl.DataFrame, seed: int, monitor: Monitor) -> None:
        self.table, self.seed, self.monitor = table, seed, monitor
        recognised = {cells.name: recognise(cells) for cells in table}
        self.kinds = {name: kind for name, (kind, _) in recognised.items()}
        self.codings = {name: coding for name, (_, coding) in recognised.items() if coding}
        self.codes = {cells.name: codes(cells) for cells in table}

    @cached_property
    def estimator(self) -> Estimator:
        blocks = [coding.targets()[:, :PREDICTING_LEVELS].copy() for coding in self.codings.values()]
        return Estimator(blocks, self.seed, lambda done: self.monitor.report("Fitting mixtures", done / 2))

    def fill(self, name: str, blanks: NDArray[np.bool_]) -> tuple[list[Fills], list[str]]:
        """The column's fills by each method, and the reasons for leaving any other blanks."""
        kind, open_ = self.kinds[name], blanks.copy()
        if kind == "empty":
            return [], [_LEFT[kind]]
        parts, reasons = [], []

        def copy(sources: Rows, checked: Rows, answers: Rows) -> None:
            if len(rows := np.flatnonzero(open_ & (sources >= 0))):
                parts.append(self._copies(name, rows, sources[rows], checked, answers))
                open_[rows] = False

        def leave(rows: Rows, reason: str) -> None:
            if open_[rows].any():
                reasons.append(reason)
                open_[rows] = False

        found = sorted(lookups(name, self.codes), key=lambda lookup: -len(lookup.checked))
        for lookup in found:
            copy(lookup.sources, lookup.checked, lookup.answers)
        if kind == "date":
            known = np.flatnonzero(self.codes[name] >= 0)
            copy(between_equals(self.codes[name]), known, known)  # in sorted rows it cannot be wrong
        if kind in _LEFT:
            return parts, [_LEFT[kind]]
        for other, rows in never_given(name, self.codes):
            leave(rows, f"it is never given where {other} is {self.table[other][int(rows[0])]!r}")
        for lookup in found:
            # Known cells would vouch for estimates that only recall each key's label.
            if kind == "categorical" and self.kinds[lookup.key] != "numeric":
                keyed = np.flatnonzero(self.codes[lookup.key] >= 0)
                leave(keyed, f"it follows from {lookup.key}, and no other row settles it")
        given = self.codes[name] >= 0
        if open_.any() and given.mean() < 0.5 and self.estimator.sets_apart(self._place(name), given):
            leave(np.flatnonzero(open_), "the few rows that have it are unlike the others")
        if open_.any():
            verdict = self._estimated(name, np.flatnonzero(open_))
            parts.append(verdict.fills)
            reasons += [verdict.left] if verdict.left and len(verdict.fills.rows) < open_.sum() else []
        return parts, reasons

    def account(self, name: str, blanks: int, parts: list[Fills], reasons: list[str]) -> TableColumn:
        counts = [len(part.rows) for part in parts]
        column = TableColumn(name=name, kind=self.kinds[name], blanks=blanks, filled=sum(counts))
        column.left = "; ".join(reasons) if column.filled < blanks else None
        if parts:
            loss = float(np.average([part.loss for part in parts], weights=counts if any(counts) else None))
            if numeric := self._numeric(name):
                count = int(np.isfinite(numeric.numbers).sum())  # each is held out of the mean too
                column.baseline = float(np.nanstd(numeric.numbers) * count / max(count - 1, 1))
                column.error = loss**0.5
            else:
                known = self.codes[name][self.codes[name] >= 0]
                column.error, column.baseline = loss, 1 - float(np.bincount(known).max() / len(known))
        return column

    def _place(self, name: str) -> int:
        return list(self.codings).index(name)

    def _numeric(self, name: str) -> Numeric | None:
        coding = self.codings.get(name)
        return coding if isinstance(coding, Numeric) and self.kinds[name] == "numeric" else None

    def _copies(self, name: str, rows: Rows, sources: Rows, checked: Rows, answers: Rows) -> Fills:
        values = self.table[name].gather(sources).to_list()
        if numeric := self._numeric(name):
            errors = np.nan_to_num(numeric.numbers[checked] - numeric.numbers[answers])
            return Fills(rows, values, float(np.mean(errors**2)), {"low": values, "high": values})
        right = self.codes[name][checked] == self.codes[name][answers]
        chance = (right.sum() + 0.5) / (len(right) + 1)
        return Fills(rows, values, 1 - float(right.mean()), evidence.probability(np.full(len(rows), chance)))

    def _estimated(self, name: str, rows: Rows) -> evidence.Verdict:
        coding = self.codings[name]
        estimates = self.estimator.estimate(self._place(name), coding.targets(), rows)
        if isinstance(coding, Numeric):
            return evidence.of_numbers(coding, estimates)
        return evidence.of_labels(coding, estimates)
