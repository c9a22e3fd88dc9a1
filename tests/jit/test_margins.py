"""Products that write straight into the padded image of the next layer."""

import pytest

import brazier as bz
from brazier.nn import functional as F
from tests.conformance.compare import assert_close
from tests.jit.tools import normal

NEXT = {
    "depthwise": lambda y, new: F.conv2d(y, new(48, 1, 3, 3), padding=1, groups=48),
    "strided": lambda y, new: F.conv2d(y, new(8, 48, 3, 5), stride=2, padding=(1, 2)),
    "one side": lambda y, new: F.conv2d(y, new(8, 48, 2, 1), padding="same"),
    "pool": lambda y, new: F.max_pool2d(y - 9, 3, 2, 1),
    "also read unpadded": lambda y, new: F.pad(y, (0, 3, 2, 0), value=7.0)[..., 1:-1, 2:-1] * y,
}


def results(device, name):
    x = normal(device, 2, 8, 19, 21).requires_grad_()
    y = F.relu6(F.conv2d(x, normal(device, 48, 8, 1, 1), normal(device, 48)) / 4)
    z = NEXT[name](y, lambda *shape: normal(device, *shape))
    del y
    grads = bz.autograd.grad(z, x, normal(device, *z.shape))
    return [each.detach().numpy() for each in (z, *grads)]


@pytest.mark.parametrize("name", NEXT)
def test_values_and_gradients(name):
    with bz.profiler.profile() as profile:
        found = results("cpu", name)
    assert any("product" in event.name and "paste" in event.name for event in profile.events())
    for actual, expected in zip(found, results("numpy", name), strict=True):
        assert_close(actual, expected, summed=True)
