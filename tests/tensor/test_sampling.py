"""The distributions that are made from uniform and normal draws."""

import math

import numpy as np
import pytest

import brazier as bz

COUNT = 20_000
#: How to draw into zeros, and the mean and the variance.
DRAWS = {
    "exponential": (lambda x: x.exponential_(2), 0.5, 0.25),
    "cauchy": (lambda x: ((x.cauchy_(1, 2) - 1) / 2).atan(), 0, math.pi**2 / 12),
    "log_normal": (lambda x: x.log_normal_(1, 2).log(), 1, 4),
    "geometric": (lambda x: x.long().geometric_(0.25), 4, 12),
    "random": (lambda x: x.random_(2, 6), 3.5, 1.25),
    "random_to": (lambda x: x.random_(4), 1.5, 1.25),
    "random_bool": (lambda x: x.bool().random_(), 0.5, 0.25),
    "randint_like": (lambda x: bz.randint_like(x, 2, 6), 3.5, 1.25),
    "normal": (lambda x: bz.normal(x + 1, 2), 1, 4),
    "normal_of_size": (lambda x: bz.normal(1, 2, x.shape, device=x.device), 1, 4),
    "small_poisson": (lambda x: bz.poisson(x[:2000] + 0.5), 0.5, 0.5),
    "large_poisson": (lambda x: bz.poisson(x[:2000] + 5000), 5000, 5000),
    "multinomial": (lambda x: bz.multinomial(x.new_tensor([0, 1, 0, 3, 0]), COUNT, True), 2.5, 0.75),
}


@pytest.mark.parametrize("name", DRAWS)
def test_moments(name):
    draw, mean, variance = DRAWS[name]
    values = draw(bz.zeros(COUNT, device="numpy")).double().numpy()
    assert values.mean() == pytest.approx(mean, abs=4 * math.sqrt(variance / len(values)))
    assert values.var() == pytest.approx(variance, rel=12 / math.sqrt(len(values)))


@pytest.mark.thorough
@pytest.mark.parametrize("name", DRAWS)
def test_every_device_draws_the_same(name, jit_device):
    def drawn(device):
        bz.manual_seed(1)
        return DRAWS[name][0](bz.zeros(100, device=device)).numpy()

    np.testing.assert_allclose(drawn(jit_device), drawn("numpy"), rtol=1e-4, atol=1e-5)


def test_randperm(device):
    first, again = (
        bz.randperm(50, generator=bz.Generator().manual_seed(3), device=on).tolist() for on in (device, "numpy")
    )
    assert first == again != sorted(first) == list(range(50))
    assert bz.randperm(0, dtype=bz.int32, device=device).dtype is bz.int32


def test_seed_starts_a_new_stream():
    assert bz.seed() == bz.initial_seed() != 0


@pytest.mark.parametrize("seed", [bz.cuda.manual_seed, bz.cuda.manual_seed_all, bz.default_generator.manual_seed])
def test_every_way_to_seed_starts_the_one_stream(seed):
    expected = bz.rand(3, generator=bz.Generator().manual_seed(7), device="numpy")
    seed(7)
    assert bz.rand(3, device="numpy").equal(expected)


@pytest.mark.parametrize("draw", ["t.randn_like(z)", "t.rand_like(z)", "z.uniform_(1, 3)", "z.normal_(1, 2)"])
def test_complex_draws_have_pytorchs_moments(draw, torch):
    def moments(t, device):
        z = eval(draw, {"t": t, "z": t.zeros(COUNT, dtype=t.complex64, device=device)}).numpy()
        assert z.dtype == np.complex64
        return [z.real.mean(), z.imag.mean(), *np.cov(z.real, z.imag).ravel()]

    torch.manual_seed(0)
    assert moments(bz, "numpy") == pytest.approx(moments(torch, "cpu"), abs=0.1)
