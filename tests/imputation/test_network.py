"""Ae²I's activations and losses, and its two training steps against each other."""

import math
from contextlib import nullcontext
from copy import deepcopy

import numpy as np
import pytest
import torch

from lacuna_workers.training.device import using
from lacuna_workers.training.imputer.ae2i import losses
from lacuna_workers.training.imputer.ae2i.activations import ACTIVATIONS, Logarithmic
from lacuna_workers.training.imputer.ae2i.network import Branch
from lacuna_workers.training.imputer.autoencoders import DoubleAutoencoder, _generator
from lacuna_workers.training.imputer.fused import FusedStep
from lacuna_workers.training.imputer.presets import NetworkConfig, Stage
from lacuna_workers.training.imputer.splits import select
from lacuna_workers.training.imputer.steps import DenseStep
from tests.imputation import tastes
from tests.training.simulated import SIMULATED, SimulatedDevice

STARS = tastes.stars(30, 20) - 3
VALUES = tastes.ratings(STARS, tastes.sample(STARS)).values
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("seagull", [math.log(10), 0, math.log(5)]),
        ("llu", [-math.log(4), 0, math.log(3)]),
        ("rectified_llu", [0, 0, math.log(3)]),
    ],
)
def test_the_logarithmic_family_follows_its_formulas(name, expected):
    assert ACTIVATIONS[name]()(torch.tensor([-3.0, 0, 2])).tolist() == pytest.approx(expected)


@pytest.mark.parametrize("form", ["even", "odd", "positive"])
@pytest.mark.parametrize("power", [0.5, 1, 2, 3])
def test_a_logarithmic_unit_grows_like_power_times_log_and_has_finite_slopes(power, form):
    x = torch.tensor([-1.0, 0, 1e8], requires_grad=True)
    y = Logarithmic(power, form)(x)
    y.sum().backward()
    assert y[-1].item() == pytest.approx(power * math.log(1e8), rel=1e-4)
    assert x.grad.isfinite().all()


def test_the_cross_loss_compares_each_cell_with_its_transposed_twin():
    by_row = torch.arange(6.0).reshape(2, 3)
    assert losses.cross(by_row, by_row.T) == 0
    assert losses.cross(by_row, by_row.T + torch.tensor([3.0, 1])) == (9 + 1) / 2
    assert losses.cross(torch.empty(0, 3), torch.empty(3, 0)) == 0


def test_the_reconstruction_loss_ignores_missing_cells():
    output, target = torch.tensor([1.0, 99, 4]), torch.tensor([2.0, 0, 1])
    assert losses.reconstruction(output, target, torch.tensor([0.5, 0, 0.5])) == (1 + 9) / 2


def test_unlike_l2_the_consecutive_regulariser_ignores_a_rescaling_that_changes_no_output():
    branch = Branch(7, [5, 3, 5], "relu", torch.Generator().manual_seed(0))
    rescaled = deepcopy(branch)
    rescaled.encoder.data[:, 0] *= 10
    rescaled.middle[0].data[0] /= 10
    vectors = torch.linspace(-1, 1, 14).reshape(2, 7)
    torch.testing.assert_close(rescaled(vectors), branch(vectors))

    def first_layer(regulariser, one):
        into, out_of = one.unit_squares(one.encoder.square().sum(0), one.decoder.square().sum(0))
        return regulariser(into[:5], out_of[:5]).item()

    by_hand = (branch.encoder.norm(dim=0) * branch.middle[0].norm(dim=1)).sum().item()
    assert [first_layer(losses.consecutive, one) for one in (branch, rescaled)] == pytest.approx(
        [by_hand] * 2
    )
    assert by_hand < first_layer(losses.l2, branch) < first_layer(losses.l2, rescaled)


def double_autoencoder(regulariser="consecutive", **settings):
    held = np.arange(VALUES.nnz) % 5 == 0
    stage = Stage(rate=3e-3, cross=0.5, decay=0.01, regulariser=regulariser)
    settings = {"hidden": [9, 4, 9], "activation": "seagull", "stages": [stage], "batches": 3} | settings
    return DoubleAutoencoder(select(VALUES, ~held), select(VALUES, held), NetworkConfig(**settings), [0])


@pytest.mark.parametrize(
    "settings",
    [{"activation": name} for name in ACTIVATIONS]
    + [{"regulariser": "l2"}, {"hidden": [37]}, {"masking": 0}, {"width": 12}],
    ids=str,
)
def test_the_fused_step_equals_the_plain_one(settings):
    with using("cpu"):
        model, rng = double_autoencoder(**settings), np.random.default_rng(0)
        epochs = [*model.batches(rng), *model.batches(rng)]
    dense, fused = deepcopy(model.branches), deepcopy(model.branches)
    steps = DenseStep(list(dense), model.config.stages[0]), FusedStep(list(fused), model.config.stages[0])
    for batches in epochs:
        assert steps[1](batches) == pytest.approx(steps[0](batches).item(), rel=1e-4)
    torch.testing.assert_close(fused.state_dict(), dense.state_dict(), rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("device", [SIMULATED, pytest.param("cuda", marks=needs_gpu)], ids=str)
def test_on_another_device_a_stage_keeps_its_tensors_there_and_ends_as_on_the_cpu(device, monkeypatch):
    def filled():
        model = double_autoencoder(epochs=2, masking=0, width=25)  # each device would draw its own masks
        model.load(model.run_stage(0, None, lambda *_: None))
        products = [model.fill(side, VALUES, 8) for side in (0, 1)]
        return np.stack([left @ right.T for left, right in products])

    with using("cpu"):
        expected = filled()
    if device == SIMULATED:
        monkeypatch.setattr("lacuna_workers.training.imputer.autoencoders._generator", seeded_on_the_cpu)
    with SimulatedDevice() if device == SIMULATED else nullcontext(), using(device):
        np.testing.assert_allclose(filled(), expected, atol=1e-3)


def seeded_on_the_cpu(rng, device):
    return _generator(rng, torch.device("cpu"))


def test_only_on_cuda_are_batches_cut_to_fit_its_memory(monkeypatch):
    monkeypatch.setattr("lacuna_workers.training.imputer.autoencoders.DENSE_CELLS", 60)
    model, largest = double_autoencoder(), {}
    for device in ("cpu", "cuda"):
        model.device = torch.device(device)
        largest[device] = max(math.ceil(x.count / model.steps) * x.width for x in model.vectors)
    assert largest == {"cpu": 7 * 30, "cuda": 60}


def test_a_stage_stops_when_the_error_stalls_and_a_restart_keeps_the_best_weights():
    stages = [Stage(rate=0.02, cross=0, decay=0), Stage(rate=30, cross=0, decay=0)]
    model, errors = double_autoencoder(stages=stages, epochs=500, patience=4), []
    best = model.run_stage(0, None, lambda epoch, loss, error: errors.append(error))
    assert best.manifest["error"] == min(errors) == errors[-5]
    assert model.run_stage(1, best, lambda *_: None) is best
