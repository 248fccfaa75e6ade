"""What a user may choose about a recommender's training."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, field_validator

from lacuna_workers.training.recommender.paper import PaperConfig

DEFAULT_ENCODER = "Xenova/all-MiniLM-L6-v2"


class RecommenderConfig(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)

    preset: Literal["default", "paper"] = "default"
    encoder: str | None = DEFAULT_ENCODER
    """The default preset's sentence encoder: a hub name, a folder, or none to learn from the texts alone."""
    factors: int | None = Field(None, ge=1, le=1024)
    """The default preset's K. Unset, it follows the size of the data."""
    tuning_seconds: NonNegativeFloat = 40
    """The default preset's budget for its search, as estimated for two cores."""
    paper: PaperConfig = PaperConfig()

    @field_validator("encoder")
    @classmethod
    def _spell_none(cls, encoder: str | None) -> str | None:
        return None if encoder is None or encoder.lower() == "none" else encoder
