"""The profiler, the log, and the check of autotune's candidates."""

import inspect
import json
import logging

import pytest

import brazier as bz
from brazier import lang
from brazier._core import settings
from tests.jit.tools import normal


def test_kernels_have_their_work_and_the_users_line(jit_device, tmp_path):
    a, b, earlier = normal(jit_device, 64, 32), normal(jit_device, 32, 48), normal(jit_device, 7).exp()
    with bz.profiler.profile() as profile:
        line = inspect.currentframe().f_lineno
        held = [(a @ b).relu()]
        held.append(b.sin())
    product, sine = profile.events()
    assert (product.flops, product.source) == (2 * 64 * 32 * 48, f"{__file__}:{line + 1}")
    assert (sine.flops, sine.nbytes, sine.source) == (0, 2 * b.nbytes, f"{__file__}:{line + 2}")
    assert earlier.shape == (7,)
    assert all(word in profile.table() for word in ("GFLOP/s", "GB/s", f"test_profiler.py:{line + 1}", "2 launches"))
    profile.export_chrome_trace(tmp_path / "trace.json")
    slices = [each for each in json.loads((tmp_path / "trace.json").read_text())["traceEvents"] if each["ph"] == "X"]
    assert [each["dur"] for each in slices] == [product.seconds * 1e6, sine.seconds * 1e6]


def test_counts_follow_sizes_that_vary(jit_device):
    operands = [normal(jit_device, rows, 9) for rows in (20, 30, 45)]
    with bz.profiler.profile() as profile:
        for x in operands:
            x.cos().numpy()
    assert [event.nbytes for event in profile.events()] == [2 * x.nbytes for x in operands]
    assert [total.count for total in profile.totals()] == [3]


def test_a_new_plan_is_logged(caplog):
    with caplog.at_level(logging.INFO, "brazier.plan"):
        (normal("cpu", 3, 11).tan().erf() + 1).cumsum(0).numpy()
    assert "4 ops, 2 launches" in caplog.text


def test_built_in_candidates_agree(monkeypatch, caplog):
    monkeypatch.setattr(settings, "CHECK_TUNING", True)
    a, b = normal("cpu", 211, 96), normal("cpu", 96, 173)
    with caplog.at_level(logging.INFO, "brazier.autotune"):
        results = [(a @ b).numpy() for _ in range(4)]
    assert "candidates agree" in caplog.text
    assert all((each == results[0]).all() for each in results)


def test_a_configuration_that_skips_elements_is_caught(monkeypatch):
    @bz.kernel(configs=[lang.Config(threads=8), lang.Config(threads=4)])
    def fill(x: lang.Array[1]):
        x[lang.global_index()] = 1.0

    monkeypatch.setattr(settings, "CHECK_TUNING", True)
    with pytest.raises(bz.KernelError, match=r"Config\(threads=4\).* different results"):
        fill[1](bz.zeros(8, device="cpu"))
