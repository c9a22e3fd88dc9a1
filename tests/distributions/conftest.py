import pytest

import brazier as bz
from tests.conftest import DEVICES


@pytest.fixture(autouse=True)
def on_numpy():
    """Tensors are on `numpy`, which compiles nothing, unless a test asks for `each_device`."""
    before = bz.get_default_device()
    bz.set_default_device("numpy")
    yield
    bz.set_default_device(before)


@pytest.fixture(params=[x if x == "numpy" else pytest.param(x, marks=pytest.mark.thorough) for x in DEVICES])
def each_device(request, on_numpy):
    bz.set_default_device(request.param)
