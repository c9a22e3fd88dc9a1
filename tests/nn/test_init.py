"""Starting values have the distributions that their names promise."""

import math

import numpy as np
import pytest

import brazier as bz
from brazier import nn
from brazier.nn import init


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("uniform_", {"a": 1, "b": 3}),
        ("normal_", {"mean": 1, "std": 2}),
        ("xavier_uniform_", {"gain": 2}),
        ("xavier_normal_", {}),
        ("kaiming_uniform_", {"a": math.sqrt(5)}),
        ("kaiming_normal_", {"mode": "fan_out", "nonlinearity": "tanh"}),
        ("trunc_normal_", {"std": 0.02}),
        ("trunc_normal_", {"mean": 1, "a": -0.5, "b": 1.5}),
        ("trunc_normal_", {"a": 2, "b": 9}),
        ("orthogonal_", {"gain": 2}),
    ],
)
def test_quantiles_match_pytorch(torch, name, options):
    torch.manual_seed(0)
    weight = nn.Parameter(bz.empty(100, 40, 5))
    assert getattr(init, name)(weight, **options) is weight
    ours, theirs = weight.detach().numpy(), getattr(torch.nn.init, name)(torch.empty(100, 40, 5), **options).numpy()
    levels = [0.05, 0.25, 0.5, 0.75, 0.95]
    np.testing.assert_allclose(np.quantile(ours, levels), np.quantile(theirs, levels), atol=0.1 * theirs.std())


@pytest.mark.parametrize(
    ("name", "shape", "args"),
    [("ones_", (2,), ()), ("constant_", (2,), (3,)), ("eye_", (2, 3), ()), ("dirac_", (6, 2, 3, 2), (2,))],
)
def test_fixed_values_match_pytorch(torch, name, shape, args):
    ours, theirs = (getattr(t.nn.init, name)(t.full(shape, 7.0), *args) for t in (bz, torch))
    assert ours.tolist() == theirs.tolist()


@pytest.mark.parametrize("args", [("conv2d",), ("tanh",), ("relu",), ("selu",), ("leaky_relu", 0.2)], ids=str)
def test_gains_match_pytorch(torch, args):
    assert init.calculate_gain(*args) == pytest.approx(torch.nn.init.calculate_gain(*args))


def test_each_sparse_column_has_its_share_of_zeros():
    assert (init.sparse_(bz.empty(10, 3, device="numpy"), 0.25) == 0).sum(0).tolist() == [3, 3, 3]


def test_orthogonal_rows():
    weight = init.orthogonal_(bz.empty(3, 5)).numpy()
    np.testing.assert_allclose(weight @ weight.T, np.eye(3), atol=1e-6)


def test_a_row_of_a_parameter_can_be_filled():
    weight = nn.Parameter(bz.ones(2, 2))
    init.zeros_(weight[1])
    assert weight.tolist() == [[1, 1], [0, 0]]
    assert weight.is_leaf


@pytest.mark.parametrize("options", [{"mean": math.nan}, {"mean": math.inf}, {"std": math.nan}, {"a": math.nan}])
def test_a_truncated_normal_that_no_draw_could_meet_is_refused(options):
    with pytest.raises(ValueError, match="must be finite"):
        init.trunc_normal_(bz.zeros(2), **options)
