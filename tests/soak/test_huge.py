"""Tensors whose positions do not fit in 32 bits. Each test needs up to 7 GiB."""

import psutil
import pytest

import brazier as bz

pytestmark = pytest.mark.soak
ROWS, COLUMNS = (1 << 16) + 3, (1 << 15) + 1
COUNT = ROWS * COLUMNS


@pytest.fixture
def x(jit_device):
    """Zeros, but for a 7 just past 2^31 and a 9 at the end."""
    if psutil.virtual_memory().available < 8 << 30:
        pytest.skip("this machine has too little free memory")
    x = bz.zeros(COUNT, dtype=bz.uint8, device=jit_device)
    x[(1 << 31) + 1], x[-1] = 7, 9
    bz.synchronize()
    yield x
    del x
    bz.device(jit_device)._backend.pool.release()


def test_elementwise_ops_and_views(x):
    y = x.flip(0) + 1
    bz.synchronize()
    assert (y[:2].tolist(), y[COUNT - (1 << 31) - 2].item(), y[-1].item()) == ([10, 1], 8, 1)
    assert x.view(ROWS, COLUMNS).T[-1, -2:].tolist() == [0, 9]
    assert x[1 :: 1 << 31].tolist() == [0, 7]


def test_reductions(x):
    assert (x.sum().item(), x.argmax().item(), (x == 0).sum().item()) == (16, COUNT - 1, COUNT - 2)
    row, column = divmod((1 << 31) + 1, COLUMNS)
    assert x.view(ROWS, COLUMNS).amax(1).nonzero().tolist() == [[row], [ROWS - 1]]
    assert x.view(ROWS, COLUMNS).amax(0).nonzero().tolist() == [[column], [COLUMNS - 1]]


def test_lookups_and_writes(x):
    index = bz.tensor([0, (1 << 31) + 1, -1], device=x.device)
    assert x[index].tolist() == [0, 7, 9]
    rows = bz.tensor([ROWS - 1], dtype=bz.int32, device=x.device)
    assert x.view(ROWS, COLUMNS).index_select(0, rows)[0, -1].item() == 9
    x[index] = 3
    assert (x.sum().item(), x[-1].item()) == (9, 3)
    with pytest.raises(IndexError):
        x[index + (1 << 32)].tolist()


def test_a_scan_and_a_join(x):
    assert x.cumsum(0, dtype=bz.uint8)[[1 << 31, (1 << 31) + 1, -1]].tolist() == [0, 7, 16]
    joined = bz.cat([x, x[-2:] + 1])
    bz.synchronize()
    assert joined[-3:].tolist() == [9, 1, 10]


def test_a_product_of_rows_that_lie_far_apart(x):
    rows = x.unfold(0, 64, 1 << 28)
    assert (rows.float() @ bz.ones(64, 32, device=x.device))[:, -1].tolist() == [0] * 8 + [7]


def test_a_round_trip_through_numpy(x):
    array = x.numpy()
    assert (array.size, array[(1 << 31) + 1], array[-1]) == (COUNT, 7, 9)
    assert bz.tensor(array, device=x.device)[-2:].tolist() == [0, 9]


def test_counting_and_drawing_past_32_bits(jit_device):
    """Neither tensor is held or indexed, so neither is stored."""
    counts = bz.arange(COUNT, device=jit_device)[-2:] + 0
    assert counts.tolist() == [COUNT - 2, COUNT - 1]
    draws = bz.rand((1 << 32) + 8, device=jit_device)[:: 1 << 31] + 0
    assert len(set(draws.tolist())) == 3
