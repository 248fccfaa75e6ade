"""The account of how a file was read."""

from pydantic import BaseModel, Field


class Column(BaseModel):
    name: str = Field(description="The column's header, or its position.")
    field: str | None = Field(description="What it became; null if it was ignored.")


class Problem(BaseModel):
    line: int = Field(description="The line of a text file; the row or record of any other.")
    column: str | None
    cause: str

    def describe(self, unit: str) -> str:
        column = f", column {self.column}" if self.column else ""
        return f"{unit} {self.line}{column}: {self.cause}"


class Report(BaseModel):
    format: str
    unit: str = Field(description="What a problem's `line` counts: line, row or record.")
    columns: list[Column]
    notes: list[str] = Field([], description="What was skipped or assumed.")
    read: int = Field(0, description="Rows in the file, bad ones included.")
    rejected: int = 0
    problems: list[Problem] = Field([], description="The first of the rejected rows.")
    rejects_file: str | None = None
    changed: int | None = Field(None, description="Rows added or altered; null if nothing was to be stored.")

    def describe(self) -> str:
        used = [column for column in self.columns if column.field]
        width = max(len(column.name) for column in used)
        lines = [f"Read {self.read:,} rows of {self.format}."]
        lines += [f"  {column.name:{width}} -> {column.field}" for column in used]
        if ignored := [column.name for column in self.columns if not column.field]:
            lines.append(f"  ignored: {', '.join(ignored)}")
        lines += self.notes
        if self.rejected:
            where = f", and wrote them to {self.rejects_file}" if self.rejects_file else ""
            lines.append(f"Rejected {self.rejected:,} rows{where}:")
            lines += [f"  {problem.describe(self.unit)}" for problem in self.problems]
        if self.changed is not None:
            lines.append(f"Added or changed {self.changed:,} rows.")
        return "\n".join(lines)
