"""Spellings that only a whole column can settle: is 1,234 large or small, and is 01/02/2024 in January?"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import polars as pl

from lacuna.files.grid import Grid
from lacuna_client.errors import Invalid


@dataclass(frozen=True)
class Question:
    """Values that match `unclear` read in two ways. Others may prove which, by matching one of `proofs`."""

    option: str
    subject: str
    unclear: str
    proofs: dict[str, str]

    def settle(
        self, grid: Grid, batches: Iterable[pl.DataFrame], columns: Sequence[int], hint: str | None = None
    ) -> str:
        """The proven answer; with no proof the first, if every unclear value holds `hint`."""
        proven: set[str] = set()
        doubts: dict[bool, str] = {}  # the first with the hint, and the first without
        for batch in batches if columns else ():
            for at in columns:
                cells = batch[str(at)].unique(maintain_order=True)
                unclear = cells.str.contains(self.unclear)
                clear = cells.filter(~unclear)
                proven |= {answer for answer, proof in self.proofs.items() if clear.str.contains(proof).any()}
                for cell in cells.filter(unclear):
                    if (hinted := hint is not None and hint in cell) not in doubts:
                        line = batch["line"].filter(batch[str(at)] == cell)[0]
                        doubts[hinted] = f"{grid.unit.title()} {line}, column {grid.label(at)}: {cell!r}"
        if proven and True in doubts and grid.separator is None:
            proven.add(next(iter(self.proofs)))  # it may be a typed value, which no text can overrule
        if len(proven) == 1:
            return proven.pop()
        if doubt := next(iter(doubts.values()), None) if proven else doubts.get(False):
            rest = "the other values disagree" if proven else "no other value settles it"
            choices = " or ".join(f"--{self.option} {answer}" for answer in self.proofs)
            raise Invalid(f"{doubt} does not show {self.subject}, and {rest}. Set {choices}.")
        return next(iter(self.proofs))
