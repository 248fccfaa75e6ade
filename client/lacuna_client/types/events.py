"""Events, users and imports as they go in and come out."""

from datetime import UTC, datetime
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    StrictBool,
    WithJsonSchema,
    model_validator,
)

from lacuna_client import limits
from lacuna_client.types.fields import Id, Kind, Name, Rating, Request, Title, Weight
from lacuna_client.types.files import ImportOptions
from lacuna_client.types.items import Paging

YEARS = (1000, 9998)
USER_EVENTS = 20_000  # on one page

Entity = Literal["items", "feedback"]
ImportState = Literal["unfinished", "finished", "undoing", "undone"]


def _spelt_out(given: Any) -> Any:
    if isinstance(given, str) and given.isdigit() and not 9 <= len(given) <= 13:
        raise ValueError("these digits could be a date or epoch seconds; write a date as 2024-01-05")
    return None if given == "" else given


def _in_range(moment: datetime | None) -> datetime | None:
    if moment and not YEARS[0] <= moment.year <= YEARS[1]:
        raise ValueError(f"the year must be from {YEARS[0]} to {YEARS[1]}")
    return moment and moment.replace(tzinfo=moment.tzinfo or UTC)


Timestamp = Annotated[
    datetime | None,
    BeforeValidator(_spelt_out),
    AfterValidator(_in_range),
    WithJsonSchema({"type": ["string", "number", "null"]}),
    Field(description="ISO 8601 (UTC if it has no offset), or epoch seconds or milliseconds."),
]


class FeedbackIn(Request):
    """With no timestamp, an event gets its arrival time, and a repeat within ten minutes is a retry."""

    user_id: Id | None = Field(None, description="Only a guest's order has none.")
    item_id: Id
    kind: Kind | None = Field(None, description='"like" if omitted; with an order or a quantity, "purchase".')
    rating: Rating | None = None
    weight: Weight | None = Field(None, description="A running total, such as plays. The latest wins.")
    timestamp: Timestamp = None
    event_id: Id | None = Field(None, description="Your own id. A second row with it replaces the first.")
    order_id: Id | None = Field(None, description="The order or basket.")
    quantity: Rating | None = Field(None, description="How many this time. Below zero is a return.")
    value: Rating | None = Field(None, description="Money, for reports.")
    recommendation_id: Id | None = Field(None, description="That of the list that led to this event.")
    title: Title | None = Field(
        None, description="Ignored, so that a user's events can be posted as they came."
    )

    @model_validator(mode="after")
    def _has_an_owner(self) -> Self:
        if self.user_id is None and self.order_id is None:
            raise ValueError("give a user_id or, for a guest's order, an order_id")
        return self


class FeedbackBatch(Request):
    feedback: list[FeedbackIn] = Field(max_length=limits.ROWS)
    undated: StrictBool = Field(False, description="Leave rows with no timestamp undated, as a file's are.")


class FeedbackOut(BaseModel):
    user_id: str | None
    item_id: str
    kind: str
    rating: float | None
    weight: float | None
    timestamp: datetime | None
    event_id: str | None
    order_id: str | None
    quantity: float | None
    value: float | None
    recommendation_id: str | None


class TitledFeedback(FeedbackOut):
    title: str | None


class FeedbackPage(BaseModel):
    feedback: list[FeedbackOut]
    next_cursor: str | None


class OfKind(Request):
    kind: Kind | None = None


class UserQuery(Paging):
    limit: int = Field(USER_EVENTS, ge=1, le=USER_EVENTS)


class User(BaseModel):
    user_id: str
    feedback: list[TitledFeedback] = Field(description="Newest first.")
    next_cursor: str | None


class UserSummary(BaseModel):
    user_id: str
    rows: int


class UserPage(BaseModel):
    users: list[UserSummary]
    next_cursor: str | None


class Merge(Request, validate_by_name=True, serialize_by_alias=True):
    visitor_id: Id = Field(alias="from", description="The id that the user had before signing in.")


class Merged(BaseModel):
    user_id: str
    moved: int = Field(description="The visitor's events.")


class ImportQuery(ImportOptions):
    entity: Entity
    name: Name = Field("upload", description="What to call the file in lists of jobs and imports.")


class Import(BaseModel):
    id: int
    name: str = Field(description="The file's.")
    job_id: int | None
    state: ImportState
    started_at: datetime
    rows: int = Field(description="In the file.")
    changed: int = Field(description="The events that it added or altered.")
    needs: str | None = Field(description="What to do, if it has stopped half way.")
    undo_job_id: int | None = Field(
        None, description="In the answer to an undo, the job that goes on with it."
    )


class Imports(BaseModel):
    imports: list[Import]
