"""Jobs, versions, and the health of the service."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, Field

from lacuna_client.types.evaluation import Figures
from lacuna_client.types.fields import Length, Request

Model = Literal["recommender", "imputer"]
Preset = Literal["default", "paper"]
JobKind = Literal["recommender", "imputer", "fold", "step", "table", "import", "undo"]
JobState = Literal["queued", "running", "succeeded", "failed", "cancelled"]


class Retrain(Request):
    model: Model = "recommender"
    preset: Preset = "default"
    seed: int = Field(0, ge=0, lt=2**31)


class JobsQuery(Request):
    limit: Length = 50
    kind: tuple[JobKind, ...] = Field((), max_length=7, description="Only jobs of these kinds.")


class Job(BaseModel):
    id: int
    kind: JobKind
    params: dict[str, Any]
    state: JobState
    stage: str
    progress: float = Field(description="From 0 to 1.")
    curves: dict[str, list[float]] = Field(description="Losses, in the order reported.")
    attempts: int
    result: dict[str, Any] | None
    error: str | None
    parent_id: int | None
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None


class Jobs(BaseModel):
    jobs: list[Job]


class VersionsQuery(Request):
    model: Model | None = None


class Rollback(Request):
    model: Model = "recommender"
    to: int | None = Field(
        None, ge=1, description="Refuse unless this is the version that would be activated."
    )


class StoredEncoder(BaseModel):
    """A pretrained text encoder. The versions that use it share one copy."""

    name: str
    digest: str
    blob: str


class Summary(BaseModel):
    """What a version learned from, and how well."""

    users: int
    items: int
    rows: int
    likes: int | None = Field(None, description="How many of a recommender's rows are likes.")
    dislikes: int | None = None
    scale: tuple[float, float] | None = Field(None, description="The rating scale, if there were ratings.")
    metrics: dict[str, float] = Field({}, description="On validation data; empty if none could be held out.")
    baseline: dict[str, float] = Field({}, description="The same for popularity, or for rating biases.")
    figures: Figures = Field({}, description="A recommender's metrics and every baseline's, with intervals.")
    warning: str | None = Field(None, description="Why a version may be of little use.")
    encoder: StoredEncoder | None = None
    config: dict[str, Any] = {}


class Version(BaseModel):
    id: int
    model: Model
    preset: Preset
    active: bool
    held_back: str | None = Field(description="Why it was not activated, or that it was rolled back.")
    created_at: datetime
    size: int = Field(description="Bytes.")
    summary: Summary
    rows_changed: int = Field(description="How many row changes the store had seen when training began.")


class Difference(BaseModel):
    metric: str
    values: list[float] = Field(description="The first version's, then the second's.")
    baselines: list[float | None]


class Comparison(BaseModel):
    """Each version was validated on the data of its day, so read each value against its own baseline."""

    versions: list[int]
    metrics: list[Difference]


class Versions(BaseModel):
    versions: list[Version]


class Status(BaseModel):
    items: int
    users: int
    feedback: int
    jobs: dict[str, int]
    database: str
    workers: Literal["celery", "local"]


class Readiness(BaseModel):
    fresh: bool = Field(
        description="False while the database is out of reach: lists are served, writes are not."
    )
    lag_seconds: float = Field(description="Since this process last read the change log.")
    rebuilding: bool = Field(description="A new version or a bulk import is not served yet.")
    recommender: int | None = Field(description="The version being served.")
    imputer: int | None
