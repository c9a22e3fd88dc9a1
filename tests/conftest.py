"""What every test shares: the devices to run on, the seed, and the `--wide` and `--thorough` options."""

import numpy as np
import pytest

import brazier as bz

SEED = 0
DEVICES = [str(device) for device in bz.devices()]


def pytest_addoption(parser):
    parser.addoption("--wide", action="store_true", help="also run the further dtypes and seeds that CI runs")
    parser.addoption("--thorough", action="store_true", help="also run the sweeps that compile thousands of kernels")


def pytest_configure(config):
    config.addinivalue_line("markers", "wide: left to CI, to keep the default run short")
    config.addinivalue_line("markers", "thorough: compiles too many kernels for the default run")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--thorough"):
        for item in items:
            if item.get_closest_marker("thorough"):
                item.add_marker(pytest.mark.skip(reason="needs --thorough"))
            elif item.get_closest_marker("wide") and not config.getoption("--wide"):
                item.add_marker(pytest.mark.skip(reason="needs --wide"))


@pytest.fixture(params=DEVICES)
def device(request):
    """The name of each device that works here."""
    return request.param


@pytest.fixture(params=[name for name in DEVICES if name != "numpy"])
def jit_device(request):
    """The name of each device that is checked against `numpy`."""
    return request.param


@pytest.fixture(autouse=True)
def seeded():
    """Every test starts from the same seed, so none depends on which ran before it."""
    bz.manual_seed(SEED)


@pytest.fixture
def rng():
    return np.random.default_rng(SEED)


@pytest.fixture(scope="session")
def torch():
    """PyTorch, as an oracle."""
    return pytest.importorskip("torch", reason="PyTorch, the oracle of this test, is not installed")
