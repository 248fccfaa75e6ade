"""The three API keys. Each role may have several at once, which is how one is replaced without downtime."""

import secrets
from enum import IntEnum
from hashlib import sha256
from hmac import compare_digest
from pathlib import Path
from typing import Literal

import orjson
from filelock import FileLock

from lacuna import atomic
from lacuna.settings import Settings
from lacuna_client.errors import Conflict, Invalid

RoleName = Literal["read", "api", "admin"]


class Role(IntEnum):
    """Each may do all that the ones before it may."""

    NONE = 0
    READ = 1
    API = 2
    ADMIN = 3


def load(settings: Settings) -> dict[RoleName, list[str]]:
    """Each role's keys, newest first: from its variable, or else generated once and kept."""
    names: tuple[RoleName, ...] = ("read", "api", "admin")
    keys = {name: _from_environment(settings, name) for name in names}
    if all(keys.values()):
        return keys
    with FileLock(settings.home / "keys.lock"):
        if not _path(settings).exists():
            _save(settings, {name: [_new(name)] for name in names})
        kept = orjson.loads(_path(settings).read_bytes())
    return {name: keys[name] or kept[name] for name in names}


def change(settings: Settings, name: RoleName, action: Literal["rotate", "retire"]) -> None:
    """Add a new key for a role, or drop all but its newest."""
    if _from_environment(settings, name):
        raise Conflict(
            f"LACUNA_{name.upper()}_KEY sets this key. List the new and the old there, with a comma."
        )
    load(settings)
    with FileLock(settings.home / "keys.lock"):
        kept = orjson.loads(_path(settings).read_bytes())
        kept[name] = [_new(name), *kept[name]] if action == "rotate" else kept[name][:1]
        _save(settings, kept)


class Keyring:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.reload()

    def reload(self) -> None:
        named = load(self._settings)
        self.signing_key = named["api"][0]  # of tokens; only the newest, so that a rotation revokes them
        self._digests = [
            (sha256(key.encode()).digest(), Role[name.upper()])
            for name, keys in named.items()
            for key in keys
        ]

    def role(self, key: bytes) -> Role:
        """In time that depends on no stored key, not even on its length."""
        digest, role = sha256(key).digest(), Role.NONE
        for known, its_role in self._digests:
            if compare_digest(digest, known):
                role = its_role
        return role


def _from_environment(settings: Settings, name: RoleName) -> list[str]:
    secret = getattr(settings, f"{name}_key")
    keys = [key.strip() for key in secret.get_secret_value().split(",")] if secret else []
    if not all(keys):
        raise Invalid(f"LACUNA_{name.upper()}_KEY has an empty key.")
    return keys


def _new(name: RoleName) -> str:
    return f"{name}-{secrets.token_urlsafe(24)}"


def _path(settings: Settings) -> Path:
    return settings.home / "keys.json"


def _save(settings: Settings, keys: dict[RoleName, list[str]]) -> None:
    with atomic.replacing(_path(settings), private=True) as draft:
        draft.write_bytes(orjson.dumps(keys, option=orjson.OPT_INDENT_2))
