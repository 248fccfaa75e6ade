"""Configuration, read from LACUNA_* environment variables."""

import json
from pathlib import Path
from typing import Annotated

from platformdirs import user_data_path
from pydantic import AfterValidator, Field, FiniteFloat, SecretStr, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

KIND_WEIGHTS = {"dislike": -1.0}


class Settings(BaseSettings):
    # An error must not echo its input: that may be a key, or a URL with a password.
    model_config = SettingsConfigDict(env_prefix="LACUNA_", env_ignore_empty=True, hide_input_in_errors=True)

    home: Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())] = user_data_path(
        "lacuna"
    )
    database_url: str | None = Field(None, pattern=r"^postgres(ql)?(\+psycopg)?://", repr=False)
    redis_url: str | None = Field(None, pattern=r"^rediss?://", repr=False)

    read_key: SecretStr | None = None
    api_key: SecretStr | None = None
    admin_key: SecretStr | None = None

    encoder: str | None = None  # a hub name, a folder or "none"; unset, the preset's own
    rating_scale: tuple[FiniteFloat, FiniteFloat] | None = None
    kind_weights: dict[str, FiniteFloat] = KIND_WEIGHTS

    keep_events_days: float | None = Field(None, gt=0)

    retrain_every_hours: float | None = Field(None, gt=0)
    retrain_after_rows: int | None = Field(None, gt=0)
    keep_versions: int = Field(5, ge=1)
    lease_seconds: float = Field(30, ge=1)

    @field_validator("rating_scale")
    @classmethod
    def _rises(cls, scale: tuple[float, float] | None) -> tuple[float, float] | None:
        if scale and scale[0] >= scale[1]:
            raise ValueError("give the lowest rating and then the highest, such as [1, 5]")
        return scale

    @field_validator("kind_weights")
    @classmethod
    def _beside_the_defaults(cls, weights: dict[str, float]) -> dict[str, float]:
        return KIND_WEIGHTS | {kind.strip().lower(): weight for kind, weight in weights.items()}

    @property
    def database_file(self) -> Path:
        """The embedded store."""
        return self.home / "lacuna.db"

    def environment(self) -> dict[str, str]:
        """The variables that give a child process these settings, without the keys."""
        values = self.model_dump(mode="json", exclude_none=True, exclude={"read_key", "api_key", "admin_key"})
        return {f"LACUNA_{k.upper()}": v if isinstance(v, str) else json.dumps(v) for k, v in values.items()}
