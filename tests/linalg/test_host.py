"""The manual's list of the functions that run on the host is the list of those that do."""

import re
from pathlib import Path

import pytest

import brazier as bz
from brazier._linalg import host, top_level

MANUAL = Path(__file__).parents[2] / "docs" / "linalg.md"
#: The arguments, where one matrix is not enough.
ARGUMENTS = {
    "a, a": "cholesky_solve cross lstsq matmul solve solve_ex triangular_solve vecdot",
    "a, a, upper=True": "solve_triangular",
    "a, a[0]": "householder_product orgqr tensorsolve",
    "a, a[0], a": "ormqr",
    "a, pivots": "lu_unpack",
    "a, pivots, a": "ldl_solve linalg.lu_solve",
    "a, a, pivots": "lu_solve",
    "a, 1": "tensorinv",
    "a, 2": "matrix_power",
    "[a, a]": "multi_dot",
}
FUNCTIONS = [*[f"linalg.{name}" for name in bz.linalg.__all__ if name.islower()], *top_level.__all__]


@pytest.fixture
def uses_host(monkeypatch):
    copied, copy = [], host.plain_array
    monkeypatch.setattr(host, "plain_array", lambda x: copied.append(x) or copy(x))

    def run(name, arguments):
        copied.clear()
        scope = {"bz": bz, "a": bz.eye(3, device="numpy"), "pivots": bz.arange(1, 4, device="numpy")}
        eval(f"bz.{name}({arguments})", scope)
        return bool(copied)

    return run


def listed():
    """The names in each row of the manual's first table."""
    section = MANUAL.read_text(encoding="utf-8").split("\n## ")[1]
    rows = [line.split("|") for line in section.splitlines() if line.startswith("|")][2:]
    return [
        {*[f"linalg.{name}" for name in re.findall(r"`(\w+)`", row[2])], *re.findall(r"`(\w+)`", row[3])}
        for row in rows
    ]


def test_those_that_always_use_the_host(uses_host):
    given = {name: arguments for arguments, names in ARGUMENTS.items() for name in names.split()}
    found = {name for name in FUNCTIONS if uses_host(name, given.get(name, given.get(name.split(".")[-1], "a")))}
    by_lapack, by_routines, _ = listed()
    assert found == by_lapack | by_routines


def test_those_that_use_it_for_some_arguments(uses_host):
    for name in listed()[-1]:
        assert uses_host(name, "a, -1" if name.endswith("power") else "a, 'nuc'"), name
        assert not uses_host(name, "a, 1"), name
