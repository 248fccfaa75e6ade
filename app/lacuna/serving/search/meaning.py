"""Cosines to a query, estimated for every item from one bit of each dimension, and worked out for a few.

The share of signs in which two embeddings differ is about their angle over π (Charikar, 2002).
"""

from functools import cache

import numba
import numpy as np
from numpy.typing import NDArray

from lacuna.models.arrays import Floats, Numbers
from lacuna.models.kernels import read_only

DOUBT = 1.5  # standard deviations by which a cosine may pass its estimate
_BLOCK = 6  # words of signs. A loop of fixed length unrolls, and usual sizes are multiples of 384

Signs = NDArray[np.uint64]  # (dimensions / 64, items)


def sign_codes(embeddings: NDArray[np.floating]) -> Signs:
    bits = np.packbits(embeddings > 0, axis=1)
    padded = np.zeros((len(bits), bits.shape[1] + -bits.shape[1] % (8 * _BLOCK)), np.uint8)
    padded[:, : bits.shape[1]] = bits
    return np.ascontiguousarray(padded.view(np.uint64).T)


def ceilings(signs: Signs, vector: Floats) -> Floats:
    """For each item, what its cosine to `vector` seldom passes."""
    found: Floats = _look_up(signs, sign_codes(vector[None])[:, 0], _ceilings(len(vector)))
    return found


@cache
def _ceilings(dimensions: int) -> Floats:
    """By the count of differing signs, which is binomial."""
    share = np.arange(dimensions + 1) / dimensions - DOUBT * 0.5 / np.sqrt(dimensions)
    table: Floats = np.cos(np.pi * share.clip(0)).astype(np.float32)
    return table


@numba.extending.intrinsic
def _bit_count(_, word):  # type: ignore[no-untyped-def]
    return word(word), lambda context, builder, signature, arguments: builder.ctpop(arguments[0])


@numba.njit(read_only("u8²", "u8", "f4"), cache=True, nogil=True)
def _look_up(signs: Signs, own: NDArray[np.uint64], table: Floats) -> Floats:
    found = np.zeros(signs.shape[1], np.float32)  # distances, until the last block
    for first in range(0, len(own), _BLOCK):
        theirs, mine, last = signs[first:], own[first:].copy(), first + _BLOCK == len(own)
        for i in range(len(found)):
            distance = np.uint64(np.int32(found[i]))
            for word in range(_BLOCK):
                distance += _bit_count(theirs[word, i] ^ mine[word])  # type: ignore[call-arg]
            found[i] = table[distance] if last else np.float32(np.int32(distance))
    return found


@numba.njit(read_only("f4²", "i4", "f4"), cache=True, nogil=True, fastmath=True)
def cosines(rows: Floats, numbers: Numbers, vector: Floats) -> Floats:
    """A row's sum does not depend on which others are asked for, as it may in a matrix product."""
    found = np.empty(len(numbers), np.float32)
    for place, number in enumerate(numbers):
        total = np.float32(0)
        for k in range(len(vector)):
            total += rows[number, k] * vector[k]
        found[place] = total
    return found
