"""Items and feedback as they go in and come out over HTTP."""

from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, Self

import orjson
from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, StrictBool, WithJsonSchema

from lacuna.store import datasets
from lacuna_client import limits
from lacuna_client.types.fields import Description, Id, Kind, Rating, Request, Title, Weight

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


def _check_attributes(value: Any, depth: int = 1) -> Any:
    if isinstance(value, dict | list):
        if depth > limits.ATTRIBUTES_DEPTH:
            raise ValueError(f"may nest at most {limits.ATTRIBUTES_DEPTH} deep")
        for part in [*value, *value.values()] if isinstance(value, dict) else value:
            _check_attributes(part, depth + 1)
    elif isinstance(value, float) and value - value:
        raise ValueError("numbers must be finite")
    elif isinstance(value, str) and "\0" in value:
        raise ValueError("text may not hold a NUL character")
    return value


def _check_size(attributes: dict[str, Any]) -> dict[str, Any]:
    try:
        size = len(orjson.dumps(attributes))
    except orjson.JSONEncodeError as error:
        raise ValueError(str(error)) from None
    if size > limits.ATTRIBUTES_BYTES:
        raise ValueError(f"may be at most {limits.ATTRIBUTES_BYTES:,} bytes of JSON")
    return attributes


def _json(value: Any) -> str:
    return orjson.dumps(value).decode()


def _spelt_out(given: Any) -> Any:
    if isinstance(given, str) and given.isdigit() and not 9 <= len(given) <= 13:
        raise ValueError("these digits could be a date or epoch seconds; write a date as 2024-01-05")
    return None if given == "" else given


def _in_range(moment: datetime | None) -> datetime | None:
    if moment and not 1000 <= moment.year <= 9998:
        raise ValueError("the year must be from 1000 to 9998")
    return moment and moment.replace(tzinfo=moment.tzinfo or UTC)


Attributes = Annotated[dict[str, Any], AfterValidator(_check_attributes), AfterValidator(_check_size)]
Tags = Annotated[list[Id], Field(max_length=limits.TAGS), AfterValidator(lambda tags: [*dict.fromkeys(tags)])]
Timestamp = Annotated[
    datetime | None,
    BeforeValidator(_spelt_out),
    AfterValidator(_in_range),
    WithJsonSchema({"type": ["string", "number", "null"]}),
    Field(description="ISO 8601 (UTC if it has no offset), or epoch seconds or milliseconds."),
]


class ItemPatch(Request):
    """A field that is omitted or null keeps its stored value. An empty one clears it."""

    title: Title | None = None
    description: Description | None = None
    tags: Tags | None = None
    hidden: StrictBool | None = None
    attributes: Attributes | None = None

    def columns(self) -> dict[str, Any]:
        """The given fields, as the table holds them."""
        fields = self.model_dump(exclude_none=True)
        return fields | {name: _json(fields[name]) for name in fields.keys() & {"tags", "attributes"}}


class ItemIn(ItemPatch):
    item_id: Id

    def row(self) -> tuple[Any, ...]:
        attributes = None if self.attributes is None else _json(self.attributes)
        return self.item_id, self.title, self.description, self.tags, self.hidden, attributes


class ItemsIn(Request):
    items: list[ItemIn] = Field(max_length=limits.ROWS)


class FeedbackIn(Request):
    user_id: Id
    item_id: Id
    kind: Kind | None = Field(None, description='"like" if omitted.')
    rating: Rating | None = None
    weight: Weight | None = None
    timestamp: Timestamp = None

    def row(self) -> tuple[Any, ...]:
        microseconds = self.timestamp and (self.timestamp - _EPOCH) // _MICROSECOND
        return self.user_id, self.item_id, self.kind or "like", self.rating, self.weight, microseconds


class FeedbackBatch(Request):
    feedback: list[FeedbackIn] = Field(max_length=limits.ROWS)


class Written(BaseModel):
    received: int


class ItemOut(BaseModel):
    item_id: str
    title: str | None
    description: str | None
    tags: list[str]
    hidden: bool
    attributes: dict[str, Any]

    @classmethod
    def of(cls, row: Any) -> Self:
        item = datasets.Item.of(row)
        return cls(
            item_id=item.item_id,
            title=item.title or None,
            description=item.description or None,
            tags=list(item.tags),
            hidden=item.hidden,
            attributes=orjson.loads(item.attributes or "{}"),
        )


class FeedbackOut(BaseModel):
    user_id: str
    item_id: str
    kind: str
    rating: float | None
    weight: float | None
    timestamp: datetime | None

    @classmethod
    def of(cls, row: Any) -> Self:
        timestamp = None if row.timestamp is None else _EPOCH + row.timestamp * _MICROSECOND
        return cls(**{**row._mapping, "timestamp": timestamp})


class TitledFeedback(FeedbackOut):
    title: str | None


class User(BaseModel):
    user_id: str
    feedback: list[TitledFeedback] = Field(description="Newest first.")


class UserSummary(BaseModel):
    user_id: str
    rows: int


class ItemPage(BaseModel):
    items: list[ItemOut]
    next_cursor: str | None


class UserPage(BaseModel):
    users: list[UserSummary]
    next_cursor: str | None


class FeedbackPage(BaseModel):
    feedback: list[FeedbackOut]
    next_cursor: str | None
