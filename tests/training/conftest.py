import pytest

import brazier as bz
from tests.jit.conftest import planning_never_fails  # noqa: F401


@pytest.fixture(autouse=True)
def on_numpy():
    """Tensors are on `numpy`, which compiles nothing, unless a test names a device."""
    before = bz.get_default_device()
    bz.set_default_device("numpy")
    yield
    bz.set_default_device(before)
