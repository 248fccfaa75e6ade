"""The statistics of experiments, on simulated users."""

import numpy as np
import pytest

from benchmarks.experiments import SITES, finds_the_lift, looks, names_a_winner
from lacuna.measuring.sequential import Sample, analyse

HALVES = (0.5, 0.5)


def sample(users, acted, total=1.0):
    return Sample(users, np.full(acted, total))


def test_equal_variants_seldom_have_a_winner_however_often_one_looks():
    rng = np.random.default_rng(0)
    assert sum(names_a_winner(SITES["clicks"]._replace(arrivals=300), 25, rng) for _ in range(500)) <= 25


def test_a_true_lift_is_found_by_the_size_that_was_predicted():
    rng = np.random.default_rng(0)
    assert sum(finds_the_lift(SITES["clicks"], rng) for _ in range(60)) >= 48


def test_the_interval_holds_the_true_lift_at_every_look():
    rng, site = np.random.default_rng(0), SITES["clicks"]._replace(tail=4)
    runs = ([found.ratios[1] for _, found in looks(site, 0.3, 20, rng)] for _ in range(60))
    assert sum(all(ratio.low < 1.3 < ratio.high for ratio in run) for run in runs) >= 57


@pytest.mark.parametrize(
    ("samples", "winner"),
    [
        ([sample(200, 0), sample(200, 60)], 1),
        ([sample(200, 100), sample(200, 10)], 0),
        ([sample(3, 0), sample(3, 3)], None),
        ([sample(0, 0), sample(3, 3)], None),
        ([sample(500, 0), sample(500, 0)], None),
        ([sample(500, 0), sample(500, 9, total=-5)], None),
        ([sample(5_000, 500), Sample(5_000, np.append(np.ones(500), [1e6] * 5))], None),  # a few robots
        ([sample(900, 90), sample(900, 300), sample(900, 305)], None),  # two beat the control
        ([sample(900, 90), sample(900, 300), sample(900, 95)], 1),
    ],
)
def test_verdicts(samples, winner):
    assert analyse(samples, [1] * len(samples), 0.2).winner == winner


def test_a_split_that_is_off_its_shares_is_flagged_and_has_no_verdict():
    uneven = [sample(5_400, 500), sample(4_600, 900)]
    assert analyse(uneven, HALVES, 0.2)[1::2] == (None, True)
    assert analyse(uneven, (0.54, 0.46), 0.2)[1::2] == (1, False)
    assert not analyse([sample(5_100, 0), sample(4_900, 0)], HALVES, 0.2).split_mismatch
