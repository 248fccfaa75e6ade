"""The trained decoder in NumPy, one word at a time, so that serving needs no torch."""

import math

from app.models.crae.word_vectors import unit_rows
from app.models.data import Floats


def code_length(size: int) -> float:
    """The length at which a vector of this size sits well inside tanh's range."""
    return 0.3 * math.sqrt(size)


def decoder_starts(factors: Floats) -> Floats:
    """v as the decoder takes it in place of tanh θ. Its length tells only how popular the item is."""
    return unit_rows(factors) * code_length(factors.shape[-1])
