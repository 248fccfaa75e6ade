"""A cursor carries all that is needed to resume its ranking, so any process can take it."""

import struct
import time
from base64 import urlsafe_b64decode, urlsafe_b64encode
from typing import NamedTuple, Self
from zlib import crc32

from lacuna.models.retrieval.index import Place
from lacuna.store import changes
from lacuna_client.errors import Expired, Invalid

LIFE_SECONDS = changes.KEPT_SECONDS // 2  # the log must still hold what has changed since
_FIXED = struct.Struct("<IQIIIfQ")


class Cursor(NamedTuple):
    version: int  # of the recommender; 0 for none
    revision: int  # of the store, at the first page
    issued: int  # epoch seconds, at the first page
    request: int  # a checksum of the subject and the filters
    history: int  # a checksum of the history at the first page
    after: Place
    passed_over: tuple[int, ...] = ()  # tie-breaks of items that diversity has put off

    def encode(self) -> str:
        packed = _FIXED.pack(*self[:5], *self.after) + struct.pack(
            f"<{len(self.passed_over)}Q", *self.passed_over
        )
        return urlsafe_b64encode(crc32(packed).to_bytes(4) + packed).rstrip(b"=").decode()

    @classmethod
    def decode(cls, text: str) -> Self:
        try:
            data = urlsafe_b64decode(text + "==")
            *pins, score, tie = _FIXED.unpack_from(data, 4)
            passed_over = tuple(tie for (tie,) in struct.iter_unpack("<Q", data[4 + _FIXED.size :]))
        except (ValueError, struct.error):
            data = b""
        if not data or crc32(data[4:]) != int.from_bytes(data[:4]):
            raise Invalid("cursor: this is not a next_cursor that Lacuna gave.")
        cursor = cls._make([*pins, Place(score, tie), passed_over])
        if time.time() - cursor.issued > LIFE_SECONDS:
            raise expired(f"it is over {LIFE_SECONDS // 60} minutes old")
        return cursor


def expired(reason: str) -> Expired:
    return Expired(f"The cursor has expired: {reason}. Start again from the first page.")
