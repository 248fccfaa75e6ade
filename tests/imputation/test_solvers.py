"""The compiled solvers against the textbook's dense formulas."""

import numpy as np
from scipy.stats import multivariate_normal

from lacuna_workers.training.imputer.gaussian import regress
from lacuna_workers.training.tables.mixture import Mixture
from tests.imputation import tastes


def test_each_rows_regression_has_the_posteriors_mean_and_covariance():
    rng, rank = np.random.default_rng(0), 3
    matrix = tastes.stars(6, 9)
    known = tastes.sample(matrix)
    known[2] = False
    values, weights = tastes.ratings(matrix, known).values, rng.random(matrix.shape, np.float32)
    fixed, shift = (rng.standard_normal((count, rank), np.float32) for count in (9, 6))
    prior = np.float32(np.eye(rank) + 0.5)
    cells = values.indptr, values.indices, values.data, weights[known]
    unit_noises = np.eye(rank, dtype=np.float32)[:, None].repeat(6, 1)
    means, offsets = np.stack([regress(cells, fixed, prior, shift, noise) for noise in unit_noises], 1)

    for row, own in enumerate(weights * known):
        covariance = np.linalg.inv(prior + fixed.T * own @ fixed)
        np.testing.assert_allclose(
            means[0, row], covariance @ (shift[row] + own * matrix[row] @ fixed), atol=1e-4
        )
        np.testing.assert_allclose(offsets[:, row].T @ offsets[:, row], covariance, atol=1e-4)


def test_a_mixture_fills_blanks_with_their_conditional_mean():
    rng = np.random.default_rng(0)
    roots = rng.standard_normal((3, 5, 9))
    mixture = Mixture(np.array([0.2, 0.5, 0.3]), rng.standard_normal((3, 5)), roots @ roots.mT)
    row = np.array([np.nan, 1.5, np.nan, -2, 0.3])
    known = ~np.isnan(row)

    odds, fills = [], []
    for weight, mean, covariance in zip(*mixture, strict=True):
        inner = covariance[known][:, known]
        odds.append(weight * multivariate_normal.pdf(row[known], mean[known], inner))
        fills.append(mean + covariance[:, known] @ np.linalg.solve(inner, (row - mean)[known]))
    np.testing.assert_allclose(mixture.fill(row[None])[0], np.average(fills, 0, odds))
