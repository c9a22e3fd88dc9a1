"""A damaged file loads or raises `CheckpointError`, within caps on time and memory.

The remote protocol's fuzzers are test_fuzzing.py and test_replies.py in tests/remote, which `make soak` runs too.
"""

import subprocess
import sys

import pytest

import brazier as bz
from brazier._store import quantized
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


@pytest.mark.parametrize("field", ["scheme", "shape", "dtype", "outer_scale", "layout", "parameter"])
def test_a_tensor_in_place_of_a_quantized_tensors_field(field):
    x = bz.ones(2, 32, device="numpy")
    parts = quantized.taken_apart(x.quantize(bz.quantization.QuantScheme("int4")))
    assert quantized.assembler()(parts).tolist() == x.tolist()
    with pytest.raises(bz.CheckpointError, match="a quantized tensor is invalid"):
        quantized.assembler()(parts | {field: x})
