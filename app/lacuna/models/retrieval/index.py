"""The top M by inner product, for HTTP, export and evaluation alike."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from lacuna.models.arrays import Floats, Mask, Numbers
from lacuna.models.retrieval import scan
from lacuna.models.retrieval.cells import Cells
from lacuna.models.retrieval.offsets import Offsets
from lacuna.models.retrieval.ranked import LOWEST, TOP, Place, Ranked, Ties
from lacuna.models.retrieval.selection import Marked, Selection, Tested, settled

SPARE = 4  # rows that are fetched for each one wanted, where a test may turn some away


@dataclass(frozen=True)
class Index:
    """Rows to be ranked by `row @ vector + offset`. Without cells, every row is scanned, which is exact."""

    rows: Floats  # (n, K)
    ties: Ties  # (n,), distinct
    codes: NDArray[np.uint16]  # (K / 3, n), three to a word: a row is about step * code
    steps: Floats  # (n,)
    errors: Floats  # (n,): the length of row - step * code
    norms: Floats  # (n,)
    cells: Cells | None = None
    cosine: bool = False

    @classmethod
    def of(cls, rows: NDArray[np.floating], ties: Ties | None = None) -> Self:
        """Index `rows`. Without `ties`, equal scores go in row order."""
        exact = np.ascontiguousarray(rows, np.float32)
        ties = np.arange(len(rows), dtype=np.uint64) if ties is None else ties
        return cls(exact, ties, *scan.quantise(exact))

    @cached_property
    def by_cosine(self) -> "Index":
        """The same rows, scored as if each had unit length."""
        return replace(self, cosine=True)

    def top(
        self,
        vector: Floats,
        offsets: Offsets,
        allowed: Selection | Mask,
        excluded: Numbers,
        m: int,
        after: Place = TOP,
        floor: float = float(LOWEST),
    ) -> Ranked:
        """The best `m` allowed rows past `after` that reach `floor`. `excluded` may hold any number."""
        if self.cells and isinstance(allowed, Tested):  # most tests pass enough of the very best
            found = self.top(vector, offsets, allowed.base, excluded, SPARE * m, after, floor)
            kept = found.take(allowed[found.numbers])
            if len(kept.numbers) >= m or len(found.numbers) < SPARE * m:
                return kept.first(m)
        allowed = Marked(allowed) if isinstance(allowed, np.ndarray) else settled(allowed)
        rows = scan.Rows(self.rows, self.ties, self.norms, self.cosine)
        wanted = scan.Wanted(min(m, allowed.size), float(floor), float(after.score), np.uint64(after.tie))
        if self.cells:
            return self.cells.top(rows, vector, offsets, allowed, excluded, wanted)
        dense = offsets.of_all(allowed.mask, excluded)
        return Ranked(*scan.top((*rows,), (self.codes, self.steps, self.errors), vector, dense, (*wanted,)))
