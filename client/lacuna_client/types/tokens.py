"""Tokens, which a web page uses in place of a key."""

from datetime import datetime

from pydantic import BaseModel, Field

from lacuna_client.types.fields import Id, Name, Request

MOST_SCENARIOS = 20
MOST_SECONDS = 30 * 24 * 3600


class TokenRequest(Request):
    user_id: Id
    scenarios: tuple[Name, ...] = Field(
        (), max_length=MOST_SCENARIOS, description="Those that it may read. With none, it only posts events."
    )
    seconds: int = Field(3600, ge=1, le=MOST_SECONDS, description="How long it lasts.")


class Token(BaseModel):
    token: str = Field(description="A JSON Web Token, to send as a key is sent.")
    expires_at: datetime
