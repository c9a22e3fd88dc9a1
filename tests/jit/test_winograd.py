"""Convolutions that are large enough for the CPU to compute in Winograd's form."""

import numpy as np
import pytest

import brazier as bz
from brazier.nn import functional as F
from tests.conformance.compare import assert_close
from tests.jit.tools import normal


def convolved(device, image, outputs, padding):
    x, weight, bias = (normal(device, *s).requires_grad_() for s in (image, (outputs, image[1], 3, 3), (outputs,)))
    y = F.conv2d(x, weight, bias, padding=padding)
    return [each.detach().numpy() for each in (y, *bz.autograd.grad(y, (x, weight), normal(device, *y.shape, seed=1)))]


@pytest.mark.parametrize(
    ("image", "outputs", "padding"),
    [((2, 64, 16, 16), 64, 1), ((3, 99, 17, 14), 77, 0), ((1, 96, 15, 23), 128, (2, 1))],
)
def test_values_and_gradients(image, outputs, padding):
    with bz.profiler.profile() as profile:
        results = convolved("cpu", image, outputs, padding)
    assert sum("Transform" in event.name for event in profile.events()) == 9
    for actual, expected in zip(results, convolved("numpy", image, outputs, padding), strict=True):
        assert_close(actual, expected, summed=True)


def test_sizes_may_change_from_call_to_call():
    for side in (16, 18, 21, 20, 23):
        image = (2, 64, side, side + 2)
        for actual, expected in zip(convolved("cpu", image, 96, 1), convolved("numpy", image, 96, 1), strict=True):
            assert_close(actual, expected, summed=True)


def test_a_nan_spoils_only_the_windows_that_hold_it():
    x = normal("cpu", 2, 64, 16, 16)
    x[1, 5, 6, 9] = float("nan")
    spoiled = np.zeros((2, 64, 16, 16), bool)
    spoiled[1, :, 5:8, 8:11] = True
    np.testing.assert_array_equal(F.conv2d(x, normal("cpu", 64, 64, 3, 3), padding=1).isnan().numpy(), spoiled)
