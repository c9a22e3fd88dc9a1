"""Lets a test choose the default device."""

import pytest

import brazier as bz


@pytest.fixture
def use_device():
    """A function that sets the default device until the test ends."""
    before = bz.get_default_device()
    yield bz.set_default_device
    bz.set_default_device(before)


@pytest.fixture
def on_numpy(use_device):
    """For tests of logic that is the same on every device, which then need not compile."""
    use_device("numpy")


@pytest.fixture(scope="session")
def torch(torch):
    """On operands this small, PyTorch's threads only wait for each other, which is slow on a busy machine."""
    torch.set_num_threads(1)
    return torch
