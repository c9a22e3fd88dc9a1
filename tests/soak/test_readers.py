"""A damaged file loads or raises `CheckpointError`, within caps on time and memory.

The remote protocol's fuzzer is tests/remote/test_fuzzing.py, which `make soak` runs too.
"""

import subprocess
import sys

import pytest

from tests.soak.tools import sized

pytest.importorskip("resource", reason="this system cannot cap a process")
from tests.soak.fuzzing import KINDS


@sized("count", 10_000, wide=100)
@pytest.mark.parametrize("kind", KINDS)
def test_damaged_files(kind, count):
    command = [sys.executable, "-m", "tests.soak.fuzzing", kind, "0", str(count)]
    process = subprocess.run(command, capture_output=True, text=True, timeout=1800)
    lines = process.stdout.splitlines()
    assert (process.returncode, len(lines)) == (0, count), f"at seed {lines[-1:]}: {process.stderr}"
    seeds = {outcome: seed for seed, outcome in (line.split(" ", 1) for line in lines)}
    assert set(seeds) == {"loaded", "refused"}, f"a seed for each outcome: {seeds}"
