"""Configuration, read from LACUNA_* environment variables."""

import json
import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import parse_qsl, quote, unquote, urlsplit

from platformdirs import user_data_path
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    FiniteFloat,
    NonNegativeInt,
    PositiveFloat,
    SecretStr,
    ValidationError,
    field_validator,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

_PASSWORD = re.compile(r"^([\w+]+://[^:/@]*:)(.*)@")


def _origin(text: str) -> str:
    """As a browser sends it."""
    if not (found := re.fullmatch(r"(\*|[a-z][a-z+-]*://[^/*?#@]+)/?", text.lower())):
        raise ValueError("give each site as https://shop.example, with commas between")
    return found[1]


Origin = Annotated[str, AfterValidator(_origin)]


class RedisAddress(BaseModel):
    """LACUNA_REDIS_URL, parted from its options, on whose spelling redis-py and Celery disagree."""

    model_config = ConfigDict(extra="forbid")

    url: str = Field(repr=False)
    socket_connect_timeout: PositiveFloat = 2
    socket_timeout: PositiveFloat = 5
    health_check_interval: NonNegativeInt | None = None
    retry_on_timeout: bool | None = None
    ssl_cert_reqs: Annotated[
        Literal["required", "optional", "none"],
        BeforeValidator(lambda text: text.lower().removeprefix("cert_")),
    ] = "required"  # left to itself, Celery accepts any certificate
    ssl_check_hostname: bool | None = None
    ssl_ca_certs: str | None = None
    ssl_certfile: str | None = None
    ssl_keyfile: str | None = None

    @classmethod
    def of(cls, url: str) -> Self:
        """No error quotes the URL, which may hold a password."""
        try:
            parts = urlsplit(url)
            options = dict(parse_qsl(parts.query))
            database = int(options.pop("db", parts.path.strip("/") or 0))
            parts.port  # noqa: B018 (it raises unless it is a number)
        except ValueError:
            raise ValueError("write it as redis://:PASSWORD@HOST:PORT/NUMBER") from None
        try:
            return cls.model_validate(options | {"url": f"{parts.scheme}://{parts.netloc}/{database}"})
        except ValidationError:
            known = ", ".join(name for name in cls.model_fields if name != "url")
            raise ValueError(f"an option is unknown or has a bad value; it may have {known}") from None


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

    root_path: str | None = Field(None, pattern=r"^(/[\w.~-]+)*/?$")  # the prefix under which a proxy serves
    cors_origins: Annotated[tuple[Origin, ...], NoDecode] = ()
    image_origins: Annotated[tuple[Origin, ...], NoDecode] = ()  # where the dashboard may load pictures from
    simulated: bool = False  # the demo sets it, and the dashboard says so

    encoder: str | None = None  # a hub name, a folder or "none"; unset, the preset's own
    rating_scale: tuple[FiniteFloat, FiniteFloat] | None = None
    kind_weights: dict[str, FiniteFloat] = {}  # in place of the usual ones

    keep_events_days: float | None = Field(None, gt=0)

    retrain_every_hours: float | None = Field(None, gt=0)
    retrain_after_rows: int | None = Field(None, gt=0)
    keep_versions: int = Field(5, ge=1)
    lease_seconds: float = Field(30, ge=1)

    @field_validator("database_url", "redis_url")
    @classmethod
    def _with_password_quoted(cls, url: str | None) -> str | None:
        """A generated password may hold a slash, which a parser would take for the end of the host."""
        return url and _PASSWORD.sub(lambda found: f"{found[1]}{quote(unquote(found[2]), safe='')}@", url)

    @field_validator("redis_url")
    @classmethod
    def _readable(cls, url: str | None) -> str | None:
        if url:
            RedisAddress.of(url)
        return url

    @field_validator("cors_origins", "image_origins", mode="before")
    @classmethod
    def _listed(cls, origins: Any) -> Any:
        """With commas between, as keys are, or as a JSON list."""
        if not isinstance(origins, str):
            return origins
        return json.loads(origins) if origins.startswith("[") else origins.replace(",", " ").split()

    @field_validator("rating_scale")
    @classmethod
    def _rises(cls, scale: tuple[float, float] | None) -> tuple[float, float] | None:
        if scale and scale[0] >= scale[1]:
            raise ValueError("give the lowest rating and then the highest, such as [1, 5]")
        return scale

    @field_validator("kind_weights")
    @classmethod
    def _spelt_as_stored(cls, weights: dict[str, float]) -> dict[str, float]:
        return {kind.strip().lower(): weight for kind, weight in weights.items()}

    @property
    def database_file(self) -> Path:
        """The embedded store."""
        return self.home / "lacuna.db"

    def environment(self) -> dict[str, str]:
        """The variables that give a child process these settings, without the keys."""
        values = self.model_dump(mode="json", exclude_none=True, exclude={"read_key", "api_key", "admin_key"})
        return {f"LACUNA_{k.upper()}": v if isinstance(v, str) else json.dumps(v) for k, v in values.items()}
