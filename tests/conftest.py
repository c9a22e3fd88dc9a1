"""What every test shares: the devices to run on, the seed, and the options that add slow tests."""

import inspect
import os
import re
import signal

import numpy as np
import pytest

import brazier as bz
from brazier._native import INSTALLER

SEED = 0
#: With `TEST_DEVICE=wgpu`, only the tests that take a device run, and only on that one.
CHOSEN = [str(bz.empty(0, device=name).device) for name in os.environ.get("TEST_DEVICE", "").split()]
DEVICES = CHOSEN or [str(device) for type in ("cpu", "numpy", "cuda") for device in bz.devices(type)]


def pytest_addoption(parser):
    parser.addoption("--wide", action="store_true", help="also run the further dtypes and seeds that CI runs")
    parser.addoption("--thorough", action="store_true", help="also run the sweeps that compile thousands of kernels")
    parser.addoption("--soak", action="store_true", help="also run the long runs and the fuzzers at full size")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """A test of a dtype that its device says it lacks is skipped."""
    try:
        return (yield)
    except bz.DTypeError as error:
        lacked = re.match(r"The (\S+) device has no (\w+)\.", str(error))
        if lacked and _dtype_is_named(item, lacked[2]):
            pytest.skip(f"{lacked[1]} has no {lacked[2]}")
        raise


def _dtype_is_named(item, name):
    """Whether the test asks for the dtype. If Brazier chose it, that is a fault."""
    words = {"float64": "float64|double|complex128"}.get(name, name)
    return bool(re.search(words, item.name + inspect.getsource(item.function)))


def pytest_configure(config):
    # A shell starts a background job with Ctrl-C ignored, and the processes that tests start would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    config.addinivalue_line("markers", "wide: left to CI, to keep the default run short")
    config.addinivalue_line("markers", "thorough: compiles too many kernels for the default run")
    config.addinivalue_line("markers", "soak: a long run, which `make soak` starts")


def pytest_collection_modifyitems(config, items):
    if CHOSEN:
        items[:] = [item for item in items if any(name in item.name for name in CHOSEN)]
    if not config.getoption("--soak"):
        for item in items:
            if item.get_closest_marker("soak"):
                item.add_marker(pytest.mark.skip(reason="needs --soak"))
    if not config.getoption("--thorough"):
        for item in items:
            if item.get_closest_marker("thorough"):
                item.add_marker(pytest.mark.skip(reason="needs --thorough"))
            elif item.get_closest_marker("wide") and not config.getoption("--wide"):
                item.add_marker(pytest.mark.skip(reason="needs --wide"))


@pytest.fixture(params=DEVICES)
def device(request):
    """The name of each device under test."""
    return request.param


@pytest.fixture(params=[name for name in DEVICES if name != "numpy"])
def jit_device(request):
    """The name of each device that is checked against `numpy`."""
    bz.flush()  # Ops that an earlier test left pending would be part of this one's first trace.
    return request.param


@pytest.fixture(autouse=True)
def seeded():
    """Every test starts from the same seed, so none depends on which ran before it."""
    bz.manual_seed(SEED)


def _recording(is_native):
    was_wanted = INSTALLER.is_wanted
    INSTALLER.switch(is_native=is_native)
    yield is_native
    INSTALLER.switch(is_native=was_wanted)


@pytest.fixture(params=["interpreted", "native"])
def recorder(request):
    """Runs a test with each version of the functions that record. Other tests get the native one, once it is due."""
    yield from _recording(request.param == "native")


@pytest.fixture
def interpreted():
    """For a test that watches Python's own steps."""
    yield from _recording(is_native=False)


@pytest.fixture
def rng():
    return np.random.default_rng(SEED)


@pytest.fixture(scope="session")
def torch():
    """PyTorch, as an oracle."""
    return pytest.importorskip("torch", reason="PyTorch, the oracle of this test, is not installed")
