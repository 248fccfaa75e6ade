"""A cursor carries all that is needed to go on with its list, so any process can take it.

It names the items served so far. Whatever has changed since, the next page can then neither repeat one nor
pass over another. To stay short, a deep cursor replaces the best of them with a place in the ranking.
"""

import struct
import time
from base64 import urlsafe_b64decode, urlsafe_b64encode
from typing import NamedTuple, Self
from zlib import crc32

import numpy as np

from lacuna.models.arrays import NO_ITEMS, Numbers
from lacuna.models.retrieval.ranked import TOP, Place, Ties
from lacuna.serving.state.catalogue import Items
from lacuna_client.errors import Expired, Invalid

LIFE_SECONDS = 1_800
MOST_NAMED = 800  # 5.4 KB of a URL, where proxies allow 8
NAME_BYTES = 5  # of an item's tie-break
_NAME_STEP = np.uint64(256 ** (8 - NAME_BYTES))
_LARGEST = 1e9  # of any count or shift in a cursor that Lacuna gave

_FIXED, _DEEP = struct.Struct("<IQQIII?II"), struct.Struct("<IffQ")


class Progress(NamedTuple):
    """What earlier pages hold: `served`, and every item up to `after`."""

    served: Numbers
    listed: int
    after: Place


START = Progress(NO_ITEMS, 0, TOP)


class Cursor(NamedTuple):
    # As of the first page.
    version: int  # of the recommender; 0 for none
    revision: int  # of the store
    arrival: int  # of the latest event
    now: int  # the traffic's present, in epoch seconds
    issued: int  # the clock's
    request: int  # a checksum of the subject and the options
    known: bool  # whether the user had a history

    listed: int
    names: bytes

    # Of a deep cursor.
    history: int = 0  # a checksum
    shift: float = 0  # of the first stage's scores, below a shortlist
    after: Place = TOP

    def encode(self) -> str:
        deep = _DEEP.pack(self.history, self.shift, *self.after) if self.after != TOP else b""
        packed = _FIXED.pack(*self[:8], len(self.names)) + self.names + deep
        return urlsafe_b64encode(crc32(packed).to_bytes(4) + packed).rstrip(b"=").decode()

    @classmethod
    def decode(cls, text: str) -> Self:
        """It is not signed, so no field may be able to break a list or loosen a rule."""
        try:
            cursor = cls._unpacked(urlsafe_b64decode(text + "=="))
        except (ValueError, struct.error):
            raise Invalid("cursor: this is not a next_cursor that Lacuna gave.") from None
        if (now := int(time.time())) - cursor.issued > LIFE_SECONDS:
            raise expired(f"it is over {LIFE_SECONDS // 60} minutes old")
        return cursor._replace(issued=min(cursor.issued, now))  # rules read it as CURRENT_TIMESTAMP

    @classmethod
    def _unpacked(cls, data: bytes) -> Self:
        checksum, packed = int.from_bytes(data[:4]), data[4:]
        *fixed, length = _FIXED.unpack_from(packed)
        names, deep = packed[_FIXED.size :][:length], packed[_FIXED.size + length :]
        history, shift, *after = _DEEP.unpack(deep) if deep else (0, 0, *TOP)
        cursor = cls._make([*fixed, names, history, shift, Place(*after)])
        plausible = cursor.listed < _LARGEST and abs(shift) < _LARGEST and cursor.after.score > -np.inf
        if checksum != crc32(packed) or len(names) % NAME_BYTES or not plausible:
            raise ValueError
        return cursor

    def progress(self, items: Items) -> Progress:
        least = np.zeros((len(self.names) // NAME_BYTES, 8), np.uint8)
        least[:, -NAME_BYTES:] = np.frombuffer(self.names, np.uint8).reshape(-1, NAME_BYTES)
        ties = np.unique(least.view("<u8"))
        return Progress(items.with_ties(ties, ties + _NAME_STEP), self.listed, self.after)


def names_of(ties: Ties) -> bytes:
    """Their leading bytes. Numbers would not do, since each process numbers new items for itself."""
    return ties.view(np.uint8).reshape(-1, 8)[:, -NAME_BYTES:].tobytes()


def expired(reason: str) -> Expired:
    return Expired(f"The cursor has expired: {reason}. Start again from the first page.")
