"""What a user can say about a file, and the account of how it was read."""

import io
import json
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

from lacuna_client.types.fields import Kind

DateOrder = Literal["day-first", "month-first", "year-first"]

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}


class ReadOptions(BaseModel):
    """Whatever is left unset is worked out from the file."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    columns: str | None = Field(
        None,
        description="Fields by position, as in user_id,item_id,_,rating (_ skips a column), "
        "or by header, as in user_id=Buyer,item_id=Handle.",
    )
    header: bool | None = Field(None, description="Whether the first row holds the columns' names.")
    separator: str | None = Field(None, description="One character, ::, tab or space.")
    encoding: str | None = Field(None, description="The text's encoding, such as cp1250.")
    sheet: str | None = Field(None, description="The name of the workbook's sheet to read.")
    dates: DateOrder | None = Field(None, description="How to read 01/02/03.")
    decimal: Literal["point", "comma"] | None = Field(None, description="The decimal mark in numbers.")

    @field_validator("separator")
    @classmethod
    def _one_separator(cls, given: str | None) -> str | None:
        if given is None:
            return None
        separator = _SEPARATOR_NAMES.get(given, given)
        if separator != "::" and (len(separator) != 1 or separator in '"\r\n\0'):
            raise ValueError("give one character, ::, tab or space")
        return separator

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str | None) -> str | None:
        try:
            io.TextIOWrapper(io.BytesIO(), encoding)
        except LookupError:
            raise ValueError(f"{encoding!r} is not a known encoding") from None
        return encoding


class ImportOptions(ReadOptions):
    kind: Kind | None = Field(None, description="The kind of the events that have none, such as purchase.")
    attributes: str | None = Field(
        None, description="The columns to keep as items' attributes, as in price,brand, or all."
    )
    skip_bad: bool = Field(False, description="Import the good rows, and set the bad ones aside.")
    dry_run: bool = Field(False, description="Check the whole file, and store nothing.")


class ImportColumn(BaseModel):
    name: str = Field(description="The column's header, or its position.")
    field: str | None = Field(description="What it became; null if it was ignored.")


class RowProblem(BaseModel):
    line: int = Field(description="The line of a text file; the row or record of any other.")
    column: str | None
    cause: str

    def describe(self, unit: str) -> str:
        column = f", column {self.column}" if self.column else ""
        return f"{unit} {self.line}{column}: {self.cause}"


class ImportReport(BaseModel):
    format: str
    unit: str = Field(description="What a problem's `line` counts: line, row or record.")
    columns: list[ImportColumn]
    notes: list[str] = Field([], description="What was skipped or assumed.")
    read: int = Field(0, description="Rows in the file, bad ones included.")
    sample: list[dict[str, Any]] = Field(
        [], description="In a dry run, the first rows as they were understood."
    )
    rejected: int = 0
    problems: list[RowProblem] = Field([], description="The first of the rejected rows.")
    rejects_file: str | None = None
    changed: int | None = Field(None, description="Rows added or altered; null if nothing was to be stored.")
    import_id: int | None = Field(None, description="What to name to undo this import of events.")

    def describe(self) -> str:
        used = [column for column in self.columns if column.field]
        width = max(len(column.name) for column in used)
        lines = [f"Read {self.read:,} rows of {self.format}."]
        lines += [f"  {column.name:{width}} -> {column.field}" for column in used]
        if ignored := [column.name for column in self.columns if not column.field]:
            lines.append(f"  ignored: {', '.join(ignored)}")
        lines += self.notes
        lines += ["The first rows:"] if self.sample else []
        lines += [f"  {json.dumps(row, ensure_ascii=False)}" for row in self.sample]
        if self.rejected:
            where = f", and wrote them to {self.rejects_file}" if self.rejects_file else ""
            lines.append(f"Rejected {self.rejected:,} rows{where}:")
            lines += [f"  {problem.describe(self.unit)}" for problem in self.problems]
        if self.changed is not None:
            lines.append(f"Added or changed {self.changed:,} rows.")
        if self.changed and self.import_id:
            lines.append(f"To take them back: lacuna imports undo {self.import_id}")
        return "\n".join(lines)
