import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from lacuna.models.artifact import Artifact
from lacuna.models.text.words import END, WILDCARD
from lacuna.models.titles.config import NetworkConfig
from lacuna.models.titles.decoder import Decoder, decoder_starts
from lacuna_workers.training.crae.losses import sampled_word_loss, word_loss
from lacuna_workers.training.crae.network import Autoencoder, with_wildcards
from lacuna_workers.training.crae.pooling import BetaPooling, beta_weights

WORDS = 30
ROBUST = [{"noise_precision": 2}, {"noise_precision": 2, "candidate": "sigmoid"}]


def seeded(seed=0):
    return torch.Generator().manual_seed(seed)


def network(**settings):
    return Autoencoder(NetworkConfig(code_size=5, state_size=8, **settings), WORDS, seeded())


def texts(steps=7, batch=3):
    words = torch.randint(2, WORDS, (steps, batch), generator=seeded(1))
    words[-1] = END
    return words


def test_the_fused_cell_is_the_plain_one_in_values_and_gradients():
    cell = network().encoder
    words, start = torch.randn(9, 4, 8, generator=seeded()), torch.randn(4, 16, generator=seeded(1))
    states = cell.states(words, start)
    results = []
    for outputs, last in (cell(words, start), (states[..., :8], states[-1])):
        gradients = torch.autograd.grad(outputs.square().sum() + last.sin().sum(), list(cell.parameters()))
        results.append([outputs, last, *gradients])
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("settings", ROBUST)
def test_a_robust_step_is_the_mean_of_the_noisy_one(settings):
    """Eq. 1–3 by sampling, against Eq. 8."""
    cell = network(**settings).decoder
    rng = seeded()
    word, start = 4 * torch.randn(1, 1, 8, generator=rng), torch.randn(1, 16, generator=rng)
    lstm = cell.lstm

    def noisy(mean):
        return mean + torch.randn(200_000, mean.shape[-1], generator=rng) / settings["noise_precision"] ** 0.5

    means = (
        word[0] @ lstm.weight_ih_l0.T + start[:, :8] @ lstm.weight_hh_l0.T + lstm.bias_ih_l0 + lstm.bias_hh_l0
    )
    admit, forget, candidate, release = noisy(means).chunk(4, dim=1)
    squash = torch.sigmoid if "candidate" in settings else torch.tanh
    s = (forget.sigmoid() * start[:, 8:] + admit.sigmoid() * squash(candidate)).mean(dim=0)
    h = (noisy(s).tanh() * release.sigmoid()).mean(dim=0)

    sampled = torch.cat([h, s])
    noiseless = network(**settings | {"noise_precision": None}).decoder
    assert (cell(word, start)[1][0] - sampled).abs().max() < 0.02
    assert (noiseless(word, start)[1][0] - sampled).abs().max() > 0.05


@pytest.mark.parametrize("settings", [{}, *ROBUST])
def test_the_numpy_decoder_is_the_trained_one(settings):
    model, words = network(**settings), texts()
    factors = np.random.default_rng(0).standard_normal((3, 5), np.float32)
    outputs, _ = model(words, torch.from_numpy(decoder_starts(factors)))
    expected = (outputs @ model.embedding.weight.T + model.word_bias).log_softmax(dim=-1).detach()

    arrays = {name: value.numpy() for name, value in model.state_dict().items()}
    decoder = Decoder(Artifact({"network": model.config.model_dump()}, arrays), WORDS)
    state = decoder.start(factors)
    for previous, logs in zip(words.roll(1, dims=0).numpy(), expected, strict=True):
        state = decoder.step(state, previous)
        np.testing.assert_allclose(decoder.log_probabilities(state[0]), logs, atol=1e-5)


@given(st.integers(1, 200), st.floats(0.05, 1e8), st.floats(0.05, 1e8))
def test_beta_weights_are_a_distribution(steps, a, b):
    weights = beta_weights(steps, a, b)
    assert weights.min() > -1e-12
    assert weights.sum() == pytest.approx(1)


def test_pooling_with_a_and_b_of_one_is_the_mean():
    states = torch.randn(12, 3, 4, generator=seeded())
    torch.testing.assert_close(BetaPooling(1, 1)(states), states.mean(dim=0))


@pytest.mark.parametrize("steps", [1, 7, 90])
def test_a_peak_just_left_of_a_half_is_the_last_encoder_state(steps):
    pooled, indexed = network(pooling=(9.8e7, 1e8)), network()
    torch.testing.assert_close(pooled.gamma(texts(steps)), indexed.gamma(texts(steps)), atol=1e-5, rtol=0)


def test_learned_pooling_moves_to_where_the_signal_is():
    states = torch.randn(10, 200, 1, generator=seeded())
    pool = BetaPooling(1, 1, learn=True)
    optimiser = torch.optim.Adam(pool.parameters(), 0.2)
    for _ in range(100):
        optimiser.zero_grad()
        (pool(states) - states[7]).square().mean().backward()
        optimiser.step()
    assert beta_weights(10, *pool.log_shape.exp().tolist())[7] > 0.8


def test_wildcards_replace_words_in_place_and_spare_the_end():
    words = texts(20, 500)
    noisy = with_wildcards(words, 0.4, seeded())
    assert (noisy[-1] == END).all()
    assert (noisy[noisy != words] == WILDCARD).all()
    assert (noisy[:-1] == WILDCARD).float().mean().item() == pytest.approx(0.4, abs=0.02)


def test_the_sampled_softmax_estimates_the_full_one():
    rng = seeded()
    outputs, weights = torch.randn(50, 8, generator=rng), 0.3 * torch.randn(3000, 8, generator=rng)
    arguments = outputs, torch.randint(3000, (50,), generator=rng), weights, torch.randn(3000, generator=rng)
    exact = word_loss(*arguments).item()
    estimates = torch.stack([sampled_word_loss(*arguments, 256, rng) for _ in range(50)])
    assert estimates.mean().item() == pytest.approx(exact, rel=0.005)
    assert sampled_word_loss(*arguments, 3000, rng).item() == pytest.approx(exact, rel=1e-5)


def test_with_every_word_sampled_the_gradients_are_the_full_softmaxs():
    rng = seeded()
    outputs, weights, bias = (
        torch.randn(s, generator=rng, requires_grad=True) for s in [(9, 4), (40, 4), (40,)]
    )
    arguments = outputs, torch.randint(40, (9,), generator=rng), weights, bias
    losses = word_loss(*arguments), sampled_word_loss(*arguments, 40, rng)
    torch.testing.assert_close(*(torch.autograd.grad(loss / 3, [outputs, weights, bias]) for loss in losses))
