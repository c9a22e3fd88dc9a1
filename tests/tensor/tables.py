"""Tables of snippets that are too long to compile on every run."""

import pytest

import brazier as bz
from tests.conftest import DEVICES
from tests.tensor.snippets import assert_same, run

#: Distinct numbers in no order that require grad; small integers with ties; and the values at which things go wrong.
_DATA = (
    "r = (grid(3, 5) * 37).sin().requires_grad_(); i = T([[3, 1, 1, 0], [2, 2, 4, 2]]); "
    "e = T([nan, -inf, -2.5, -0.0, 0.0, 0.5, 3, inf]); z = t.complex(v, v.flip(0)); "
    "both = lambda y, *xs, grads=grads: (y, grads(y * y.detach().cos(), *xs)); "
)


def like_pytorch(text):
    """A test with a case for each line and device. By default, JIT devices run only the lines that start with `*`."""
    cases = [
        pytest.param(
            line.removeprefix("*"),
            device,
            id=f"{device}-{line[:40]}",
            marks=[] if device == "numpy" or line.startswith("*") else [pytest.mark.thorough],
        )
        for line in filter(None, map(str.strip, text.splitlines()))
        for device in DEVICES
    ]

    @pytest.mark.parametrize(("code", "device"), cases)
    def test(code, device, torch, default_device):
        assert_same(run(bz, _DATA + code), run(torch, _DATA + code), code)

    return test
