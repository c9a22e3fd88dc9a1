"""Sums over rows that are too large for a core's cache, which the CPU reads as several streams."""

import pytest

from brazier.nn import functional as F
from tests.conformance.compare import assert_close
from tests.jit.tools import normal


def results(device, rows):
    x, weight = normal(device, 1, 256), normal(device, rows, 256)
    total = normal(device, 1, rows)
    total += F.gelu(F.linear(x, weight))  # In place, so a row that is finished twice would show.
    return [total.numpy(), normal(device, 3, rows, 256).amax(2).numpy()]


@pytest.mark.parametrize("rows", [2048, 1031])
def test_each_row_is_summed_once(rows):
    for actual, expected in zip(results("cpu", rows), results("numpy", rows), strict=True):
        assert_close(actual, expected, summed=True)
