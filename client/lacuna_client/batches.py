"""From a pandas or Polars frame, or any iterable of rows, to the bodies of requests."""

from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from itertools import islice
from typing import Any, Protocol

from pydantic import BaseModel, ValidationError
from pydantic_core import PydanticSerializationError, to_json

from lacuna_client import limits
from lacuna_client.calls import invalid, plain
from lacuna_client.errors import Invalid, TooLarge

Row = dict[str, Any]


class Frame(Protocol):
    @property
    def columns(self) -> Any: ...


Rows = Frame | Iterable[Mapping[str, Any] | BaseModel]


def is_frame(rows: object) -> bool:
    return hasattr(rows, "columns")


def rows_of(rows: Any) -> Iterator[Row]:
    if isinstance(rows, Mapping | BaseModel | str):
        raise Invalid("Give a frame or a list of rows, even for one row.")
    if not is_frame(rows):
        return (row.model_dump(exclude_unset=True) if isinstance(row, BaseModel) else row for row in rows)
    if hasattr(rows, "iter_rows"):
        return map(_known_cells, rows.iter_rows(named=True))
    if hasattr(rows, "iloc"):
        return map(_known_cells, _pandas_records(rows))
    raise Invalid(f"Give a pandas or Polars DataFrame, not a {type(rows).__name__}.")


def bodies(model: type[BaseModel], field: str, rows: Iterable[Row], **others: Any) -> list[bytes]:
    """JSON for `model`, each within the limits. All is checked first, so a bad row stores nothing."""
    found, rows, done = list[bytes](), iter(rows), 0

    def add(batch: list[Row], first_row: int) -> None:
        try:
            body = to_json({field: batch, **others}, fallback=_jsonable)
        except PydanticSerializationError as error:
            raise Invalid(f"{field}: {error}") from None
        if len(body) <= limits.BODY_BYTES:
            try:
                model.model_validate_json(body)
            except ValidationError as error:
                raise invalid(error, first_row) from None
            found.append(body)
        elif half := len(batch) // 2:
            add(batch[:half], first_row)
            add(batch[half:], first_row + half)
        else:
            raise TooLarge(f"{field}.{first_row}: the row is larger than a whole request may be.")

    while batch := list(islice(rows, limits.ROWS)):
        add(batch, done)
        done += len(batch)
    if not found:
        add([], 0)
    return found


def _pandas_records(frame: Any) -> Iterator[Row]:
    if named := [name for name in frame.index.names if name and name not in frame.columns]:
        frame = frame.reset_index(named)
    for start in range(0, len(frame), limits.ROWS):
        part = frame.iloc[start : start + limits.ROWS]
        yield from part.astype(object).where(part.notna(), None).to_dict("records")


def _known_cells(record: Row) -> Row:
    row = {}
    for name, value in record.items():
        if isinstance(value, float | Decimal):
            if value != value:
                continue
            value = float(value)
            # pandas keeps a column of integers as floats once one of them is missing.
            if str(name).endswith("_id") and value.is_integer() and abs(value) < 2**53:
                value = int(value)
        if value is not None:
            row[name] = value
    return row


def _jsonable(value: object) -> Any:
    if (converted := plain(value)) is value:
        raise PydanticSerializationError(f"a {type(value).__name__} cannot be written as JSON")
    return converted
