"""Sinusoidal and rotary encodings, against their formulas in complex numbers."""

import numpy as np
import pytest

import brazier as bz
from brazier import nn
from tests.nn.twins import assert_close, normal

X = normal(2, 3, 5, 8)

pytestmark = pytest.mark.usefixtures("on_numpy")


def phases(start, base=10_000.0, stretch=1.0):
    return np.exp(1j * np.outer(start + np.arange(5), base ** (-np.arange(4) / 4) / stretch))


def rotated(x, turns):
    """Each two neighbours are one complex number."""
    return (x.astype(np.float64).view(np.complex128) * turns).view(np.float64)


@pytest.mark.parametrize("start", [0, 7, 1_000_000])
def test_sinusoids_are_added(use_device, device, start):
    use_device(device)
    waves = np.stack([phases(start).imag, phases(start).real], -1).reshape(5, 8)
    np.testing.assert_allclose(nn.PositionalEncoding(8)(bz.tensor(X), start).numpy(), X + waves, atol=2e-6)


@pytest.mark.parametrize("start", [0, 7, 1_000_000])
def test_neighbours_are_rotated(use_device, device, start):
    use_device(device)
    found = nn.RotaryEncoding(8, base=100.0)(bz.tensor(X), start)
    np.testing.assert_allclose(found.numpy(), rotated(X, phases(start, 100.0)), atol=2e-6)


def test_halves_can_be_paired_instead():
    order = [0, 4, 1, 5, 2, 6, 3, 7]
    found = nn.RotaryEncoding(8, interleaved=False)(bz.tensor(X))
    np.testing.assert_allclose(found.numpy()[..., order], rotated(X[..., order].copy(), phases(0)), atol=2e-6)


@pytest.mark.parametrize("scaling", [4.0, lambda frequencies: frequencies / 4], ids=["number", "function"])
def test_scaling_stretches_the_positions(scaling):
    found = nn.RotaryEncoding(8, scaling=scaling)(bz.tensor(X), 3)
    np.testing.assert_allclose(found.numpy(), rotated(X, phases(3, stretch=4)), atol=2e-6)


def test_each_sample_can_have_its_own_start():
    layer, x = nn.RotaryEncoding(8), bz.tensor(X)
    assert_close(layer(x, bz.tensor([4, 9])), bz.stack([layer(x[0], 4), layer(x[1], bz.tensor(9))]))


def test_the_gradient_is_rotated_back():
    x = bz.tensor(X, requires_grad=True)
    nn.RotaryEncoding(8)(x).backward(bz.tensor(X))
    np.testing.assert_allclose(x.grad.numpy(), rotated(X, phases(0).conj()), atol=2e-6)


@pytest.mark.parametrize("kind", [nn.PositionalEncoding, nn.RotaryEncoding])
def test_encodings_keep_the_dtype_and_check_the_width(kind):
    assert kind(8)(bz.tensor(X, dtype=bz.bfloat16)).dtype is bz.bfloat16
    with pytest.raises(bz.ShapeError, match=r"\(2, 3, 5, 8\).*length, 6"):
        kind(6)(bz.tensor(X))
    with pytest.raises(ValueError, match="even"):
        kind(7)
