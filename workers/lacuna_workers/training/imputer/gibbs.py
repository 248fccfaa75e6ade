"""A Bayesian factor model, by blocked Gibbs sampling. The default preset blends it with Ae²I.

    rating(u, i) ~ N(θu[0] + θi[0] + θu[1:]·θi[1:],  1 / (α τu τi))
    θu ~ N(Bᵀ fu + Σ Yi over the items that u has met / √(nu + 1),  Λ⁻¹),  and the same for items

So who rated, viewed or bought what shapes the prior: through a vector Yi per item, and through
features fu, which are the user's activity and place in the pattern's leading subspace. An item's
features include its text.
τu and τi let some users and items be noisier than others.
"""

import numpy as np
from numba import njit
from numpy.typing import NDArray
from scipy.linalg import solve_triangular
from scipy.sparse import csr_array, diags_array
from scipy.stats import wishart

from lacuna.models.arrays import Floats, Numbers
from lacuna_workers.training.imputer.gaussian import regress
from lacuna_workers.training.imputer.lowrank import LowRank, counts
from lacuna_workers.training.imputer.side import Evidence, met, places

PATTERN_RANK = 32
WISHART_SCALE = 2.0
STEADINESS = 5, 15  # τ ~ Gamma(s, s) for users, then items
MOST_PRECISION = 400.0  # keeps noise-free ratings within what float32 can factorise
START = 0.25  # θ's first scale. From much less, the prior holds every taste near 0 for dozens of sweeps.
RELAXATION = -0.7  # Adler's over-relaxation: each draw leans to the far side of its mean


class Chain:
    def __init__(self, values: csr_array, rank: int, rng: np.random.Generator, evidence: Evidence) -> None:
        self.rng, self.evidence = rng, evidence
        users, items = values.shape
        self.users = _Side(users, items, rank, STEADINESS[0], rng)
        self.items = _Side(items, users, rank, STEADINESS[1], rng)
        self.precision = 1.5  # α
        self.sweeps = 0
        self.observe(values)

    def observe(self, values: csr_array) -> None:
        """Go on from the present state, with these ratings."""
        self.cells = values.tocoo().coords
        by_user = met(values, self.evidence.unrated)
        by_item = by_user.T.tocsr()
        self.users.observe(values, by_user, by_item, None)
        self.items.observe(values.T.tocsr(), by_item, by_user, self.evidence.texts)

    def sweep(self) -> LowRank:
        """Draw every variable once. The result has the users' conditional means, which vary less."""
        self.items.draw(self.users, self.precision)
        user_means = self.users.draw(self.items, self.precision)
        squares = np.square(self.users.values.data - self._product(self.users.factors).at(*self.cells))
        errors = csr_array(
            (squares, self.users.values.indices, self.users.values.indptr), self.users.values.shape
        )
        self.users.draw_reliability(self.precision * (errors @ self.items.reliability))
        per_item = errors.T @ self.users.reliability
        self.items.draw_reliability(self.precision * per_item)
        precision = _draw_precision(self.rng, 1, len(squares), per_item @ self.items.reliability)
        self.precision = min(float(precision), MOST_PRECISION)
        self.sweeps += 1
        return self._product(user_means)

    def _product(self, users: Floats) -> LowRank:
        items = self.items.factors
        return LowRank(
            np.column_stack([users, np.ones_like(users[:, 0])]),
            np.column_stack([_regressors(items), items[:, 0]]),
        )


class _Side:
    """The users' variables, or the items'."""

    def __init__(
        self, size: int, others: int, rank: int, steadiness: float, rng: np.random.Generator
    ) -> None:
        self.rng, self.steadiness = rng, steadiness
        self.factors = START * self._normal(size, rank)  # θ
        self.reliability = np.ones(size, np.float32)  # τ
        self.implicit = np.zeros((others, rank), np.float32)  # Y, whose rows have precision ridge × Λ
        self.implicit_ridge = 3.0
        self.implicit_sums = np.zeros_like(self.factors)

    def observe(self, values: csr_array, met: csr_array, transposed: csr_array, texts: Floats | None) -> None:
        self.values, self.transposed = values, transposed
        self.counts = np.diff(values.indptr)
        self.scales = 1 / np.sqrt(np.diff(met.indptr) + 1, dtype=np.float32)
        pattern = diags_array(self.scales) @ met
        self.implicit_sums = pattern @ self.implicit
        self.features = _features(pattern, self.counts)
        if texts is not None:
            self.features = np.hstack([self.features, texts])
        self.gram = self.features.T.astype(np.float64) @ self.features
        self.ridges = np.ones(len(self.gram))  # each row of B has precision ridge × Λ
        explained = self.features.T @ (self.factors - self.implicit_sums)
        self.loadings = np.linalg.solve(self.gram + np.diag(self.ridges), explained).astype(np.float32)  # B

    def draw(self, other: "_Side", precision: float) -> Floats:
        """Draw the prior's parameters, then θ. Returns θ's conditional mean."""
        prior_mean, prior_precision = self._draw_prior()
        starts, columns = self.values.indptr, self.values.indices
        targets = self.values.data - other.factors[:, 0].copy().take(columns)
        weights = np.repeat(precision * self.reliability, self.counts) * other.reliability.take(columns)
        mean, offset = regress(
            (starts, columns, targets, weights),
            _regressors(other.factors),
            prior_precision,
            prior_mean @ prior_precision,
            self._normal(*self.factors.shape),
        )
        self.factors = mean + RELAXATION * (self.factors - mean) + (1 - RELAXATION**2) ** 0.5 * offset
        return mean

    def draw_reliability(self, squares: Floats) -> None:
        self.reliability = _draw_precision(self.rng, self.steadiness, self.counts, squares).astype(np.float32)

    def _draw_prior(self) -> tuple[Floats, Floats]:
        """Draw Λ, B, Y and their ridges. Returns every row's prior mean, and Λ."""
        rank = self.factors.shape[1]
        residuals = self.factors - self.implicit_sums - self.features @ self.loadings
        scatter = WISHART_SCALE * np.eye(rank) + residuals.T @ residuals
        scatter += self.loadings.T * self.ridges @ self.loadings
        scatter += self.implicit_ridge * self.implicit.T @ self.implicit
        freedom = rank + len(residuals) + len(self.loadings) + len(self.implicit)
        precision = wishart.rvs(freedom, np.linalg.inv(scatter), random_state=self.rng)
        colour = np.linalg.cholesky(np.linalg.inv(precision)).T.astype(np.float32)

        lower = np.linalg.cholesky(self.gram + np.diag(self.ridges))
        half = solve_triangular(lower, self.features.T @ (self.factors - self.implicit_sums), lower=True)
        self.loadings = solve_triangular(lower.T, half + self._normal(*half.shape) @ colour).astype(
            np.float32
        )
        self.ridges = _draw_precision(self.rng, 1, rank, (self.loadings @ precision * self.loadings).sum(1))

        explained = self.features @ self.loadings
        residuals = self.factors - explained - self.implicit_sums
        noise = self._normal(*self.implicit.shape) @ colour
        pattern = self.transposed.indptr, self.transposed.indices, self.scales
        _draw_implicit(pattern, residuals, self.implicit, np.float32(self.implicit_ridge), noise)
        self.implicit_sums = self.factors - explained - residuals
        squares = (self.implicit.T @ self.implicit * precision).sum()
        self.implicit_ridge = float(_draw_precision(self.rng, 1, self.implicit.size, squares))
        return self.factors - residuals, precision.astype(np.float32)

    def _normal(self, *shape: int) -> Floats:
        return self.rng.standard_normal(shape, np.float32)


def _regressors(factors: Floats) -> Floats:
    """What the other side's factors multiply: its bias meets a 1."""
    return np.column_stack([np.ones_like(factors[:, 0]), factors[:, 1:]])


def _draw_precision(
    rng: np.random.Generator, prior: float, count: int | NDArray[np.integer], squares: NDArray[np.floating]
) -> NDArray[np.float64]:
    """Under a Gamma(prior, prior), given `count` normal draws with this sum of squares."""
    return np.asarray(rng.gamma(prior + count / 2, 1 / (prior + squares / 2)))


def _features(pattern: csr_array, ratings: NDArray[np.integer]) -> Floats:
    """A constant, log activity and its square, and the place in the pattern's leading subspace."""
    activity = np.log1p(ratings)
    activity = (activity - activity.mean()) / (activity.std() + 1e-6)
    located = places(
        pattern @ diags_array((counts(pattern)[1] + 1).astype(np.float32) ** -0.25), PATTERN_RANK
    )
    return np.column_stack([np.full(len(ratings), 10), activity, activity**2 / 2, located]).astype(np.float32)


@njit(cache=True, fastmath=True, nogil=True, error_model="numpy")
def _draw_implicit(
    pattern: tuple[Numbers, Numbers, Floats],
    residuals: Floats,
    implicit: Floats,
    ridge: np.float32,
    noise: Floats,
) -> None:
    """Draw each row of Y in turn, keeping the residuals θ - prior mean up to date."""
    starts, raters, scales = pattern
    change = np.empty(implicit.shape[1], np.float32)
    for j in range(len(implicit)):
        change[:] = 0
        weight = ridge
        for rater in raters[starts[j] : starts[j + 1]]:
            scale, residual = scales[rater], residuals[rater]
            weight += scale * scale
            for k in range(len(change)):
                change[k] += scale * residual[k]
        for k in range(len(change)):
            change[k] = (change[k] - ridge * implicit[j, k]) / weight + noise[j, k] / np.sqrt(weight)
            implicit[j, k] += change[k]
        for rater in raters[starts[j] : starts[j + 1]]:
            scale, residual = scales[rater], residuals[rater]
            for k in range(len(change)):
                residual[k] -= scale * change[k]
