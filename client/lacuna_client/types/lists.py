"""Lists of items and of users: their options, in a body or a query string, and their answers."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import Annotated, Any, Literal, Self, get_origin
from zlib import crc32

from pydantic import BaseModel, Field, FiniteFloat, StrictBool, StrictInt, Tag, model_validator
from pydantic_core import from_json

from lacuna_client import limits
from lacuna_client.types.events import Timestamp
from lacuna_client.types.fields import Id, Kind, Length, Name, Phrase, Rating, Request, Title, Weight

MOST_USERS = 1_000
MOST_ENTRIES = 100_000  # in one answer
MOST_SUPPLIED = 200_000  # history entries, counted once for each user
MOST_RULES = 100  # tags, kinds, parameters or pins
MOST_CAPS = 8
EXPRESSION_LENGTH = 4_000
CURSOR_LENGTH = 70_000  # enough to name every one of a request's candidates

Choice = Literal["personal", "popular", "trending", "similar", "together", "again"]
Source = Literal[Choice, "search"]
Tags = Annotated[tuple[Name, ...], Field(max_length=MOST_RULES)]
Ids = Annotated[tuple[Id, ...], Field(max_length=limits.ROWS)]
Expression = Annotated[str, Field(min_length=1, max_length=EXPRESSION_LENGTH)]
Value = StrictBool | StrictInt | FiniteFloat | Title
Param = Annotated[
    Value | Annotated[tuple[Value, ...], Field(max_length=limits.LIST_LENGTH)] | None,
    Field(union_mode="smart"),
]


class Pin(Request):
    item_id: Id
    position: int = Field(ge=1, le=MOST_ENTRIES, description="From 1, counted across pages.")


class ListOptions(Request):
    """What every list takes, and what a scenario saves."""

    m: Length = Field(10, description="How many items.")
    tag: Tags = Field((), description="Keep items with any of these tags.")
    all_tags: Tags = Field((), description="Keep items with all of these tags.")
    not_tag: Tags = Field((), description="Leave out items with any of these tags.")
    exclude: Ids = Field((), description="Item ids to leave out.")
    keep_seen: bool = Field(False, description="Also list items that the user has given feedback on.")
    seen_kinds: tuple[Kind, ...] = Field(
        (), max_length=MOST_RULES, description="Only events of these kinds leave an item out."
    )
    filter: Expression | None = Field(None, description="A SQL condition on attributes.")
    params: dict[Name, Param] = Field(
        default_factory=dict,
        max_length=MOST_RULES,
        description="Values for :names. In a query string, param.NAME=VALUE.",
    )
    boost: Expression | None = Field(None, description="A SQL expression: a factor on each item's odds.")
    pin: tuple[Pin, ...] = Field(
        (), max_length=MOST_RULES, description="Fixed places. In a query string, ITEM:POSITION."
    )
    max_per: dict[Name, Length] = Field(
        default_factory=dict,
        max_length=MOST_CAPS,
        description="At most so many items with one value on a page. In a query string, ATTRIBUTE:COUNT.",
    )
    diversity: float = Field(0, ge=0, le=1, description="How far to trade score for items unlike each other.")
    explore: float = Field(0, ge=0, le=1, description="The share of places for items with little feedback.")
    source: Choice | None = Field(None, description="Rank by this in place of the route's own source.")
    explain: bool = Field(False, description="Add the history items that add most to each score.")
    attributes: bool = Field(False, description="Add each item's attributes.")

    @model_validator(mode="after")
    def _distinct_pins(self) -> Self:
        pins = self.pin
        if pins and not len(pins) == len({p.item_id for p in pins}) == len({p.position for p in pins}):
            raise ValueError("each pin needs an item and a position of its own")
        return self

    @classmethod
    def from_query(cls, pairs: Iterable[tuple[str, str]]) -> Self:
        """Read a query string's names and values. Of a single option given twice, the last counts."""
        given: dict[str, Any] = {}
        params: dict[str, list[str]] = {}
        for name, value in pairs:
            before, _, after = value.rpartition(":")
            if name.startswith("param."):
                params.setdefault(name.removeprefix("param."), []).append(value)
            elif name == "max_per":
                given.setdefault(name, {})[before] = after
            elif name == "pin":
                given.setdefault(name, []).append({"item_id": before, "position": after})
            elif name in cls.model_fields and get_origin(cls.model_fields[name].annotation) is tuple:
                given.setdefault(name, []).append(value)
            else:
                given[name] = value
        if "params" in given:  # as JSON, which alone can spell a null or an empty list
            with suppress(ValueError):
                given["params"] = from_json(given["params"])
        if params and isinstance(typed := given.setdefault("params", {}), dict):
            typed |= {name: values if values[1:] else values[0] for name, values in params.items()}
        return cls.model_validate(given)

    def to_query(self) -> Iterator[tuple[str, str]]:
        """The inverse of `from_query`, for the options that were given."""
        for name, value in self.model_dump(mode="json", exclude_unset=True, exclude_none=True).items():
            if name == "params":
                yield name, json.dumps(value, ensure_ascii=False, separators=(",", ":"))
            elif name == "max_per":
                yield from _spelt(name, [f"{key}:{most}" for key, most in value.items()])
            elif name == "pin":
                yield from _spelt(name, [f"{pin.item_id}:{pin.position}" for pin in self.pin])
            else:
                yield from _spelt(name, value)


def _spelt(name: str, value: Any) -> Iterator[tuple[str, str]]:
    for one in value if isinstance(value, list) else [value]:
        yield name, str(one).lower() if isinstance(one, bool) else str(one)


class ListQuery(ListOptions):
    scenario: Name | None = Field(None, description="Saved options, which this request adds to.")
    preview: bool = Field(False, description="Count this list nowhere, and keep it out of experiments.")
    cursor: str | None = Field(
        None, max_length=CURSOR_LENGTH, description="A `next_cursor`, with the same options."
    )

    @cached_property
    def order_checksum(self) -> int:
        """Of the options that must stay the same from page to page."""
        free = {"m", "explain", "attributes", "cursor", "preview", "exclude", "user_id", "user_ids"}
        return crc32(self.__pydantic_serializer__.to_json(self, exclude=free, exclude_defaults=True))


class LeaningQuery(ListQuery):
    """For a list that is about something other than a user."""

    user_id: Name | None = Field(None, description="Lean towards this user, and leave out what they saw.")


class SearchQuery(LeaningQuery):
    q: Phrase = Field(description="An id, or words.")
    keep_seen: bool = Field(True, description="Also list items that the user has given feedback on.")


class HistoryEvent(Request):
    item_id: Id
    kind: Kind | None = None
    rating: Rating | None = None
    weight: Weight | None = None
    timestamp: Timestamp = None

    @property
    def seconds(self) -> float | None:
        return self.timestamp.timestamp() if self.timestamp else None


IdOrEvent = Annotated[
    Annotated[Id, Tag("id")] | Annotated[HistoryEvent, Tag("event")], Field(union_mode="left_to_right")
]


class RecommendQuery(ListQuery):
    user_id: Id | None = Field(None, description="Start from this user's stored events.")
    user_ids: tuple[Id, ...] | None = Field(None, max_length=MOST_USERS, description="One list for each.")
    history: tuple[IdOrEvent, ...] = Field(
        (), max_length=limits.ROWS, description="Oldest first. An id alone is a like."
    )
    basket: tuple[Id, ...] = Field((), max_length=limits.LIST_LENGTH, description="Complete this basket.")
    text: Phrase | None = Field(None, description="What the visitor is after, in words.")
    candidates: Ids | None = Field(None, description="Rank only these.")
    keep_candidates: bool = Field(
        False, description="List every candidate on one page, seen and unknown ones too, whatever `m` is."
    )

    @model_validator(mode="after")
    def _one_or_many(self) -> Self:
        if self.keep_candidates and self.candidates is None:
            raise ValueError("keep_candidates needs candidates")
        if self.user_ids is None:
            return self
        if self.user_id or self.cursor:
            raise ValueError("user_ids cannot be combined with user_id or cursor")
        length = len(self.candidates or ()) if self.keep_candidates else self.m
        if len(self.user_ids) * length > MOST_ENTRIES:
            raise ValueError(f"user_ids × m may be at most {MOST_ENTRIES:,}")
        if len(self.user_ids) * len(self.history) > MOST_SUPPLIED:
            raise ValueError(f"user_ids × history may be at most {MOST_SUPPLIED:,}")
        return self


class UsersQuery(Request):
    m: Length = Field(10, description="How many users.")


class AudienceQuery(UsersQuery):
    keep_seen: bool = Field(False, description="Also list users who have given feedback on the item.")


class Reason(BaseModel):
    item_id: str
    title: str | None
    contribution: float


class Entry(BaseModel):
    item_id: str
    score: float
    title: str | None
    attributes: dict[str, Any] | None = Field(None, description="With `attributes`.")
    because: list[Reason] | None = Field(None, description="With `explain`.")


class ItemList(BaseModel):
    items: list[Entry]
    source: Source
    model_version: int | None
    next_cursor: str | None
    recommendation_id: str = Field("", description="Send it with the events that this list leads to.")
    variant: str | None = Field(None, description="In an experiment.")


class UserItemList(ItemList):
    user_id: str


class ItemLists(BaseModel):
    lists: list[UserItemList]


class ScoredUser(BaseModel):
    user_id: str
    score: float


class UserList(BaseModel):
    users: list[ScoredUser]
    model_version: int | None
