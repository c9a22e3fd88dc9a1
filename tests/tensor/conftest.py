"""Most tests here make tensors as a user does, without naming a device, and run once with each as the default."""

import pytest

import brazier as bz


@pytest.fixture
def default_device(device):
    before = bz.get_default_device()
    bz.set_default_device(device)
    yield device
    bz.set_default_device(before)
