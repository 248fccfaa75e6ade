"""Comparing variants by their users' totals, in a way that stays valid however often one looks.

The test is the mixture sequential probability ratio test (Johari, Koomen, Pekelis and Walsh, 2017), and the
check of the split is Lindon and Malek's (2022).
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import combinations
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import brentq
from scipy.special import gammaln

Doubles = NDArray[np.float64]

ALPHA, POWER = 0.05, 0.8
CAP = 0.99  # no user counts for more than this quantile of the users who acted
SPLIT_ALPHA, SPLIT_PRIOR = 0.001, 100


class Sample(NamedTuple):
    users: int
    totals: Doubles  # of those users who acted; the rest have 0


class Ratio(NamedTuple):
    estimate: float
    low: float
    high: float


class Analysis(NamedTuple):
    ratios: list[Ratio | None]  # of each variant's mean to the first's
    winner: int | None
    users_needed: int | None
    split_mismatch: bool


class _Mean(NamedTuple):
    value: float
    variance: float  # of the mean

    @classmethod
    def of(cls, users: int, totals: Doubles) -> "_Mean":
        mean = totals.sum() / users
        return cls(mean, max(np.square(totals).sum() / users - mean**2, 0) / (users - 1))


def analyse(samples: Sequence[Sample], shares: Sequence[float], detect: float) -> Analysis:
    """`detect` is the lift that the test is tuned to find soonest."""
    users, split = np.array([sample.users for sample in samples]), np.divide(shares, sum(shares))
    mismatch, acted = _split_mismatch(users, split), np.concatenate([sample.totals for sample in samples])
    if not (users.all() and (acted > 0).any()):
        return Analysis([None] * len(samples), None, None, mismatch)

    cap = np.quantile(acted[acted > 0], CAP, method="higher")
    typical = acted[acted > 0].clip(max=cap).mean()
    # One imagined user who acted and one who did not, so that no small sample seems to have no variance.
    padded = [Sample(users + 2, np.append(totals.clip(0, cap), typical)) for users, totals in samples]
    means = [_Mean.of(*sample) for sample in padded]
    everyone = sum(sample.users for sample in padded)
    pooled = _Mean.of(everyone, np.concatenate([sample.totals for sample in padded]))
    spread = everyone * pooled.variance / pooled.value**2  # one user's squared coefficient of variation

    pairs = list(combinations(range(len(samples)), 2))
    alpha, tau = ALPHA / len(pairs), math.log1p(detect)
    ratios, wins = {}, np.zeros(len(samples), int)
    for a, b in pairs:
        z = _boundary(spread * (1 / padded[a].users + 1 / padded[b].users), tau, alpha)
        ratios[a, b] = ratio = _fieller(means[a], means[b], z)
        wins[a] += ratio.high < 1
        wins[b] += ratio.low > 1
    winner = int(wins.argmax()) if wins.max() == len(samples) - 1 and not mismatch else None

    needed = spread * (1 / np.sort(split)[:2]).sum() / _variance_that_finds(tau, alpha)
    more = max(math.ceil(needed) - int(users.sum()), 0) if winner is None else 0
    return Analysis([None, *(ratios[0, b] for b in range(1, len(samples)))], winner, more, mismatch)


def _boundary(variance: float, tau: float, alpha: float) -> float:
    """The z at which the likelihood ratio of a log-lift, mixed over N(0, τ²), reaches 1/α."""
    return math.sqrt((1 + variance / tau**2) * (math.log1p(tau**2 / variance) - 2 * math.log(alpha)))


def _fieller(a: _Mean, b: _Mean, z: float) -> Ratio:
    """Every r ≥ 0 for which b − r·a is within z standard errors of 0. It has no top while a might be 0."""
    square, half_linear = a.value**2 - z**2 * a.variance, a.value * b.value
    constant = b.value**2 - z**2 * b.variance
    far = half_linear + math.sqrt(max(half_linear**2 - square * constant, 0))
    return Ratio(b.value / a.value, max(constant / far, 0), far / square if square > 0 else math.inf)


@lru_cache(64)
def _variance_that_finds(tau: float, alpha: float) -> float:
    """That of the log-lift, at which one look finds a lift of e^τ with POWER. Earlier looks only help."""

    def margin(z: float) -> float:
        return z - _boundary((tau / z) ** 2, tau, alpha) - NormalDist().inv_cdf(POWER)

    return float(tau / brentq(margin, 1, 20)) ** 2


def _split_mismatch(users: NDArray[np.int64], split: Doubles) -> bool:
    """By the Bayes factor of any split, under a Dirichlet prior round the intended one, against that one."""

    def log_beta(counts: Doubles) -> float:
        return float(gammaln(counts).sum() - gammaln(counts.sum()))

    prior = SPLIT_PRIOR * split
    return bool(log_beta(prior + users) - log_beta(prior) - users @ np.log(split) > -math.log(SPLIT_ALPHA))
