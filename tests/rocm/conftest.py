"""The parts of ROCm that tests need. None of them is a GPU."""

import shutil
import subprocess
from pathlib import Path

import pytest

import brazier as bz
from brazier._core import settings
from brazier._runtime.hip.bindings import library


@pytest.fixture(scope="session")
def hip():
    """HIP's runtime and hipRTC."""
    try:
        return library()
    except bz.DeviceError as error:
        pytest.skip(str(error))


@pytest.fixture(scope="session")
def host_compiler():
    """Runs g++ with HIP's headers on its path."""
    headers = Path(settings.ROCM_PATH or "/opt/rocm", "include")
    for name in ("hip_runtime_api.h", "hiprtc.h"):
        if not (headers / "hip" / name).exists():
            pytest.skip(f"HIP's header {name} is not in {headers}; set ROCM_PATH")
    if shutil.which("g++") is None:
        pytest.skip("g++ is not installed")

    def run(*arguments):
        command = ["g++", "-std=c++17", "-D__HIP_PLATFORM_AMD__", "-isystem", headers, *arguments]
        result = subprocess.run(command, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr

    return run
