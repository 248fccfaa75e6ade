"""What to train: the two presets, sized to the data."""

import math
from typing import Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field
from scipy.sparse import csr_array

from lacuna.models.imputer.data import Ratings
from lacuna_client.errors import Invalid
from lacuna_workers.training.imputer.splits import select

SMALL = 100_000  # ratings: the paper's ML-100K settings up to here, its ML-1M settings above
BUDGET = 3_000_000  # ratings × parts. With more ratings than this, the default's one part makes fewer passes.
LEAST_EFFORT = 0.2  # the share of those passes that it always makes
MANY = 100_000  # users and items. More than this keep fewer factors.


class Config(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Stage(Config):
    """What Ae²I changes at each restart."""

    rate: float = Field(description="Adam's learning rate")
    cross: float = Field(description="λ, the weight of the cross loss")
    decay: float = Field(description="μ, the weight of the regulariser")
    regulariser: Literal["consecutive", "l2"] = "consecutive"

    def restarts(self, times: int, *, rate: float, decay: float, cross: float) -> list["Stage"]:
        """This stage, and `times` more that each multiply its settings by the given factors."""
        factors = {"rate": rate, "decay": decay, "cross": cross}
        return [
            self.model_copy(update={name: getattr(self, name) * by**n for name, by in factors.items()})
            for n in range(times + 1)
        ]


class NetworkConfig(Config):
    hidden: list[int] = Field(description="Sizes of each branch's hidden layers")
    activation: str
    stages: list[Stage] = Field(description="Each starts from the best weights so far")
    batches: int = Field(description="Steps per epoch")
    epochs: int = Field(50, description="The most epochs in a stage")
    patience: int = Field(5, description="A stage ends after this many epochs without a gain")
    shift: float = Field(2, description="Added to an input, to tell an average rating from a missing one")
    gain: float = Field(14, description="An input is multiplied by this over the root of its vector's size")
    masking: float = Field(0.3, description="Share of a batch's ratings left out of the input")
    averaging: float = Field(0.8, description="Per-epoch decay of the weight average that is validated")
    width: int = Field(16_384, description="A branch reads and writes only this many most active cells")


class FactorConfig(Config):
    rank: int = Field(description="Factors per user and item, the bias included")
    burn_in: int = Field(description="Gibbs sweeps before any is kept")
    validation_sweeps: int = Field(description="Sweeps kept without the fold, to predict it")
    sweeps: int = Field(description="Sweeps kept with all ratings")


class Plan(Config):
    preset: str
    seed: int
    mean: float
    deviation: float = Field(description="All members learn (rating - mean) / deviation")
    folds: int = Field(description="The ratings are cut into this many folds")
    parts: int = Field(description="The first so many folds are each held out by one part")
    rank: int = Field(description="Factors kept of each member, and of their blend")
    checkpoints: bool = Field(description="Whether a part is long enough to be worth resuming")
    members: list[Literal["row", "column", "factors", "baseline"]] = Field(description="What is blended")
    network: NetworkConfig
    factors: FactorConfig | None = None
    evidence: bool = Field(False, description="Whether to learn from times, texts and unrated events too")

    def standardised(self, ratings: Ratings) -> csr_array:
        values = select(ratings.values, np.ones(ratings.values.nnz, bool))
        values.data[:] = (np.clip(values.data, *ratings.scale) - self.mean) / self.deviation
        return values


def plan(ratings: Ratings, preset: str, seed: int) -> Plan:
    values = ratings.values.data
    count = len(values)
    if preset not in ("default", "paper"):
        raise Invalid(f"There is no preset {preset!r}: choose default or paper.")
    if not count:
        raise Invalid("There are no ratings to train on. Import feedback that has a rating column.")
    if preset == "paper":
        folds = 30 if count <= SMALL else 10
        parts, network, factors = min(folds, 1 + count // 2_500), _paper_network(count), None
    else:
        folds, parts = 10, min(1 + count // 20_000, math.ceil(BUDGET / count), 4)
        effort = min(max(BUDGET / count, LEAST_EFFORT), 1)
        network, factors = _default_network(count, effort), _default_factors(count, effort)
    # A few hundred ratings fill neither many batches nor many folds.
    batches = max(1, min(network.batches, count // 500, *ratings.values.shape))
    values = np.clip(values, *ratings.scale)
    return Plan(
        preset=preset,
        seed=seed,
        mean=values.mean(dtype=np.float64),
        deviation=max(values.std(dtype=np.float64), 1e-6 * (ratings.scale.high - ratings.scale.low)) or 1,
        folds=folds if count >= 10_000 else 5,
        parts=parts,
        rank=128 if sum(ratings.values.shape) <= MANY else 64,
        checkpoints=count > 500_000,
        members=["row", "column", "factors", "baseline"] if factors else ["row", "column"],
        network=network.model_copy(update={"batches": batches}),
        factors=factors,
        evidence=preset == "default",
    )


def _paper_network(count: int) -> NetworkConfig:
    """μ's unit was lost with the regulariser's formula. Like any prior's, ours shrinks as 1 / count."""
    if count <= SMALL:
        first = Stage(rate=1e-3, cross=1e-3, decay=1e-3 * 24_000 / max(count, 10_000))
        stages = first.restarts(2, rate=1 / 6, decay=1 / 3, cross=2)
        return NetworkConfig(hidden=[700, 70, 700], activation="softplus", stages=stages, batches=60)
    first = Stage(rate=1e-3, cross=4e-3, decay=2e-3 * 40_000 / count)
    stages = first.restarts(3, rate=1 / 2, decay=1 / 3, cross=1 / 2)
    return NetworkConfig(
        hidden=[500, 250, 500], activation="seagull", stages=stages, batches=50, shift=0.5, gain=10
    )


def _default_network(count: int, effort: float) -> NetworkConfig:
    stage = Stage(rate=2e-3, cross=0.1, decay=min(45 / count, 5e-3))
    return NetworkConfig(
        hidden=[304],
        activation="sigmoid",
        stages=[stage],
        batches=max(5, min(count // 2_000, 20), count // 100_000),
        epochs=round(50 * effort),
    )


def _default_factors(count: int, effort: float) -> FactorConfig:
    if count < 10_000:
        return FactorConfig(rank=8, burn_in=20, validation_sweeps=40, sweeps=60)
    return FactorConfig(
        rank=16 if count <= 300_000 else 32,
        burn_in=max(round(30 * effort), 10),
        validation_sweeps=round(60 * effort),
        sweeps=round(120 * effort),
    )
