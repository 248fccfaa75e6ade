"""Filling the blanks of a table: the options, and the account."""

from typing import Literal

from pydantic import BaseModel, Field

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


class TableReport(BaseModel):
    columns: list[TableColumn]
    filled: int
    empty: list[str] = Field(description="The columns with no value at all.")
    notes: list[str] = Field([], description="What was skipped or assumed.")

    def describe(self) -> str:
        lines = [f"Filled {self.filled:,} of {sum(column.blanks for column in self.columns):,} blanks."]
        if texts := [column.name for column in self.columns if column.kind == "text" and column.blanks]:
            lines.append(f"Left blank, as free text or ids: {', '.join(texts)}.")
        if self.empty:
            lines.append(f"Left blank, having no value at all: {', '.join(self.empty)}.")
        return "\n".join([*self.notes, *lines])
