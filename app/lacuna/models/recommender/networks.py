"""The ranker's small networks, as they are served."""

from math import log
from typing import NamedTuple

import numpy as np

from lacuna.models.arrays import Floats
from lacuna.models.artifact import Artifact
from lacuna.models.kernels import kernel
from lacuna.models.recommender.eras import LAPSE_DAYS
from lacuna.models.recommender.features import CONTEXT
from lacuna.models.recommender.signals import Task

SEQUEL_DAYS = 45  # the absence at which the sequel network has half of its weight

_IDLE = CONTEXT.index("user.idle")


class Network(NamedTuple):
    """Two hidden layers, and a linear path beside them, which is the first layer's last column."""

    first: Floats  # (NAMES, H + 1)
    context: Floats  # (CONTEXT, H + 1)
    first_bias: Floats  # (H + 1,)
    second: Floats  # (G, H + 1), whose last column is zero
    second_bias: Floats  # (G,)
    last: Floats  # (G,)

    def __call__(self, features: Floats, context: Floats) -> Floats:
        """Log-odds (n,), from squashed features (n, NAMES) and context (CONTEXT,)."""
        return _finish(self.first.T.dot(features.T), context, *self[1:])


class Networks:
    """A trained ranker's networks, by what each has learned to foresee.

    "event" is the next event of a visit under way, or any further like where data is undated. "visit" is an
    absent user's next visit and the weeks from it. "sequel" is the like that would have followed a lapsed
    user's history: it knows nothing of the present, and joins "visit" as an absence grows. "basket" is
    the rest of a basket.
    """

    def __init__(self, packed: Artifact) -> None:
        self.by_name = {name: Network(**packed.part(name).arrays) for name in packed.manifest["networks"]}
        self._scales = packed.arrays
        self._sequel_weight: float = packed.manifest.get("sequel_weight", 0)

    def score(self, task: Task, features: Floats, context: Floats) -> Floats:
        idle, networks = float(context[_IDLE]), self.by_name
        inputs = (
            squash(features, self._scales["scales"]),
            squash(context[None], self._scales["context_scales"])[0],
        )
        if task == "basket":
            return networks["basket"](*inputs)
        if "visit" not in networks or (task == "next" and not idle and "event" in networks):
            return networks["event"](*inputs)
        scores = networks["visit"](*inputs)
        if task == "next" and idle > LAPSE_DAYS and self._sequel_weight:
            share = self._sequel_weight * idle**2 / (idle**2 + SEQUEL_DAYS**2)
            scores = np.logaddexp(scores, networks["sequel"](*inputs) + np.float32(log(share)))
        return scores


@kernel("f4² f4")
def squash(features: Floats, scales: Floats) -> Floats:
    """sign(x) log₂(1 + |x| scale), with the logarithm linear between powers of two: a float's own bits."""
    squashed = np.empty(features.shape, np.float32)
    for at in range(len(features)):
        for k in range(features.shape[1]):
            squashed[at, k] = np.float32(1) + abs(features[at, k]) * scales[k]
    signs, flat = features.reshape(-1), squashed.reshape(-1)
    for k in range(len(flat)):
        size = np.float32(np.float32(flat[k]).view(np.int32)) * np.float32(2.0**-23) - np.float32(127)
        flat[k] = np.copysign(size, signs[k])
    return squashed


@kernel("&f4² f4 f4² f4 f4² f4 f4")
def _finish(
    units: Floats,
    context: Floats,
    context_weights: Floats,
    first_bias: Floats,
    second: Floats,
    second_bias: Floats,
    last: Floats,
) -> Floats:
    """All that follows the first layer's product, which is (H + 1, n) so that the loops run along items."""
    (width, count), shared, zero = units.shape, first_bias.copy(), np.float32(0)
    for j in range(len(context)):
        for k in range(width):
            shared[k] += context[j] * context_weights[j, k]
    inner = np.empty(count, np.float32)
    scores: Floats = units[width - 1] + shared[width - 1]
    for k in range(width):
        for at in range(count):
            units[k, at] = max(units[k, at] + shared[k], zero)
    for j in range(len(last)):
        inner[:] = second_bias[j]
        for k in range(0, width, 4):
            a, b, c, d = second[j, k], second[j, k + 1], second[j, k + 2], second[j, k + 3]
            for at in range(count):
                inner[at] += (
                    a * units[k, at] + b * units[k + 1, at] + c * units[k + 2, at] + d * units[k + 3, at]
                )
        for at in range(count):
            scores[at] += last[j] * max(inner[at], zero)
    return scores
