"""Spellings that only a whole column can settle: is 1,234 large or small, and is 01/02/2024 in January?"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import polars as pl

from app.errors import Invalid
from app.files.grid import Grid


@dataclass(frozen=True)
class Question:
    """Values that match `unclear` read in two ways. Others may prove which, by matching one of `proofs`."""

    option: str
    subject: str
    unclear: str
    proofs: dict[str, str]

    def settle(self, grid: Grid, batches: Iterable[pl.DataFrame], columns: Sequence[int]) -> str:
        proven: set[str] = set()
        doubt = None
        telling = "|".join([self.unclear, *self.proofs.values()])
        for batch in batches:
            for at in columns:
                cells = batch.select("line", cell=str(at)).filter(pl.col("cell").str.contains(telling))
                unclear = cells["cell"].str.contains(self.unclear)
                clear = cells["cell"].filter(~unclear)
                proven |= {answer for answer, proof in self.proofs.items() if clear.str.contains(proof).any()}
                if doubt is None and unclear.any():
                    line, cell = cells.filter(unclear).row(0)
                    doubt = f"{grid.unit.title()} {line}, column {grid.label(at)}: {cell!r}"
        if doubt and len(proven) != 1:
            rest = "the other values disagree" if proven else "no other value settles it"
            choices = " or ".join(f"--{self.option} {answer}" for answer in self.proofs)
            raise Invalid(f"{doubt} does not show {self.subject}, and {rest}. Set {choices}.")
        return next(answer for answer in self.proofs if answer in proven or not proven)
