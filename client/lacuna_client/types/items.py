"""Items as they go in and come out."""

import math
import re
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, Field, StrictBool
from pydantic_core import PydanticSerializationError, to_json

from lacuna_client import limits
from lacuna_client.types.fields import Description, Id, Length, Request, Title

_SUSPECT = re.compile(rb"\\u0000|NaN|Infinity|[0-9]{19}")  # JSON with none of these needs no walk


def check_attributes(attributes: dict[str, Any]) -> dict[str, Any]:
    """Raises a ValueError whose message follows the field's name."""
    try:
        text = to_json(attributes)
    except PydanticSerializationError:
        raise ValueError("cannot be written as JSON") from None
    if len(text) > limits.ATTRIBUTES_BYTES:
        raise ValueError(f"is larger than {limits.ATTRIBUTES_BYTES:,} bytes of JSON")
    if _SUSPECT.search(text) or text.count(b"[") + text.count(b"{") > limits.ATTRIBUTES_DEPTH:
        _check_nested(attributes, limits.ATTRIBUTES_DEPTH)
    return attributes


def _check_nested(container: dict[str, Any] | list[Any], depth: int) -> None:
    if not depth:
        raise ValueError(f"is nested more than {limits.ATTRIBUTES_DEPTH} deep")
    for value in [*container, *container.values()] if isinstance(container, dict) else container:
        match value:
            case str() if "\0" in value:
                raise ValueError("holds a NUL character")
            case int() if not -(2**63) <= value < 2**64:
                raise ValueError("holds an integer of more than 64 bits")
            case float() if not math.isfinite(value):
                raise ValueError("holds NaN or Infinity")
            case dict() | list():
                _check_nested(value, depth - 1)


Attributes = Annotated[dict[str, Any], AfterValidator(check_attributes)]
Tags = Annotated[list[Id], Field(max_length=limits.TAGS), AfterValidator(lambda tags: [*dict.fromkeys(tags)])]


class Paging(Request):
    """In order of key. The cursor is the last key, so it never expires."""

    limit: Length = 100
    cursor: str | None = Field(None, max_length=8_000)


class ItemPatch(Request):
    """A field that is omitted or null keeps its stored value. An empty one clears it."""

    title: Title | None = None
    description: Description | None = None
    tags: Tags | None = None
    hidden: StrictBool | None = None
    attributes: Attributes | None = Field(
        None, description="PATCH merges these with the stored ones, and null removes one. POST replaces all."
    )


class ItemIn(ItemPatch):
    item_id: Id


class ItemsIn(Request):
    items: list[ItemIn] = Field(max_length=limits.ROWS)


class Written(BaseModel):
    received: int


class ItemOut(BaseModel):
    item_id: str
    title: str | None
    description: str | None
    tags: list[str]
    hidden: bool
    attributes: dict[str, Any]


class ItemPage(BaseModel):
    items: list[ItemOut]
    next_cursor: str | None
