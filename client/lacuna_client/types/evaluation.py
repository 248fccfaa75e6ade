"""How well a model does on data that it was not trained on."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from lacuna_client.types.fields import Request

SplitName = Literal["time", "ratio", "per-user", "cold"]
Share = Annotated[float, Field(ge=0.01, le=0.99, description="The share that is trained on.")]


class Trial(Request):
    preset: Literal["default", "paper"] = "default"
    repeats: int = Field(1, ge=1, description="Runs, each with the next seed.")
    seed: int = Field(0, ge=0)


class RecommenderTrial(Trial):
    split: SplitName | None = Field(None, description="Unset, `time` where events are dated, else `ratio`.")
    share: Share = 0.8
    cut: datetime | None = Field(None, description="Train on what came before this, instead of a share.")
    p: int = Field(5, ge=1, description="Likes kept per user by the per-user split.")
    m: tuple[Annotated[int, Field(ge=1, le=1000)], ...] = Field((10, 50, 100, 300, 500), min_length=1)


class ImputerTrial(Trial):
    share: Share = 0.9


class Figure(BaseModel):
    mean: float
    deviation: float | None = Field(None, description="The sample standard deviation over repeated runs.")
    low: float | None = Field(None, description="With `high`, the 95% interval of a mean over users.")
    high: float | None = None


Figures = dict[str, dict[str, Figure]]  # by method, then by metric


class Evaluation(BaseModel):
    split: str = Field(description="What was held out, in words.")
    figures: Figures
