"""Filling the blanks of a table: the options, and the account."""

from typing import Literal

from pydantic import BaseModel, Field

from lacuna_client.types.fields import Name
from lacuna_client.types.files import ReadOptions

ColumnKind = Literal["numeric", "categorical", "date", "text", "empty"]


class TableOptions(ReadOptions):
    blanks: str | None = Field(
        None, description="What means a blank besides an empty cell, as in NA,?,-999. Nothing else then does."
    )
    intervals: bool = Field(
        False, description="Add an 80% range for each filled number, and a probability for each filled label."
    )
    mark: bool = Field(False, description="Add a column that names each row's filled cells.")
    seed: int = Field(0, ge=0, lt=2**31, description="Of the random choices in fitting.")


class TableQuery(TableOptions):
    name: Name | None = Field(None, description="What to call the file in lists of jobs.")


class TableColumn(BaseModel):
    name: str
    kind: ColumnKind
    blanks: int
    filled: int
    error: float | None = Field(
        None,
        description="Of fills like these, on known cells that were held out: "
        "the root mean square for numbers, and the share that were wrong for labels.",
    )
    baseline: float | None = Field(None, description="The same error for the column's mean or mode.")
    left: str | None = Field(None, description="Why some blanks were left.")

    def describe(self) -> str:
        parts = [f"{self.name}: {self.filled:,} of {self.blanks:,}."]
        if self.filled and self.error is not None and self.baseline is not None:
            if self.kind == "numeric":
                error, baseline = _rounded(self.error), _rounded(self.baseline)
                parts.append(f"Expect an error of {error}, where the mean's is {baseline}.")
            else:
                parts.append(f"Expect {self.error:.0%} to be wrong, where the mode has {self.baseline:.0%}.")
        if self.left:
            parts.append(f"Left {'the rest ' if self.filled else ''}blank, since {self.left}.")
        return " ".join(parts)


def _rounded(number: float) -> str:
    return f"{number:,.0f}" if 100 <= number < 1e12 else f"{number:.3g}"


class TableReport(BaseModel):
    columns: list[TableColumn]
    filled: int
    empty: list[str] = Field(description="The columns with no value at all.")
    notes: list[str] = Field([], description="What was skipped or assumed.")

    def describe(self) -> str:
        lines = [f"Filled {self.filled:,} of {sum(column.blanks for column in self.columns):,} blanks."]
        lines += [f"  {column.describe()}" for column in self.columns if column.blanks]
        return "\n".join([*self.notes, *lines])
