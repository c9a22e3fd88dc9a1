"""The listings of docs/walk.md are what its program prints."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from llvmlite import binding

PAGE = (Path(__file__).parents[2] / "docs/walk.md").read_text("utf-8")


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)


def lines(text):
    """Without spacing, and without the names of values, registers and labels, which any change may renumber."""
    return [" ".join(re.sub(r"(%|#|\.LBB)\w+", r"\1", line).split()) for line in text.splitlines()]


@pytest.mark.wide
def test_the_listings_are_real():
    if not binding.get_host_cpu_features().get("avx2"):
        pytest.skip("the listings are for AVX2")
    settings = dict(re.findall(r"(BRAZIER_\w+)=(\w+)", blocks("sh")[0]), BRAZIER_DEVICE="cpu")
    command = [sys.executable, "-c", blocks("python")[0]]
    result = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True, check=True)
    quoted = [line for line in lines("".join(blocks("(?:text|asm)"))) if line != "..."]
    printed = iter(lines(result.stderr))
    assert quoted
    for line in quoted:
        assert line in printed, f"docs/walk.md quotes {line!r}, which is not printed at that place."
