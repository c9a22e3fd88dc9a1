"""The `torch` device, and conversions. `TEST_DEVICE=torch pytest tests/conformance` checks each of its ops."""

import pytest

import brazier as bz
from tests.devices.tools import assert_same_training, mlp, trained


def test_an_mlp_trains_as_on_numpy(torch):
    assert_same_training(trained(mlp().to("torch"), "torch"), trained(mlp(), "numpy"))


def test_names(torch):
    assert bz.ones(1, device="torch").device is bz.ones(1, device="torch:cpu").device is bz.devices("torch")[0]
    with pytest.raises(bz.DeviceError, match='no device for "torch:tpu"'):
        bz.ones(1, device="torch:tpu")


@pytest.mark.parametrize("target", [None, "numpy"])
@pytest.mark.parametrize("name", ["bool", "uint16", "int64", "bfloat16", "float64", "complex64"])
def test_a_round_trip_keeps_values_and_dtype(torch, name, target):
    theirs = torch.arange(6).reshape(2, 3).to(getattr(torch, name)).T
    ours = bz.from_torch(theirs, device=target)
    assert (ours.dtype, str(ours.device), ours.tolist()) == (getattr(bz, name), target or "torch:cpu", theirs.tolist())
    back = bz.to_torch(ours)
    assert (back.dtype, back.tolist()) == (theirs.dtype, theirs.tolist())


def test_conversions_share_no_memory(torch):
    theirs = torch.ones(2)
    ours = bz.from_torch(theirs)
    theirs.zero_()
    bz.to_torch(ours).zero_()
    assert ours.tolist() == [1, 1]


def test_conversions_refuse_to_drop_a_gradient(torch):
    with pytest.raises(RuntimeError, match="from_torch: this tensor requires grad"):
        bz.from_torch(torch.ones(1, requires_grad=True))
    with pytest.raises(RuntimeError, match="to_torch: this tensor requires grad"):
        bz.to_torch(bz.ones(1, device="torch", requires_grad=True))


def test_the_modes_of_pytorch_do_not_reach_the_device(torch):
    x = bz.full((2, 2), 1 + 2**-10, device="torch", requires_grad=True)
    with torch.autocast("cpu"), torch.no_grad():
        product = x @ bz.eye(2, device="torch")
        product.sum().backward()
    assert (product.tolist(), x.grad.tolist()) == (x.tolist(), [[1, 1], [1, 1]])
