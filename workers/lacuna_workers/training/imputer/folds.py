"""One part of the ensemble: every member trained without one fold, and asked to predict it."""

from collections.abc import Callable
from functools import partial

import numpy as np

from lacuna.models.artifact import Artifact
from lacuna.models.imputer.data import Ratings
from lacuna_workers.training.imputer.gibbs import Chain
from lacuna_workers.training.imputer.lowrank import LowRank, truncated_sum
from lacuna_workers.training.imputer.presets import FactorConfig, Plan
from lacuna_workers.training.imputer.scores import bias_baseline
from lacuna_workers.training.imputer.side import NO_EVIDENCE, Evidence
from lacuna_workers.training.imputer.splits import fold_numbers, select
from lacuna_workers.training.monitor import Monitor


def train_part(ratings: Ratings, plan: Plan, index: int, monitor: Monitor) -> Artifact:
    """Holds, for each member, its filled matrix given all ratings and its predictions of the fold."""
    fold = _Fold(ratings, plan, index, monitor)
    part = fold.resumable("ae2i", fold.autoencoders)
    if plan.factors:
        part.nest("factors", fold.factors(plan.factors))
    return part.nest("baseline", fold.member(bias_baseline(fold.training), bias_baseline(fold.whole)))


class _Fold:
    def __init__(self, ratings: Ratings, plan: Plan, index: int, monitor: Monitor) -> None:
        self.plan, self.index, self.monitor = plan, index, monitor
        self.whole = plan.standardised(ratings)
        self.dated = plan.evidence and ratings.timestamps is not None
        held = fold_numbers(self.whole.nnz, plan.folds, plan.seed) == index
        self.training, self.held = select(self.whole, ~held), select(self.whole, held)
        self.evidence = Evidence.of(ratings, self.training, ~held) if plan.evidence else NO_EVIDENCE
        self.cells = self.held.tocoo().coords
        self.network_share = 0.5 if plan.factors else 1.0  # of the progress bar

    def resumable(self, name: str, compute: Callable[[], Artifact]) -> Artifact:
        """What an earlier attempt left under this name, or else the result, kept for the next."""
        return self.monitor.once(f"{name}-{self.index}", compute) if self.plan.checkpoints else compute()

    def autoencoders(self) -> Artifact:
        # Planning, joining and filling tables do without torch, which takes seconds to import.
        from lacuna_workers.training.imputer.autoencoders import DoubleAutoencoder

        config = self.plan.network
        model = DoubleAutoencoder(
            self.training, self.held, config, [self.plan.seed, self.index], self.evidence
        )
        best = None
        for number in range(len(config.stages)):

            def report(epoch: int, loss: float, error: float, number: int = number) -> None:
                done = self.network_share * (number + epoch / config.epochs) / len(config.stages)
                self.monitor.report("Ae²I", done, loss=loss, validation_rmse=error * self.plan.deviation)

            best = self.resumable(f"stage-{number}", partial(model.run_stage, number, best, report))
        assert best is not None
        model.load(best)
        part = Artifact()
        for side, name in enumerate(("row", "column")):
            blind, informed = (model.fill(side, x, self.plan.rank) for x in (self.training, self.whole))
            part.nest(name, self.member(blind, informed))
        return part

    def factors(self, config: FactorConfig) -> Artifact:
        """One chain, which goes on with all the ratings once it has predicted the fold."""
        chain = Chain(
            self.training, config.rank, np.random.default_rng([self.plan.seed, self.index]), self.evidence
        )
        settling = config.burn_in // 3
        total = config.burn_in + config.validation_sweeps + settling + config.sweeps

        def sweep() -> LowRank:
            done = self.network_share + (1 - self.network_share) * chain.sweeps / total
            self.monitor.report("Bayesian factors", done)
            return chain.sweep()

        def average(skipped: int, kept: int) -> LowRank:
            for _ in range(skipped):
                sweep()
            return truncated_sum((sweep().times(1 / kept) for _ in range(kept)), self.plan.rank, self.whole)

        blind = average(config.burn_in, config.validation_sweeps)
        chain.observe(self.whole)
        return self.member(blind, average(settling, config.sweeps))

    def member(self, blind: LowRank, informed: LowRank) -> Artifact:
        member = informed.artifact()
        member.arrays["held_out"] = blind.at(*self.cells)
        return member.nest("blind", blind.artifact()) if self.dated else member  # sessions are fitted on it
