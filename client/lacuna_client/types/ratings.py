"""Imputed ratings."""

from typing import Literal, NotRequired, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator, with_config
from typing_extensions import TypedDict

from lacuna_client import limits
from lacuna_client.types.events import Timestamp
from lacuna_client.types.fields import Id, Rating, Request

Source = Literal["stored", "model", "fallback"]
Unknown = Literal["user", "item", "both"]


@with_config(ConfigDict(extra="forbid"))
class Pair(TypedDict):
    user_id: NotRequired[Id]
    item_id: Id
    timestamp: NotRequired[Timestamp]


class GivenRating(Request):
    item_id: Id
    rating: Rating


class ImputeQuery(Request):
    pairs: list[Pair] = Field(max_length=limits.ROWS, fail_fast=True)
    ratings: list[GivenRating] = Field(
        [],
        max_length=limits.ROWS,
        fail_fast=True,
        description="Ratings by the one user whom the pairs name. They are not stored.",
    )

    @model_validator(mode="after")
    def _one_rater(self) -> Self:
        if self.ratings and len({pair.get("user_id") for pair in self.pairs}) > 1:
            raise ValueError("with ratings, every pair must have the same user_id, or none")
        return self


class ImputedRating(BaseModel):
    user_id: str | None
    item_id: str
    rating: float
    low: float
    high: float
    source: Source
    unknown: Unknown | None = Field(None, description="What a fallback knew nothing of.")


class ImputedRatings(BaseModel):
    ratings: list[ImputedRating]
    model_version: int | None
