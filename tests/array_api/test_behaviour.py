"""What the standard's reference cannot be the oracle of: the array object, devices, errors and gradients."""

import numpy as np
import pytest

import brazier as bz
from brazier import array_api as xp
from tests.linalg.twins import refuses

test_bad_input = refuses("""
    r(2).__array_namespace__(api_version="2099.12") -> ValueError: api_version must be one of
    r(2).to_device("numpy", stream=1) -> NotImplementedError: `stream` must be None
    t.array_api.asarray([1], copy=False) -> ValueError: needs a copy
    t.array_api.add(1, 2) -> TypeError: add: expected a tensor
    t.array_api.squeeze(r(2), 0) -> ValueError: must have size 1
    t.array_api.expand_dims(r(2), 2) -> IndexError: out of range
    t.array_api.cumulative_sum(r(2, 2)) -> ValueError: needs a vector, or an `axis`
    t.array_api.take(r(2), r(1)) -> TypeError: indices must be integers
    t.array_api.nonzero(r()) -> ValueError: rank 0
    t.array_api.vecdot(r(1), r(3)) -> ValueError: the same size in axis -1
    t.array_api.matrix_transpose(r(3)) -> ValueError: is not a matrix
    t.array_api.isdtype(t.int8, "integer") -> ValueError: the kind must be
    t.array_api.finfo("float32") -> TypeError: expected a tensor, or a dtype
    t.array_api.astype(r(2), None) -> TypeError: expected a dtype
    t.array_api.eye(-1) -> ValueError: eye: (-1, -1) is not a shape
    t.array_api.linspace(0, 1, -1, endpoint=False) -> ValueError: num must not be negative
    t.array_api.flip([1, 2]) -> TypeError: flip: expected a tensor
    t.array_api.matrix_transpose(r(2, 2).numpy()) -> TypeError: matrix_transpose: expected a tensor
    t.array_api.linalg.solve(r(2, 2), 2.0) -> TypeError: linalg.solve: expected a tensor
    t.array_api.result_type(1, 2.0) -> TypeError: at least one tensor or dtype
""")


def test_a_tensor_leads_to_the_namespace():
    x = bz.ones(2, device="numpy")
    assert x.__array_namespace__() is x.__array_namespace__(api_version=xp.__array_api_version__) is xp


def test_devices(device):
    info = xp.__array_namespace_info__()
    assert (info.default_device(), info.devices()) == (bz.get_default_device(), tuple(bz.devices()))
    assert info.default_dtypes(device=device)["real floating"] is xp.asarray(1.0, device=device).dtype is bz.float32
    x = xp.ones(2, device="numpy")
    made = x.to_device(device), xp.astype(x, xp.int8, device=device), xp.eye(2, device=device)
    assert {each.device for each in made} == {bz.device(device)}


def test_reshape_copies_only_when_asked():
    x = xp.zeros(2, device="numpy")
    xp.reshape(x, (1, 2), copy=True)[0, 0] = 1
    xp.reshape(x, (1, 2), copy=False)[0, 1] = 1
    assert x.tolist() == [0, 1]


COMPLEX = "acos acosh asin asinh atan atanh cos cosh exp expm1 log1p log2 log10 sin sinh sqrt tan tanh"


@pytest.mark.parametrize("name", COMPLEX.split())
def test_gradients_of_complex_functions(name, torch):
    points = np.array([0.3 + 0.2j, -2 + 1j, -0.5 - 3j, 0.5j, 0.5, 2 + 2j])
    ours, theirs = bz.tensor(points, device="numpy", requires_grad=True), torch.tensor(points, requires_grad=True)
    (getattr(xp, name)(ours) + 1j).abs().sum().backward()
    (getattr(torch, name)(theirs) + 1j).abs().sum().backward()
    np.testing.assert_allclose(ours.grad.numpy(), theirs.grad.numpy(), rtol=1e-10)


def test_expm1_at_infinity():
    """The reference gives NaN for these, against the standard."""
    z = bz.tensor([complex(np.inf, 0), complex(-np.inf, np.inf), complex(-np.inf, np.nan)], device="numpy")
    assert xp.expm1(z).tolist() == [np.inf, -1, -1]


def test_where_a_tensor_keeps_to_pytorch():
    """The differences from the standard that the manual lists."""
    x, wide = xp.ones(2, device="numpy"), xp.ones((), dtype=xp.float64, device="numpy")
    assert (x.size(), (x + wide).dtype, xp.add(x, wide).dtype) == ((2,), xp.float32, xp.float64)


def test_isin_inverts():
    """The reference takes `invert` and ignores it."""
    x = xp.arange(4, device="numpy")
    assert xp.isin(x, x[1:3], invert=True).tolist() == [True, False, False, True]
