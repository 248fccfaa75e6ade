"""Many rows in few statements, on both databases."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import chain
from typing import Any, Self

import orjson
import polars as pl
from sqlalchemy import Connection, Row, Table

_STATEMENT_ROWS = 128  # in SQLite, running a statement costs more than a row of it

AnyRow = Row[*tuple[Any, ...]]


class Incoming:
    """Rows with some of a table's columns, which SQL reads as `{incoming}`.

    A value that every row shares is bound once, since binding is a large part of an insert's time.
    """

    def __init__(self, table: Table, names: Sequence[str], values: list[Any], shared: Mapping[str, Any]):
        self.table, self.names, self.shared = table, tuple(map(str, names)), shared
        self._values = values  # row after row

    @classmethod
    def of(cls, table: Table, names: Sequence[str], rows: Collection[Sequence[Any]], **shared: Any) -> Self:
        return cls(table, names, list(chain.from_iterable(rows)), shared)

    @classmethod
    def of_ids(cls, table: Table, ids: Iterable[object], **shared: Any) -> Self:
        """Values of the first column of the table's key."""
        return cls(table, table.primary_key.columns.keys()[:1], list(ids), shared)

    @classmethod
    def of_frame(cls, table: Table, frame: pl.DataFrame, **shared: Any) -> Self:
        first, *others = frame
        shared |= {column.name: column[0] for column in others if not varies(column)}
        columns = [first, *(column for column in others if column.name not in shared)]
        values: list[Any] = [None] * (len(columns) * len(frame))
        for at, column in enumerate(columns):
            values[at :: len(columns)] = column.to_list()
        return cls(table, [column.name for column in columns], values, shared)

    def select(self, connection: Connection, sql: str) -> list[AnyRow]:
        return [
            row
            for statement, runs in self._statements(connection, sql)
            for parameters in runs
            for row in connection.exec_driver_sql(statement, parameters).all()
        ]

    def execute(self, connection: Connection, sql: str) -> int:
        """Returns how many rows changed."""
        return sum(connection.exec_driver_sql(*both).rowcount for both in self._statements(connection, sql))

    def insert(self, connection: Connection, on_conflict: str = "DO NOTHING") -> int:
        columns = ", ".join(
            [*self.names, *(name for name, value in self.shared.items() if value is not None)]
        )
        insert = f"INSERT INTO {self.table.name} ({columns}) SELECT {columns} FROM {{incoming}}"
        return self.execute(connection, f"{insert} WHERE true ON CONFLICT {on_conflict}")

    def _statements(self, connection: Connection, sql: str) -> Iterator[tuple[str, list[tuple[Any, ...]]]]:
        """Each statement, with its parameters for each time that it is to run."""
        values, width = self._values, len(self.names)
        if not values:
            return
        if connection.dialect.name == "postgresql":
            rows = zip(*[iter(values)] * width, strict=True)
            parts = (self.shared, [dict(zip(self.names, row, strict=True)) for row in rows])
            base = f"json_populate_record(NULL::{self.table.name}, %s::json)"
            relation = f"json_populate_recordset({base}, %s::json) AS incoming"
            yield sql.format(incoming=relation), [tuple(orjson.dumps(part).decode() for part in parts)]
            return
        step, shared = width * _STATEMENT_ROWS, self.shared.values()
        runs = [(*shared, *values[at : at + step]) for at in range(0, len(values), step)]
        for alike in filter(None, (runs[:-1], runs[-1:])):
            count = (len(alike[0]) - len(shared)) // width
            yield sql.format(incoming=_values(self.names, tuple(self.shared), count)), alike


@lru_cache(maxsize=256)
def _values(names: tuple[str, ...], shared: tuple[str, ...], count: int) -> str:
    columns = [f"? AS {name}" for name in shared]
    columns += [f"column{number} AS {name}" for number, name in enumerate(names, 1)]
    rows = ", ".join([f"({', '.join('?' * len(names))})"] * count)
    return f"(SELECT {', '.join(columns)} FROM (VALUES {rows})) AS incoming"


def varies(column: pl.Series) -> bool:
    first = column[0]
    return column.count() > 0 and (first != column[-1] or not column.eq_missing(first).all())


def can_copy(connection: Connection, frame: pl.DataFrame) -> bool:
    return connection.dialect.name == "postgresql" and len(frame) > _STATEMENT_ROWS


def copy(connection: Connection, table: Table, frame: pl.DataFrame) -> None:
    """PostgreSQL's fastest way in, for rows that conflict with none."""
    frame = pl.DataFrame([column for column in frame if column.null_count() < len(frame)])
    command = f"COPY {table.name} ({', '.join(frame.columns)}) FROM STDIN (FORMAT csv)"
    with connection.connection.cursor().copy(command) as stream:
        stream.write(frame.write_csv(include_header=False, quote_style="non_numeric"))
