"""Tokens for browsers: JSON Web Tokens, signed with the newest api key and stored nowhere."""

import math
import time
from base64 import urlsafe_b64decode, urlsafe_b64encode
from datetime import UTC, datetime
from functools import lru_cache
from hashlib import blake2b, scrypt

import jwt
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESSIV
from pydantic import BaseModel, ValidationError

from lacuna import keys
from lacuna.engine import Engine
from lacuna_client.errors import Invalid, Unauthorized
from lacuna_client.types.tokens import Token, TokenRequest

ALGORITHM = "HS256"
SECRET_BYTES = 32  # the least that RFC 7518 allows it


class Claims(BaseModel):
    sub: str  # the user's id
    scenarios: list[str] = []
    exp: float


def create_token(engine: Engine, request: TokenRequest) -> Token:
    expiry = math.ceil(time.time()) + request.seconds
    claims = {"sub": request.user_id, "scenarios": request.scenarios, "exp": expiry}
    token = jwt.encode(claims, _secret(keys.load(engine.db.settings)["api"][0]), ALGORITHM)
    return Token(token=token, expires_at=datetime.fromtimestamp(expiry, UTC))


def verify(token: bytes, api_key: str) -> Claims:
    try:
        # A signer's clock may be a little ahead, so the time of issue proves nothing.
        return Claims(**jwt.decode(token, _secret(api_key), [ALGORITHM], options={"verify_iat": False}))
    except jwt.ExpiredSignatureError:
        raise Unauthorized("The token has expired.") from None
    except jwt.InvalidTokenError as error:
        raise Unauthorized(f"The token is not valid: {error}") from None
    except ValidationError:
        raise Unauthorized("The token needs the claims sub and exp, and its scenarios as a list.") from None


def seal(cursor: str, api_key: str) -> str:
    """For a token's holder. A bare cursor shows the store's count of events, and can be forged."""
    return _encoded(_cipher(api_key).encrypt(urlsafe_b64decode(f"{cursor}=="), None))


def unseal(cursor: str, api_key: str) -> str:
    try:
        return _encoded(_cipher(api_key).decrypt(urlsafe_b64decode(f"{cursor}=="), None))
    except (InvalidTag, ValueError):
        raise Invalid("cursor: this is not a next_cursor that was given for a token.") from None


@lru_cache(8)
def _cipher(api_key: str) -> AESSIV:
    return AESSIV(blake2b(_secret(api_key).key, person=b"cursors").digest())


@lru_cache(8)
def _secret(api_key: str) -> jwt.PyJWK:
    """Whoever holds a token can test guesses at its secret offline, so a short key is made slow to guess."""
    secret = api_key.encode()
    if len(secret) < SECRET_BYTES:
        secret = scrypt(secret, salt=b"lacuna", n=2**14, r=8, p=1, dklen=SECRET_BYTES)
    return jwt.PyJWK({"kty": "oct", "k": _encoded(secret)}, ALGORITHM)


def _encoded(data: bytes) -> str:
    return urlsafe_b64encode(data).rstrip(b"=").decode()
