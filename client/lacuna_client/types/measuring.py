"""Reports of what lists led to, and experiments."""

from datetime import UTC, date, datetime
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, Field, TypeAdapter, model_validator

from lacuna_client.types.fields import Name, Request
from lacuna_client.types.lists import ListOptions

MOST_VARIANTS = 8
SHARES_SLACK = 0.011  # so that three shares of 0.33 will do

Metric = Literal["actions", "clicks", "conversions", "value"]

_MOMENT = TypeAdapter(datetime)


def _utc_day(given: Any) -> Any:
    try:
        moment = _MOMENT.validate_python(given)
        return moment.astimezone(UTC).date() if moment.tzinfo else moment.date()
    except (ValueError, OverflowError):
        return given


Day = Annotated[date, BeforeValidator(_utc_day)]


class ReportQuery(Request):
    scenario: Name | None = Field(None, description="Only this scenario's lists.")
    since: Day | None = Field(None, description="The first day, in UTC. Unset, 30 days before `until`.")
    until: Day | None = Field(None, description="The last day. Unset, today.")


class Figures(BaseModel):
    lists: int = Field(description="Pages served.")
    clicks: int = Field(description="Credited views, clicks, additions to a cart, likes and the like.")
    conversions: int = Field(description="Credited purchases.")
    value: float = Field(description="The sum of those purchases' values.")


class ReportRow(Figures):
    day: date = Field(description="On which the lists were served, in UTC.")
    scenario: str | None
    experiment: str | None
    variant: str | None


class Report(Figures):
    """The totals, and their parts."""

    rows: list[ReportRow]


class Variant(ListOptions):
    """Each option that is given replaces the scenario's."""

    share: float = Field(gt=0, lt=1, description="Of the users.")


class Experiment(Request):
    scenario: Name
    variants: dict[Name, Variant] = Field(
        min_length=2, max_length=MOST_VARIANTS, description="The first is the control."
    )
    metric: Metric = Field(
        "actions", description="What decides, per user. Actions are clicks and conversions together."
    )
    detect: float = Field(0.2, ge=0.001, le=10, description="The lift that `users_needed` plans for.")

    @model_validator(mode="after")
    def _shares_add_up(self) -> Self:
        if abs(sum(variant.share for variant in self.variants.values()) - 1) > SHARES_SLACK:
            raise ValueError("the variants' shares must add up to 1")
        return self


class Run(Experiment):
    """An experiment as it is stored."""

    seed: int = Field(description="It decides which user gets which variant.")
    started_at: datetime
    ended_at: datetime | None = None
    adopted: str | None = Field(None, description="The variant that became the scenario.")


class Experiments(BaseModel):
    experiments: dict[str, Run]


class Adoption(Request):
    variant: Name | None = Field(None, description="Unset, the verdict.")


class PerUser(BaseModel):
    lists: float
    clicks: float
    conversions: float
    value: float


class Lift(BaseModel):
    """Of the metric per user, over the control's: 0.2 is a fifth more."""

    estimate: float
    low: float
    high: float | None = Field(description="Null while there is no bound.")


class VariantResult(Figures):
    share: float
    options: dict[str, Any]
    users: int
    per_user: PerUser
    lift: Lift | None = Field(description="Null for the control, and until there is something to compare.")


class ExperimentResult(BaseModel):
    name: str
    scenario: str
    metric: Metric
    detect: float
    started_at: datetime
    ended_at: datetime | None
    adopted: str | None
    variants: dict[str, VariantResult]
    verdict: str | None = Field(description="The variant that beats every other, or null.")
    users_needed: int | None = Field(
        description="How many more, to find a lift of `detect` four times in five. Null until users act."
    )
    split_mismatch: bool = Field(description="Users are not split as the shares say. There is no verdict.")
