"""From ratings to a served imputer."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array

from lacuna.models.artifact import Artifact
from lacuna.models.feedback import Scale
from lacuna.models.imputer.model import Imputer
from lacuna.models.vocabulary import Strings
from lacuna_client.errors import Invalid
from lacuna_workers.evaluation.ratings import evaluate_imputer
from lacuna_workers.training.imputer import plan, train_part
from lacuna_workers.training.imputer.gibbs import Chain
from lacuna_workers.training.imputer.lowrank import LowRank, truncated_sum
from lacuna_workers.training.imputer.scores import bias_baseline, coverage, rmse
from lacuna_workers.training.imputer.side import NO_EVIDENCE
from lacuna_workers.training.imputer.splits import fold_numbers
from lacuna_workers.training.monitor import Monitor
from tests.imputation import tastes

PRESETS = ["default", "paper"]
STARS = tastes.stars(140)
TRAINED, NEWCOMERS = STARS[:120], STARS[120:]
KNOWN = tastes.sample(TRAINED)
BLANKS = tuple(np.int32(np.nonzero(~KNOWN)))
DATA = tastes.ratings(TRAINED, KNOWN)
BIASES_RMSE = rmse(bias_baseline(DATA.values).at(*BLANKS), TRAINED[BLANKS])
SMALL_NETWORK = {"hidden": [32, 8, 32]}


@pytest.fixture(scope="module")
def artifact():
    return tastes.trained(DATA, plan(DATA, "default", seed=0))


@pytest.fixture(scope="module")
def imputer(artifact):
    return Imputer(artifact)


def predict_new(model, rated, ratings, asked):
    return model.estimates(model.new_user(model.any_user, rated, ratings, model.by_item.take(asked))[1])


def test_the_default_comes_close_to_the_noise_and_its_intervals_cover_four_fifths(imputer):
    rating, low, high = imputer.predict(*BLANKS)
    assert rmse(rating, TRAINED[BLANKS]) < 1.25 * tastes.NOISE < 0.7 * BIASES_RMSE
    assert 0.75 < coverage(low, high, TRAINED[BLANKS]) < 0.87


def test_ae2i_alone_beats_biases():
    model = Imputer(tastes.trained(DATA, tastes.brief(DATA, "paper", epochs=50, hidden=[64, 16, 64])))
    assert rmse(model.predict(*BLANKS).rating, TRAINED[BLANKS]) < 0.9 * BIASES_RMSE


@pytest.mark.parametrize("seed", range(2))
def test_on_few_noisy_ratings_the_default_does_not_lose_to_its_baseline(seed):
    rng = np.random.default_rng(seed)
    liking = rng.normal(0, 1, (200, 1)) + rng.normal(0, 0.4, 100) + rng.logistic(0, 0.7, (200, 100))
    matrix = 1 + np.searchsorted([-3, -2.4, -1.6, -0.7], liking)  # mostly fives
    known = tastes.sample(matrix, 0.06, seed)
    data, blanks = tastes.ratings(matrix, known), tuple(np.int32(np.nonzero(~known)))
    rating = Imputer(tastes.trained(data, plan(data, "default", seed))).predict(*blanks).rating
    assert rmse(rating, matrix[blanks]) < 1.001 * rmse(
        bias_baseline(data.values).at(*blanks).clip(1, 5), matrix[blanks]
    )


def test_a_saved_model_gives_the_same_estimates(artifact, imputer, tmp_path):
    artifact.save(tmp_path / "model")
    np.testing.assert_array_equal(
        Imputer(Artifact.load(tmp_path / "model")).predict(*BLANKS), imputer.predict(*BLANKS)
    )


def test_a_new_users_estimates_improve_and_narrow_with_each_batch_of_ratings(imputer):
    items, errors, widths = np.arange(60, dtype=np.int32), [], []
    for given_ratings in (0, 5, 30):
        answers = [
            predict_new(imputer, items[:given_ratings], row[:given_ratings], items[30:]) for row in NEWCOMERS
        ]
        rating, low, high = np.stack(answers, 1)
        errors.append(rmse(rating, NEWCOMERS[:, 30:]))
        widths.append(np.mean(high - low))
        assert 0.65 < coverage(low, high, NEWCOMERS[:, 30:]) < 0.92
    assert errors == sorted(errors, reverse=True) and errors[-1] < 1.25 * tastes.NOISE
    assert widths == sorted(widths, reverse=True)


@pytest.mark.parametrize("side", [0, 1], ids=["user", "item"])
def test_an_unknown_one_gets_the_other_sides_mean_and_a_wider_interval(imputer, side):
    pairs = list(BLANKS)
    pairs[side] = np.full_like(pairs[side], -1)
    known, unknown = imputer.predict(*BLANKS), imputer.predict(*pairs)
    assert np.corrcoef(unknown.rating, TRAINED.mean(side)[BLANKS[1 - side]])[0, 1] > 0.9
    assert np.mean(unknown.high - unknown.low) > 1.5 * np.mean(known.high - known.low)


@pytest.mark.parametrize("preset", PRESETS)
def test_validation_ratings_are_in_no_members_input_while_they_are_scored(preset):
    # One epoch of one stage, since early stopping is meant to look at them.
    planned = tastes.brief(DATA, preset, epochs=1, **SMALL_NETWORK)
    network = planned.network.model_copy(update={"stages": planned.network.stages[:1]})
    planned = planned.model_copy(update={"network": network})
    flipped = tastes.ratings(TRAINED, KNOWN)
    held = fold_numbers(DATA.values.nnz, planned.folds, planned.seed) == 0
    flipped.values.data[held] = 6 - flipped.values.data[held]
    times = 40.0 * (np.arange(DATA.values.nnz) // 3)
    parts = [
        train_part(replace(data, timestamps=times), planned, 0, Monitor()).arrays for data in (DATA, flipped)
    ]
    for member in planned.members:
        np.testing.assert_array_equal(*(part[f"{member}/held_out"] for part in parts))
        assert not np.array_equal(*(part[f"{member}/left"] for part in parts))


@pytest.mark.parametrize(("low", "high"), [(0, 1), (-10, 10), (0, 1e-6), (2e9, 7e11)])
def test_the_scale_of_the_ratings_changes_only_the_scale_of_the_answers(low, high):
    def answers(low, high):
        data = tastes.ratings(low + (TRAINED - 1) / 4 * (high - low), KNOWN, Scale(low, high))
        estimates = Imputer(tastes.trained(data, tastes.brief(data))).predict(*BLANKS)
        return (np.array(estimates) - low) / (high - low)

    np.testing.assert_allclose(answers(low, high), answers(1, 5), atol=0.01)


def test_a_zero_is_a_rating():
    likes = TRAINED > 3
    data = tastes.ratings(likes, KNOWN)
    rating = Imputer(tastes.trained(data, tastes.brief(data))).predict(*BLANKS).rating
    assert np.mean((rating > 0.5) == likes[BLANKS]) > 0.75


@pytest.mark.parametrize("preset", PRESETS)
@settings(max_examples=15)
@given(users=st.integers(1, 9), items=st.integers(1, 9), distinct=st.integers(1, 5), seed=st.integers(0, 99))
def test_any_handful_of_ratings_gives_ordered_estimates_within_the_scale(
    preset, users, items, distinct, seed
):
    matrix = np.random.default_rng(seed).integers(1, distinct + 1, (users, items))
    known = tastes.sample(matrix, seed=seed)
    known[0] = known[:, 0] = True
    data = tastes.ratings(matrix, known, Scale(1, 5))
    model = Imputer(tastes.trained(data, tastes.brief(data, preset, **SMALL_NETWORK)))
    pairs = np.indices((users + 1, items + 1), np.int32).reshape(2, -1) - 1
    for rating, low, high in (
        model.predict(*pairs),
        predict_new(model, np.int32([0]), np.float32(matrix[0, :1]), pairs[1]),
    ):
        assert (np.diff([np.ones_like(low), low, rating, high, np.full_like(low, 5)], axis=0) >= 0).all()
        assert distinct > 1 or (rating < 1.5).all()


def test_users_and_items_beyond_the_networks_width_are_folded_in():
    planned = tastes.brief(DATA, epochs=50, width=45).model_copy(update={"members": ["row", "column"]})
    rating = Imputer(tastes.trained(DATA, planned)).predict(*BLANKS).rating
    outside = np.isin(BLANKS[0], np.argsort(KNOWN.sum(1))[:60])
    assert rmse(rating[outside], TRAINED[BLANKS][outside]) < 0.9 * BIASES_RMSE


def test_an_interrupted_part_resumes_after_its_last_stage_with_the_same_result():
    class Interrupting(Monitor):
        def __init__(self):
            self.kept, self.epochs = {}, 0
            self.save, self.load = self.kept.__setitem__, self.kept.get

        def report(self, stage, fraction, **losses):
            self.epochs += 1
            if self.epochs == 3:
                raise InterruptedError

    planned = tastes.brief(DATA, "paper", **SMALL_NETWORK).model_copy(update={"checkpoints": True})
    monitor = Interrupting()
    with pytest.raises(InterruptedError):
        train_part(DATA, planned, 0, monitor)
    resumed = train_part(DATA, planned, 0, monitor)
    assert monitor.epochs == 1 + planned.network.epochs * len(planned.network.stages)
    np.testing.assert_equal(resumed.arrays, train_part(DATA, planned, 0, Monitor()).arrays)


def test_the_paper_preset_is_ae2i_alone_with_the_papers_sizes():
    small, large = (plan(tastes.ratings(tastes.stars(n, 400)), "paper", seed=0) for n in (250, 251))
    assert (small.parts, small.network.hidden, small.network.activation) == (30, [700, 70, 700], "softplus")
    assert (large.parts, large.network.hidden, large.network.activation) == (10, [500, 250, 500], "seagull")
    assert small.factors is large.factors is None


def test_past_its_budget_the_default_trains_fewer_parts_and_then_fewer_passes_down_to_a_floor(monkeypatch):
    data, work = tastes.ratings(tastes.stars(200, 400)), []
    for budget in (400_000, 160_000, 40_000, 8_000, 800):
        monkeypatch.setattr("lacuna_workers.training.imputer.presets.BUDGET", budget)
        planned = plan(data, "default", seed=0)
        work.append((planned.parts, planned.network.epochs, planned.factors.sweeps))
    assert work == [(4, 50, 120), (2, 50, 120), (1, 25, 60), (1, 10, 24), (1, 10, 24)]


def test_the_factor_model_finds_faint_tastes_within_its_shortest_burn_in():
    rng = np.random.default_rng(0)
    faint = rng.normal(0, 0.35, (1_000, 2)) @ rng.normal(0, 1, (2, 200))
    noisy = faint + rng.normal(0, 0.9, faint.shape)
    chain = Chain(tastes.ratings(noisy, tastes.sample(noisy, 0.25)).values, 8, rng, NO_EVIDENCE)
    left, right = [chain.sweep() for _ in range(10)][-1]
    assert np.corrcoef((left @ right.T).ravel(), faint.ravel())[0, 1] > 0.6


@pytest.mark.parametrize("kind", ["timestamps", "terms", "unrated"])
def test_ae2i_itself_learns_from_each_kind_of_evidence(kind):
    """Items are good or bad, and have too few ratings to show it. For unrated events, users are."""
    rng = np.random.default_rng(0)
    good = np.arange(600) % 2
    matrix = 2 + 2 * good + rng.normal(0, 0.3, (40, 600))
    known = tastes.sample(matrix, 0.03)
    if kind == "unrated":
        data = tastes.ratings(matrix.T, known.T)
        evidence = csr_array(np.float32(good[:, None] == np.arange(40) % 2))
    else:
        data = tastes.ratings(matrix, known)
        pages = 1e4 * good[data.values.indices]  # each user rates the good ones together
        evidence = pages if kind == "timestamps" else Strings.of(np.array(["#dull", "#fine"])[good].tolist())
    planned = tastes.brief(data, epochs=20, hidden=[32]).model_copy(update={"factors": None})
    stage = planned.network.stages[0].model_copy(update={"rate": 0.02})
    network = planned.network.model_copy(update={"stages": [stage], "batches": 3})
    planned = planned.model_copy(update={"network": network})
    truth = planned.standardised(data).data[fold_numbers(data.values.nnz, planned.folds, 0) == 0]
    branch = "row" if kind == "unrated" else "column"
    without, given = (
        rmse(train_part(one, planned, 0, Monitor()).arrays[f"{branch}/held_out"], truth)
        for one in (data, replace(data, **{kind: evidence}))
    )
    assert given < 0.8 * without


def test_no_ratings_or_an_unknown_preset_is_refused():
    with pytest.raises(Invalid, match="no ratings"):
        plan(tastes.ratings(TRAINED, np.zeros_like(KNOWN)), "default", seed=0)
    with pytest.raises(Invalid, match="default or paper"):
        plan(DATA, "best", seed=0)


def test_a_truncated_sum_of_low_rank_is_exact():
    rng = np.random.default_rng(0)
    left = rng.standard_normal((120, 4), np.float32)
    terms = [LowRank(left, rng.standard_normal((60, 4), np.float32)) for _ in range(9)]
    total = truncated_sum(terms, 4, DATA.values)
    assert total.left.shape == (120, 4)
    np.testing.assert_allclose(total.left @ total.right.T, sum(a @ b.T for a, b in terms), atol=1e-3)


def test_evaluation_scores_held_out_ratings_beside_biases():
    figures = evaluate_imputer(DATA, test_share=0.2, monitor=Monitor())
    assert 0.9 * tastes.NOISE < figures["lacuna"]["rmse"] < 0.7 * figures["biases"]["rmse"]
    assert figures["lacuna"]["mae"] < figures["biases"]["mae"]
    with pytest.raises(Invalid, match="nothing to test"):
        evaluate_imputer(tastes.ratings([[3, 4]]), monitor=Monitor())
