"""Products of few rows, which read their weight without packing it."""

import pytest

import brazier as bz
from brazier._kernels.cpu import dots
from brazier.nn import functional as F
from tests.conformance.compare import assert_close
from tests.jit.tools import counting, normal

PROGRAMS = {
    "two rows": lambda new: F.linear(new(2, 512), new(240, 512)),
    "edges": lambda new: F.linear(new(31, 259), new(47, 259), new(47)).relu(),
    "blocks": lambda new: F.gelu(F.linear(new(2, 3, 2051), new(50, 2051))) + new(3, 50),
    "rows apart": lambda new: F.linear(new(3, 9, 300)[:, 2:7, 4:], new(130, 400)[::2, 7:303]),
    "reversed": lambda new: F.linear(new(9, 320).flip(0), new(100, 320).flip(0)),
    "batched": lambda new: new(3, 5, 256) @ new(3, 70, 256).mT,
    "float64": lambda new: F.linear(new(6, 275).double(), new(130, 275).double()),
    "bfloat16": lambda new: F.linear(new(6, 275).bfloat16(), new(130, 275).bfloat16().clone()),
}


@pytest.fixture
def launches(monkeypatch):
    seen, launch = [], dots.launch_dots
    monkeypatch.setattr(dots, "launch_dots", lambda *arguments: seen.append(arguments) or launch(*arguments))
    return seen


@pytest.mark.parametrize("name", PROGRAMS)
def test_values(name, launches):
    actual, expected = (
        PROGRAMS[name](lambda *shape, device=device: normal(device, *shape)).numpy() for device in ("cpu", "numpy")
    )
    assert launches
    assert_close(actual, expected, summed=True, slack=1 if name == "bfloat16" else 8)


def test_an_infinity_stays_in_its_row_and_column():
    x, weight = bz.ones(5, 263, device="cpu"), bz.ones(200, 263, device="cpu")
    x[4, 0] = weight[199, 262] = float("inf")
    expected = bz.full((5, 200), 263.0, device="cpu")
    expected[4] = expected[:, 199] = float("inf")
    bz.synchronize()
    assert F.linear(x, weight).equal(expected)


def test_changing_rows_share_kernels():
    weight = normal("cpu", 600, 256)

    def check(rows):
        x = normal("cpu", rows, 256)
        assert_close(F.linear(x, weight).numpy(), x.numpy() @ weight.numpy().T, summed=True, slack=8)

    for rows in (3, 7, 10, 40, 45):
        check(rows)
    with counting() as growth:
        for rows in (2, 13, 32, 33, 47):
            check(rows)
    assert growth["compiled"] == 0
