"""Tokens for browsers."""

from lacuna.api.bodies import Router
from lacuna.api.deps import EngineDep
from lacuna.engine import tokens
from lacuna_client.types.tokens import Token, TokenRequest

router = Router(tags=["Tokens"])


@router.post("/tokens")
def create_token(engine: EngineDep, request: TokenRequest) -> Token:
    """For a web page. It reads one user's lists through these scenarios, and posts that user's events."""
    return tokens.create_token(engine, request)
