"""What a process prints and imports."""

import re

import pytest

from brazier._core.settings import DEBUG_STAGES
from tests.jit.tools import run_python

PROGRAM = "import brazier as bz; print(bz.arange(4.0).exp().sum().round().item())"
EXPECTED = {"trace": r"exp\(float32\[4\]\)", "plan": "1 launches", "ir": "store", "code": "ret", "timings": r"\d us"}


@pytest.mark.parametrize("stage", DEBUG_STAGES)
def test_each_debug_stage_prints_itself_alone(stage):
    process = run_python(PROGRAM, device="cpu", debug=stage)
    assert process.stdout == "31.0\n"
    assert set(re.findall(r"^\[brazier (\w+)\]", process.stderr, re.MULTILINE)) == {stage}
    assert re.search(EXPECTED[stage], process.stderr)


def test_nothing_is_printed_by_default(jit_device):
    assert run_python(PROGRAM, device=jit_device, debug="").stderr == ""


def test_importing_leaves_the_slow_libraries_alone():
    modules = run_python("import sys, brazier; print(*sys.modules)").stdout.split()
    assert "brazier" in modules
    assert not {"llvmlite", "ml_dtypes", "torch"}.intersection(modules)


def test_a_tilde_in_the_cache_folder_is_the_home_folder(tmp_path, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    run_python("import brazier as bz; (bz.tensor([1.0, 2.0], device='cpu') * 2).tolist()", cache_dir="~/kept")
    assert any((tmp_path / "kept" / "kernels").iterdir())
