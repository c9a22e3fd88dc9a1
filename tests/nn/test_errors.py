"""A mistake with a layer or an optimizer raises at the call, and names it, the shapes and the fix."""

import numpy as np
import pytest

import brazier as bz
from brazier import nn
from brazier.nn import functional as F

pytestmark = pytest.mark.usefixtures("on_cpu")


@pytest.fixture
def on_cpu():
    before = bz.get_default_device()
    bz.set_default_device("cpu")
    yield
    bz.set_default_device(before)


def stray(*shape):
    return bz.ones(shape, device="numpy")


NAMES = {"bz": bz, "nn": nn, "F": F, "np": np, "x": bz.ones, "stray": stray, "attend": F.scaled_dot_product_attention}

MISTAKES = [
    ("nn.Linear(3, 4)(x(2, 5))", bz.ShapeError, "linear", "(2, 5)", "(4, 3)", "in_features 5"),
    ("nn.Linear(3, 4)(x(2, 3).long())", bz.DTypeError, "linear", "Convert input with `.to(brazier.float32)`"),
    ("nn.Linear(3, 4)(x(2, 3).double())", bz.DTypeError, "linear", "Convert input with `.to(brazier.float32)`"),
    ("nn.Linear(3, 4)(stray(2, 3))", bz.DeviceError, "linear", "(2, 3) on numpy and (4, 3) on cpu.", ".to("),
    ("nn.MSELoss(x(2), x(2))", TypeError, "MSELoss", "then call it"),
    ("F.l1_loss(x(2), x(2), x(2))", TypeError, "l1_loss", "weight by its keyword"),
    ("F.linear(x(2, 3), x(4, 3), x(5))", bz.ShapeError, "linear", "bias is (5,)", "(4,)"),
    ("nn.Conv2d(3, 4, 3)(x(1, 8, 8, 3))", bz.ShapeError, "conv2d", "(1, 8, 8, 3)", "3 channels"),
    ("nn.Conv2d(3, 4, 3)(stray(1, 3, 8, 8))", bz.DeviceError, "conv2d", "(1, 3, 8, 8) on numpy"),
    ("nn.Conv2d(3, 4, 3)(np.ones((1, 3, 8, 8)))", TypeError, "conv2d", "ndarray", "brazier.tensor"),
    ("nn.LayerNorm(4)(x(2, 5))", bz.ShapeError, "layer_norm", "(2, 5)", "(4,)", "match the input"),
    ("nn.LayerNorm(4)(x(2, 4).double())", bz.DTypeError, "layer_norm", "(2, 4)", ".to(brazier.float32)"),
    ("nn.LayerNorm(4)(stray(2, 4))", bz.DeviceError, "layer_norm", "(2, 4) on numpy"),
    ("F.layer_norm(x(2, 4), (4,), 1e-5)", TypeError, "layer_norm", "float", "brazier.tensor"),
    ("F.group_norm(x(2, 4), 2, None, 0.0)", TypeError, "group_norm", "float", "brazier.tensor"),
    ("nn.GroupNorm(2, 4)(x(2, 4).long())", bz.DTypeError, "group_norm", "(2, 4)", ".float()"),
    ("nn.BatchNorm1d(4)(stray(2, 4))", bz.DeviceError, "batch_norm", "(2, 4) on numpy"),
    ("nn.Embedding(5, 3)(x(2))", bz.DTypeError, "embedding", "(2,)", ".long()"),
    ("nn.Embedding(5, 3)(bz.tensor([5]))", IndexError, "embedding", "index 5", "size 5"),
    ("F.cross_entropy(x(2, 7, 5), x(2, 7).long())", bz.ShapeError, "cross_entropy", "(2, 7, 5)", "transpose"),
    ("F.cross_entropy(x(2, 5), [0, 1])", TypeError, "cross_entropy", "list", "brazier.tensor"),
    ("F.binary_cross_entropy(x(2), x(2), x(2, 1))", bz.ShapeError, "binary_cross_entropy", "weight is (2, 1)"),
    ("nn.BCEWithLogitsLoss(pos_weight=x(2, 1))(x(2), x(2))", bz.ShapeError, "pos_weight is (2, 1)", "squeeze"),
    ("F.soft_margin_loss(x(2), x(2, 1))", bz.ShapeError, "soft_margin_loss", "target is (2, 1)", "(2,)"),
    ("nn.FractionalMaxPool2d(2, 3, 0.5)", ValueError, "FractionalMaxPool2d", "only one"),
    ("F.fractional_max_pool2d(x(1, 6, 6), 2, None, [0.5] * 3)", bz.ShapeError, "output_ratio", "2 of them"),
    ("attend(x(4, 3, 8), x(2, 3, 8), x(2, 3, 8))", bz.ShapeError, "attention", "(4, 3, 8)", "enable_gqa"),
    ("attend(x(3, 8), x(3, 8), x(3, 8), x(5, 5))", bz.ShapeError, "attention", "mask (5, 5)", "(3, 3)"),
    ("attend(x(3, 8), stray(3, 8), x(3, 8))", bz.DeviceError, "scaled_dot_product_attention", "(3, 8) on numpy"),
    ("bz.optim.SGD(nn.Linear(2, 2))", TypeError, "SGD", "Linear", "model.parameters()"),
    ("bz.optim.Adam(nn.Linear(2, 2).parameters)", TypeError, "Adam", "model.parameters()"),
    ("setattr(nn.Parameter(x(3)), 'grad', stray(3))", bz.DeviceError, "grad", "on numpy", "same shape, dtype"),
]


@pytest.mark.parametrize("mistake", MISTAKES, ids=lambda mistake: mistake[0])
def test_a_mistake_raises_before_anything_is_read(mistake):
    code, error, *phrases = mistake
    with pytest.raises(error) as caught:
        eval(code, dict(NAMES))
    for phrase in phrases:
        assert phrase in str(caught.value)


def take_step(layer, optimizer):
    optimizer.zero_grad()
    layer(bz.ones(1, layer.in_features, device=layer.weight.device)).sum().backward()
    optimizer.step()


def test_state_from_another_model_is_refused_by_the_step():
    small, large = nn.Linear(2, 2), nn.Linear(3, 3)
    first, second = bz.optim.Adam(small.parameters()), bz.optim.Adam(large.parameters())
    take_step(small, first)
    second.load_state_dict(first.state_dict())
    before = large.weight.tolist()
    with pytest.raises(bz.ShapeError, match=r"optimizer.step: a parameter is \(3, 3\), but its state is \(2, 2\)"):
        take_step(large, second)
    assert large.weight.tolist() == before


def test_state_left_behind_by_a_move_names_a_fix_that_works():
    layer = nn.Linear(2, 2)
    optimizer = bz.optim.Adam(layer.parameters())
    take_step(layer, optimizer)
    layer.to("numpy")
    with pytest.raises(bz.DeviceError, match=r"optimizer.step: .* on numpy, .* on cpu.*load_state_dict"):
        take_step(layer, optimizer)
    optimizer.load_state_dict(optimizer.state_dict())
    before = layer.weight.tolist()
    take_step(layer, optimizer)
    assert layer.weight.tolist() != before
