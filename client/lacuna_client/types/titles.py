"""Generated titles."""

from typing import Self

from pydantic import BaseModel, Field, model_validator

from lacuna_client import limits
from lacuna_client.types.fields import NO_NUL, Description, Id, Request

MAX_CANDIDATES = 20
MAX_CHARACTERS = 300  # of a title with blanks, and of one that is made from a description


class Subject(Request):
    item_id: Id | None = Field(None, description="An item, by its description or else its feedback.")
    description: Description | None = Field(None, description="A draft that is not in the catalogue.")
    item_ids: tuple[Id, ...] | None = Field(
        None, min_length=1, max_length=limits.LIST_LENGTH, description="A shelf."
    )
    user_id: Id | None = Field(None, description="A user's taste.")
    n: int = Field(5, ge=1, le=MAX_CANDIDATES, description="How many distinct candidates.")

    def given(self) -> int:
        return sum(
            value is not None for value in (self.item_id, self.description, self.item_ids, self.user_id)
        )


class GenerateQuery(Subject):
    sample: bool = Field(False, description="Draw at random, in place of beam search.")
    seed: int = Field(0, ge=0, lt=2**32, description="For sampling.")

    @model_validator(mode="after")
    def _one_subject(self) -> Self:
        if self.given() != 1:
            raise ValueError("give exactly one of item_id, description, item_ids and user_id")
        return self


class FillQuery(Subject):
    title: str = Field(
        max_length=MAX_CHARACTERS, pattern=NO_NUL, description="Each _ that stands alone is a blank."
    )

    @model_validator(mode="after")
    def _one_subject(self) -> Self:
        if self.given() > 1:
            raise ValueError("give at most one of item_id, description, item_ids and user_id")
        return self


class ScoredTitle(BaseModel):
    title: str
    score: float = Field(description="An estimate of the share of its written words that are right.")


class Titles(BaseModel):
    titles: list[ScoredTitle]
    model_version: int | None
