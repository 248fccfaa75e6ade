"""Samples made into the ranker's networks."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from lacuna.models.arrays import Floats
from lacuna.models.artifact import Artifact
from lacuna.models.recommender.features import CONTEXT, NAMES, is_timely
from lacuna.models.recommender.networks import Network, squash
from lacuna_workers.training.recommender.examples import Holdout
from lacuna_workers.training.recommender.scorer import Sample, fit_network

HOLDOUT_OF: dict[str, Holdout] = {"event": "event", "visit": "visit", "sequel": "parting", "basket": "basket"}
DROPOUTS = {"visit": 0.35}  # visits are few and much repeated, so their users would be learned by heart
LEAST_HITS = 200  # lists with a target among their candidates; fewer teach a network nothing that lasts
SHARPNESS = 4  # a feature's upper quartile, squashed, is log₂ of one more than this


class Trainer:
    """Samples, squashed once for every network that learns from them."""

    def __init__(self, samples: Mapping[Holdout, Sequence[Sample]], dated: bool, seed: int) -> None:
        self._dated, self._seed = dated, seed
        few = [sample for kind in samples.values() for sample in kind[:: 1 + len(kind) // 700]]
        self._scales = _scales([sample.features for sample in few], len(NAMES))
        self._context_scales = _scales([sample.context[None] for sample in few], len(CONTEXT))
        self._samples = {
            kind: list(map(self._squashed, own))
            for kind, own in samples.items()
            if sum(sample.gains.any() for sample in own) >= LEAST_HITS
        }

    def fit(self, names: Iterable[str], silenced: tuple[str, ...] = ()) -> dict[str, Network]:
        """Those networks that have enough to learn from. None reads a feature that begins as `silenced`."""

        def fit(name: str) -> Network:
            timeless = name == "sequel" or not self._dated
            features, context = (
                np.array([not (n.startswith(silenced) or (timeless and is_timely(n))) for n in inputs])
                for inputs in (NAMES, CONTEXT)
            )
            return fit_network(
                self._samples[HOLDOUT_OF[name]], (features, context), DROPOUTS.get(name, 0), self._seed
            )

        return {name: fit(name) for name in names if HOLDOUT_OF[name] in self._samples}

    def pack(self, networks: Mapping[str, Network], sequel_weight: float = 0) -> Artifact:
        manifest = {
            "features": NAMES + CONTEXT,
            "dated": self._dated,
            "networks": list(networks),
            "sequel_weight": sequel_weight,
        }
        packed = Artifact(manifest, {"scales": self._scales, "context_scales": self._context_scales})
        for name, network in networks.items():
            packed.nest(name, Artifact(arrays=network._asdict()))
        return packed

    def _squashed(self, sample: Sample) -> Sample:
        context = squash(sample.context[None], self._context_scales)[0]
        return sample._replace(features=squash(sample.features, self._scales), context=context)


def _scales(rows: list[Floats], width: int) -> Floats:
    sizes = [
        np.abs(column[column != 0]) for column in np.concatenate([np.zeros((0, width), np.float32), *rows]).T
    ]
    return np.array([SHARPNESS / max(np.quantile(s, 0.75), 1e-9) if len(s) else 0 for s in sizes], np.float32)
