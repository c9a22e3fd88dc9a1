"""Reductions over sliding windows, whose neighbouring results share their loads."""

import pytest

import brazier as bz
from brazier._kernels.cpu import sliding
from brazier.nn import functional as F
from tests.conformance.compare import assert_close
from tests.jit.tools import normal


def depthwise(new, shape, kernel, multiplier=1, **options):
    x, channels = new(*shape).requires_grad_(), shape[1]
    convolve = (F.conv1d, F.conv2d, F.conv3d)[len(kernel) - 1]
    y = convolve(x, new(multiplier * channels, 1, *kernel), new(multiplier * channels), groups=channels, **options)
    return [F.relu6(y), *bz.autograd.grad(y, x, new(*y.shape))]


def in_place(new):
    total = new(2, 15, 17, 24).permute(0, 3, 1, 2)
    total += F.conv2d(new(2, 24, 15, 17), new(24, 1, 3, 3), padding=1, groups=24)
    return [total]


PROGRAMS = {
    "whole runs": lambda new: depthwise(new, (2, 32, 14, 14), (3, 3), padding=1),
    "spare lanes and positions": lambda new: depthwise(new, (2, 21, 9, 23), (3, 3), padding=1),
    "strided": lambda new: depthwise(new, (2, 24, 21, 26), (3, 3), stride=2, padding=1),
    "dilated": lambda new: depthwise(new, (1, 24, 17, 19), (2, 5), dilation=(3, 2), padding=4),
    "large": lambda new: depthwise(new, (1, 16, 11, 11), (7, 7), padding=3),
    "multiplier": lambda new: depthwise(new, (1, 16, 12, 13), (3, 3), multiplier=2),
    "one dimension": lambda new: depthwise(new, (2, 40, 131), (4,), padding=3),
    "three dimensions": lambda new: depthwise(new, (1, 16, 5, 6, 9), (3, 3, 3), padding=1),
    "in place": in_place,
    "maximum": lambda new: [F.max_pool2d(new(2, 16, 18, 24).permute(0, 3, 1, 2), 5, 1) * new(24, 1, 1)],
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_values_and_gradients(name, monkeypatch):
    seen, launch = [], sliding.launch_windows
    monkeypatch.setattr(sliding, "launch_windows", lambda *arguments: seen.append(arguments) or launch(*arguments))
    found, wanted = (
        [x.detach().numpy() for x in PROGRAMS[name](lambda *shape, device=device: normal(device, *shape))]
        for device in ("cpu", "numpy")
    )
    assert seen
    for actual, expected in zip(found, wanted, strict=True):
        assert_close(actual, expected, summed=True)
