"""What a user is told when ROCm or the GPU is missing. Each case has a process of its own."""

import os
import subprocess
import sys

import pytest

SCRIPT = """
import brazier as bz
assert bz.devices("rocm") == []
try:
    bz.ones(2, device="rocm")
except bz.DeviceError as error:
    print(error)
"""


def error_with(**variables):
    environment = os.environ | {"BRAZIER_DEVICE": "numpy"} | variables
    result = subprocess.run([sys.executable, "-c", SCRIPT], env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_without_rocm(tmp_path):
    assert f"libamdhip64 is not in ROCM_PATH, which is {tmp_path}." in error_with(ROCM_PATH=str(tmp_path))


def test_with_a_damaged_library(tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib" / "libamdhip64.so.6").touch()
    assert "libamdhip64.so.6 cannot be used" in error_with(ROCM_PATH=str(tmp_path))


@pytest.mark.usefixtures("hip")
def test_without_a_gpu():
    assert "no AMD GPU was found" in error_with(HIP_VISIBLE_DEVICES="-1")
