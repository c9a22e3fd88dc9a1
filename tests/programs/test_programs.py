"""A program that was written for PyTorch gives PyTorch's results once its imports change."""

import re
from pathlib import Path

import numpy as np
import pytest

import brazier as bz
from tests.conftest import DEVICES

PROGRAMS = ["autoencoder", "burgers", "diffusion", "expert_policy", "translator", "vision_transformer"]
PLACES = [name if name == "numpy" else pytest.param(name, marks=pytest.mark.thorough) for name in DEVICES]


def ported(source):
    source = re.sub(r"^import torch$", "import brazier as torch", source, flags=re.MULTILINE)
    return re.sub(r"^(import|from) torch\b", r"\1 brazier", source, flags=re.MULTILINE)


def run(source, path):
    """The program's results as arrays, and the tolerance that it asks for."""
    names = {"__name__": path.stem}
    exec(compile(source, path, "exec"), names)
    results = names["main"]().items()
    arrays = {key: np.asarray(value.detach().cpu() if hasattr(value, "detach") else value) for key, value in results}
    return arrays, names["TOLERANCE"]


@pytest.fixture(params=PLACES)
def _on_each_device(request):
    before = bz.get_default_device()
    bz.set_default_device(request.param)
    yield
    bz.set_default_device(before)


@pytest.mark.usefixtures("torch", "_on_each_device")
@pytest.mark.parametrize("program", PROGRAMS)
def test_program_gives_pytorchs_results(program):
    path = Path(__file__).with_name(f"{program}.py")
    expected, tolerance = run(path.read_text(), path)
    actual, _ = run(ported(path.read_text()), path)
    assert list(actual) == list(expected)
    for key, value in expected.items():
        assert np.isfinite(value).all(), key
        np.testing.assert_allclose(actual[key], value, rtol=tolerance, atol=tolerance / 10, err_msg=key, strict=True)
