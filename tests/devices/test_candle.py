"""The `candle` device. `TEST_DEVICE=candle pytest tests/conformance -k "not bitcast"` checks each of its ops."""

import math

import numpy as np
import pytest

import brazier as bz
from tests.conformance.cases import OPS
from tests.devices.tools import assert_same_training, mlp, opened, trained


@pytest.fixture
def candle():
    return opened("candle")


def test_an_mlp_trains_as_on_numpy(candle):
    model = mlp().to(candle)
    assert_same_training(trained(model, candle), trained(mlp(), "numpy"))
    assert {weight.grad.device for weight in model.parameters()} == {candle}


def test_bitcast_is_the_only_missing_primitive(candle):
    from brazier._backends.candle.primitives import RULES

    assert [op.name for op in OPS.values() if op.is_primitive and op not in RULES] == ["bitcast"]


@pytest.mark.parametrize(
    "call", [lambda x: x.view(bz.int32), bz.frexp, lambda x: bz.nextafter(x, x)], ids=["view", "frexp", "nextafter"]
)
def test_reading_bits_is_refused_and_later_work_goes_on(candle, call):
    x = bz.ones(2, device=candle)
    with pytest.raises(
        bz.DeviceError, match=r"candle device has no `bitcast`.*`view\(dtype\)`, `frexp` and `nextafter`"
    ):
        call(x)
    assert (x + 1).tolist() == [2, 2]


@pytest.mark.parametrize("dtype", [bz.float64, bz.complex128, bz.uint64], ids=str)
def test_a_lacking_dtype_is_refused(candle, dtype):
    assert not candle.supports_dtype(dtype)
    with pytest.raises(bz.DTypeError, match="The candle device has no"):
        bz.ones(2, device=candle).to(dtype)


def test_a_custom_kernel_is_refused(candle):
    @bz.kernel
    def clear(out: bz.lang.Array[1]):
        out[0] = 0

    with pytest.raises(bz.DeviceError, match="clear: the candle device has no compiler"):
        clear[1, 1](bz.ones(1, device=candle))


@pytest.mark.parametrize("name", ["erf", "erfc", "gammaln", "digamma", "log_ndtr"])
def test_a_composed_function_is_right_to_the_last_places(candle, rng, name):
    sizes = [*10 ** rng.uniform(-20, 20, 200), *rng.uniform(0, 12, 800), 0, 1, 2, math.inf, math.nan]
    x, function = bz.tensor([*sizes, *-np.array(sizes)], dtype=bz.float32, device="numpy"), getattr(bz.special, name)
    expected = function(x.double()).float().numpy()
    np.testing.assert_allclose(function(x.to(candle)).numpy(), expected, rtol=2.4e-7, atol=1e-44)
