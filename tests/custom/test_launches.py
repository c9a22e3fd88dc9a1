"""How a launch takes part in recording, writes to tensors, and is checked and tuned."""

import numpy as np
import pytest

import brazier as bz
from brazier import lang
from brazier._runtime import autotune
from tests.custom import kernels


def test_a_launch_is_recorded_among_other_ops(jit_device):
    bz.synchronize()
    before = bz.stats()["launched"]
    x = bz.arange(8.0, device=jit_device)
    y = x * x
    earlier = y + 0
    kernels.axpy[1, 8](y, x + 1, 10)
    kernels.axpy[1, 8](y, x, -1)
    later = y * 2
    assert bz.stats()["launched"] == before
    assert later.tolist() == [2 * (n * n + 9 * n + 10) for n in range(8)]
    assert earlier.tolist() == [n * n for n in range(8)]


def test_a_write_to_a_tensor_that_nothing_else_reads_copies_nothing(jit_device):
    x, y = bz.rand(999, device=jit_device), bz.rand(999, device=jit_device)
    bz.synchronize()
    before = bz.stats()["launched"]
    for _ in range(3):
        kernels.axpy[8, 128](y, x, 1)
    bz.synchronize()
    assert bz.stats()["launched"] == before + 3


def test_other_sizes_and_numbers_compile_nothing(jit_device):
    def step(size):
        x, y = (bz.tensor(np.ones(size, np.float32), device=jit_device) for _ in range(2))
        for _ in range(3):
            kernels.axpy[lang.ceil_div(size, 32), 32](y, x, size)
        assert y.tolist() == [1 + 3 * size] * size

    for size in (40, 70, 130):
        step(size)
    before = bz.stats()
    for size in (130, 130, 130, 200, 33, 1000):
        step(size)
    assert (bz.stats()["compiled"], bz.stats()["planned"]) == (before["compiled"], before["planned"])


def test_views_are_read_and_written(jit_device):
    base, x = bz.zeros(6, 8, device=jit_device), bz.arange(24.0, device=jit_device).reshape(4, 6)
    row = base[1]
    kernels.transpose[(1, 1), (4, 4)](base[1:4, ::2], x[:, 1::2])
    kernels.axpy[1, 6](base.t()[7], bz.ones(1, device=jit_device).expand(6), 5)
    expected = np.zeros((6, 8))
    expected[1:4, ::2], expected[:, 7] = x.numpy()[:, 1::2].T, 5
    np.testing.assert_array_equal(base.numpy(), expected)
    assert row.tolist() == expected[1].tolist()


def test_a_tensor_that_is_stored_transposed(jit_device):
    x = bz.arange(12.0, device=jit_device).reshape(3, 4)
    out = x.t() * 0
    bz.synchronize()
    kernels.transpose[(1, 1), (4, 3)](out, x)
    assert out.tolist() == x.t().tolist()


def test_an_argument_that_is_only_read_keeps_its_values_from_before_the_launch(jit_device):
    x = bz.arange(16.0, device=jit_device).reshape(4, 4)
    bz.synchronize()
    kernels.transpose[(1, 1), (4, 4)](x, x)
    assert x.tolist() == np.arange(16).reshape(4, 4).T.tolist()


def test_several_arrays_are_written(jit_device):
    @bz.kernel
    def swap(a: lang.Array, b: lang.Array):
        i = lang.thread_index()
        a[i], b[i] = b[i], a[i]

    x = bz.arange(6, device=jit_device)
    swap[1, 3](x[:3], x[3:])
    assert x.tolist() == [3, 4, 5, 0, 1, 2]
    with pytest.raises(RuntimeError, match=r"swap: .*`b` and to `a`, which overlap"):
        swap[1, 3](x, x)


def test_empty_grids_and_tensors(jit_device):
    y, empty = bz.ones(3, device=jit_device), bz.ones(0, device=jit_device)
    kernels.axpy[0, 32](y, y, 1)
    kernels.axpy[1, 32](empty, y, 1)
    kernels.apply[1, 32](y, empty, lang.exp)
    assert (y.tolist(), empty.tolist()) == ([1, 1, 1], [])


def test_constants_that_are_equal_but_differ_in_type_are_told_apart(jit_device):
    @bz.kernel
    def add(x: lang.Array, amount: lang.Constant):
        x[0] += amount

    for amount, expected in ((1, 2**40 + 1), (1.0, 2**40)):
        x = bz.tensor([2**40], device=jit_device)
        add[1, 1](x, amount)
        assert x.item() == expected


@pytest.mark.parametrize(
    ("source", "target", "message"),
    [
        (3, 0, "move, array `x`, dimension 0: .* size 3"),
        (-1, 0, "move, array `x`, dimension 0"),
        (0, 5, "move, array `out`, dimension 1: .* size 5"),
        (0, 2**40, "move, array `out`, dimension 1"),
    ],
)
def test_an_index_out_of_bounds_spoils_only_what_depends_on_it(jit_device, source, target, message):
    x, bad, good = bz.ones(3, 2, device=jit_device), *[bz.zeros(2, 5, device=jit_device) for _ in range(2)]
    kernels.move[1, 1](good, x, 2, 4)
    kernels.move[1, 1](bad, x, source, target)
    total = bad.sum()
    with pytest.raises(IndexError, match=message):
        total.item()
    assert (good.sum().item(), x.sum().item()) == (1, 6)


def test_shared_arrays_and_atomics_are_checked(jit_device):
    counts = bz.zeros(4, device=jit_device)
    kernels.histogram[1, 32](counts, bz.tensor([1, 4], device=jit_device), 4)
    with pytest.raises(IndexError, match=r"histogram, shared array of line \d+, dimension 0: .* size 4"):
        counts.tolist()


def test_a_write_is_noticed_by_autodiff(jit_device):
    x, weight = bz.ones(3, device=jit_device), bz.ones(3, device=jit_device, requires_grad=True)
    loss = (x * weight).sum()
    with pytest.raises(RuntimeError, match="axpy: the kernel writes to `y`, which requires grad"):
        kernels.axpy[1, 3](weight, x, 1)
    with bz.no_grad():
        kernels.axpy[1, 3](weight, x, 1)
    assert weight.tolist() == [2, 2, 2]
    kernels.axpy[1, 3](x, weight, 1)
    assert not x.requires_grad
    with pytest.raises(RuntimeError, match="inplace"):
        loss.backward()


def test_tuning_races_once_for_each_bucket_and_writes_once(jit_device, monkeypatch):
    @bz.kernel(configs=[lang.Config(32, each=1), lang.Config(64, each=2)])
    def increment(x: lang.Array[1], used: lang.Array[0], each: lang.Constant):
        for i in range(lang.global_index() * each, min(x.shape[0], (lang.global_index() + 1) * each)):
            x[i] += 1
        used[()] = each * lang.block_size()

    problems = []

    def last(problem, candidates, prepare):
        problems.append(problem)
        assert all(prepare(candidate)() > 0 for candidate in candidates)
        return candidates[-1]

    def run(size):
        x, used = bz.zeros(size, device=jit_device), bz.zeros((), device=jit_device)
        increment[lambda config: lang.ceil_div(size, config.threads * config.each)](x, used)
        assert x.tolist() == [1] * size
        return used.item()

    assert run(300) in (32, 128)
    monkeypatch.setattr(autotune, "choose", last)
    assert [run(size) for size in (1000, 1000, 990, 5000)] == [128] * 4
    assert len(problems) == len(set(problems)) == 2
    with pytest.raises(TypeError, match="the configurations set `each`"):
        increment[1](bz.zeros(1), bz.zeros(()), each=4)
