"""What a user is told when the GPU or the `cuda` extra is missing. Each case has a process of its own."""

import os
import subprocess
import sys

import pytest

SCRIPT = """
import brazier as bz
assert not bz.cuda.is_available() and bz.cuda.device_count() == 0
assert "cuda" not in {device.type for device in bz.devices()}
bz.cuda.empty_cache()
for attempt in (lambda: bz.ones(2, device="cuda"), bz.ones(2).cuda, bz.nn.Linear(2, 2).cuda, bz.cuda.synchronize):
    try:
        attempt()
    except bz.DeviceError as error:
        print(error)
"""


def errors(script):
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": "", "BRAZIER_DEVICE": "numpy"}
    result = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout.splitlines()


def test_without_the_extra():
    lines = errors(f"import sys; sys.modules['cuda'] = None{SCRIPT}")
    assert ['pip install "brazier-ml[cuda]"' in line for line in lines] == [True] * 4, lines


def test_without_a_gpu():
    pytest.importorskip("cuda.bindings", reason="the `cuda` extra is not installed")
    lines = errors(SCRIPT)
    assert ["no NVIDIA GPU" in line and "extra" not in line for line in lines] == [True] * 4, lines
