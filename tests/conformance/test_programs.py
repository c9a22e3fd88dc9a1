"""Random programs. `python -m tests.conformance.programs` runs more of them."""

import pytest

import brazier as bz
from tests.conformance.generator import generate
from tests.conformance.programs import check, script

SEEDS = [*range(20), *[pytest.param(seed, marks=pytest.mark.wide) for seed in range(20, 60)]]


@pytest.mark.parametrize("seed", SEEDS)
def test_a_device_agrees_with_numpy(seed, jit_device):
    if not bz.device(jit_device).supports_dtype(bz.float64) and ".double()" in generate(seed).source:
        pytest.skip(f"{jit_device} has no float64")
    check(seed, jit_device)


@pytest.mark.parametrize("seed", SEEDS)
def test_numpy_agrees_with_pytorch(seed, torch):
    check(seed, "pytorch")


def test_a_seed_always_gives_the_same_program():
    assert generate(3) == generate(3) != generate(4)


def test_a_printed_program_runs_by_itself():
    namespace = {}
    exec(script(generate(0), "numpy"), namespace)
    assert namespace["actual"]
