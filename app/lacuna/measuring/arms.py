"""Which lists are counted together, and which of an experiment's variants a user gets."""

from bisect import bisect
from dataclasses import dataclass, field
from functools import cached_property
from hashlib import blake2b
from itertools import accumulate
from typing import Any

from lacuna.store.measuring import ARM_LENGTH
from lacuna_client.types.measuring import Run


@dataclass(frozen=True, eq=False)
class Arm:
    """A scenario, or one variant of it."""

    scenario: str | None
    experiment: str | None = None
    seed: int | None = None
    variant: str | None = None
    overrides: dict[str, Any] = field(default_factory=dict)  # of the scenario's options

    @cached_property
    def code(self) -> str:
        """The same in every process. It stands for the arm in a recommendation_id, and gives nothing away."""
        name = repr((self.scenario, self.seed, self.variant))
        return blake2b(name.encode(), digest_size=ARM_LENGTH // 2).hexdigest()


class Split:
    """A hash of the user and the run's seed decides, so one experiment says nothing of the next."""

    def __init__(self, name: str, run: Run) -> None:
        self.arms = [
            Arm(run.scenario, name, run.seed, key, {option: getattr(variant, option) for option in given})
            for key, variant in run.variants.items()
            for given in [variant.model_fields_set - {"share"}]
        ]
        *bounds, total = accumulate(variant.share for variant in run.variants.values())
        self._bounds = [int(2**64 * bound / total).to_bytes(8) for bound in bounds]
        self._seeded = blake2b(run.seed.to_bytes(8), digest_size=8)

    def arm(self, user_id: str) -> Arm:
        draw = self._seeded.copy()
        draw.update(user_id.encode())
        return self.arms[bisect(self._bounds, draw.digest())]
