"""Layers that draw numbers have the distributions that they promise."""

import pytest

import brazier as bz
from brazier import nn
from brazier.nn import functional as F
from tests.nn.twins import assert_close

pytestmark = pytest.mark.usefixtures("on_numpy")


@pytest.mark.parametrize(
    ("drop", "shape", "leading"),
    [
        (F.dropout1d, (20, 50, 3), 2),
        (F.dropout1d, (1000, 3), 1),
        (F.dropout2d, (20, 50, 2, 3), 2),
        (F.dropout3d, (20, 50, 2, 1, 3), 2),
        (F.dropout3d, (1000, 2, 1, 3), 1),
    ],
)
def test_whole_channels_are_dropped(drop, shape, leading):
    channels = drop(bz.ones(shape), 0.2).flatten(leading)
    assert bz.equal(channels.amin(-1), channels.amax(-1))
    assert channels.unique().tolist() == [0, 1.25]
    assert channels.mean().item() == pytest.approx(1, abs=0.06)


def test_dropout1d_refuses_images():
    with pytest.raises(bz.ShapeError, match=r"dropout1d: .*\(1, 2, 3, 4\)"):
        F.dropout1d(bz.ones(1, 2, 3, 4))


@pytest.mark.parametrize("drop", [F.alpha_dropout, F.feature_alpha_dropout])
def test_alpha_dropout_keeps_the_mean_and_the_variance(drop):
    x = bz.randn(100, 100, 2)
    y = drop(x, 0.3, training=True)
    assert (y.mean().item(), y.var().item()) == pytest.approx((0, 1), abs=0.04)
    is_dropped = y == y.flatten().mode().values
    assert is_dropped.float().mean().item() == pytest.approx(0.3, abs=0.02)
    assert bz.equal(*is_dropped.unbind(2)) == (drop is F.feature_alpha_dropout)


def test_gaussian_noise_is_added():
    y = nn.GaussianNoise(0.5)(bz.ones(10_000))
    assert (y.mean().item(), y.std().item()) == pytest.approx((1, 0.5), abs=0.02)


@pytest.mark.parametrize(
    "name", ["Dropout1d", "Dropout2d", "Dropout3d", "AlphaDropout", "FeatureAlphaDropout", "GaussianNoise"]
)
def test_only_training_draws(name):
    layer, x = getattr(nn, name)(0.5), bz.ones(4, 4, 2)
    assert not bz.equal(layer(x), x)
    assert layer.eval()(x) is x


def test_rrelu_draws_the_slopes_that_its_gradient_uses():
    x = bz.full((1000,), -1.0, requires_grad=True)
    y = nn.RReLU(0.2, 0.4)(x)
    y.sum().backward()
    assert_close(x.grad, -y)
    assert (x.grad.min().item(), x.grad.max().item()) == pytest.approx((0.2, 0.4), abs=0.005)


def test_gumbel_softmax_draws_from_the_softmax():
    chances = bz.tensor([0.1, 0.3, 0.6])
    logits = chances.log().requires_grad_()
    draws = F.gumbel_softmax(logits.expand(5000, 3), tau=0.5, hard=True)
    assert draws.unique().tolist() == [0, 1]
    assert draws.mean(0).tolist() == pytest.approx(chances.tolist(), abs=0.025)
    draws[:, 0].mean().backward()
    assert logits.grad.sign().tolist() == [1, -1, -1]
