"""The examples in docstrings, which the API reference shows."""

import doctest
import importlib
from pathlib import Path

import pytest

import brazier

PACKAGE = Path(brazier.__file__).parent
MODULES = [
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted(PACKAGE.rglob("*.py"))
    if ">>> " in path.read_text("utf-8")
]


@pytest.mark.wide
@pytest.mark.parametrize("name", MODULES)
def test_the_examples_hold(name):
    results = doctest.testmod(importlib.import_module(name), extraglobs={"brazier": brazier})
    if not results.attempted:
        pytest.skip("its examples are marked as fragments")
    assert not results.failed
