"""What a kernel's body means, on each device."""

import math

import numpy as np
import pytest

import brazier as bz
from brazier import lang
from tests.custom import kernels


@pytest.mark.parametrize("dtype", [bz.float32, bz.float64, bz.float16, bz.bfloat16, bz.int32], ids=str)
def test_threads_past_the_end_return(jit_device, dtype):
    x, y = bz.arange(70, device=jit_device).to(dtype), bz.ones(70, dtype=dtype, device=jit_device)
    kernels.axpy[3, 32](y, x, 2)
    assert y.tolist() == [1 + 2 * n for n in range(70)]


def test_indices_along_three_axes(jit_device):
    out = bz.zeros(2 * 3, 3 * 2, 4 * 8, 5, dtype=bz.int64, device=jit_device)
    kernels.coordinates[(4, 3, 2), (8, 2, 3)](out)
    z, y, x = np.indices(out.shape[:3])
    lane = (x % 8 + 8 * (y % 2) + 16 * (z % 3)) % 32
    np.testing.assert_array_equal(out.numpy(), np.stack([x, y, z, lane, np.full_like(x, 303)], -1))


@pytest.mark.parametrize("threads", [1, 64, 1024])
def test_barriers_in_a_loop(jit_device, rng, threads):
    x = rng.integers(-99, 99, (5, 1500))
    out = bz.zeros(5, dtype=bz.int64, device=jit_device)
    kernels.tree_sum[5, threads](out, bz.tensor(x, device=jit_device))
    assert out.tolist() == x.sum(1).tolist()


@pytest.mark.parametrize("dtype", [bz.float32, bz.float64, bz.int32, bz.int64], ids=str)
def test_warp_sums_and_atomics(jit_device, rng, dtype):
    x = rng.integers(0, 9, 50_001)
    total = bz.full((), 7, dtype=dtype, device=jit_device)
    kernels.warp_total[lang.ceil_div(len(x), 64), 64](total, bz.tensor(x, dtype=dtype, device=jit_device))
    assert total.item() == 7 + x.sum()


@pytest.mark.parametrize("dtype", [bz.int32, bz.float32], ids=str)
def test_atomics_on_shared_memory(jit_device, rng, dtype):
    x, counts = rng.integers(0, 10, 5000), bz.zeros(10, dtype=dtype, device=jit_device)
    kernels.histogram[40, 128](counts, bz.tensor(x, device=jit_device), bins=10)
    assert counts.tolist() == np.bincount(x).tolist()


def one_warp_apart(warp, rounds):
    lanes = np.arange(32)
    value = 32 * warp + lanes
    if rounds < 0:
        return 0 * value
    for step in range(rounds):
        if (warp + step) % 2 == 0:
            value = 2 * value + value[lanes ^ 1]
            if step == 4:
                break
        else:
            for inner in range(warp):
                value = value + value[lanes ^ 4] + inner
        if step > 2 and warp == 3:
            return -value
    return value


@pytest.mark.parametrize("rounds", [[9, 7, 3, 8, -1, 0, 1, 2], [-1, 2, 9, 3, 6, 5, -1, 4]], ids=str)
def test_warps_of_a_block_may_diverge(jit_device, rounds):
    out = bz.zeros(256, dtype=bz.int64, device=jit_device)
    kernels.warps_apart[2, 128](out, bz.tensor(rounds, device=jit_device))
    np.testing.assert_array_equal(out.numpy(), np.concatenate([one_warp_apart(*each) for each in enumerate(rounds)]))


def test_threads_may_return_before_a_barrier(jit_device):
    for blocks in (2, 3, 5, 9, 4):
        x, expected = bz.arange(blocks * 96, device=jit_device), np.arange(blocks * 96).reshape(blocks, 96)
        kernels.reverse_blocks[blocks, 96](x, 40)
        expected[:, :40] = expected[:, 39::-1].copy()
        assert x.tolist() == expected.ravel().tolist()


def test_numbers_have_their_annotated_types(jit_device):
    out = bz.zeros(6, dtype=bz.float64, device=jit_device)
    kernels.numbers[1, 1](out, 2**40 + 1, 0.1, True, e=np.int64(200), d=0.1)
    assert out.tolist() == [2**40 + 1, float(np.float32(0.1)), 1, 0.1, 200, 0.10009765625]


@lang.function
def halvings(x):
    count = 0
    while x > 0.01:
        x, count = x / 2, count + 1
    return count


FUNCTIONS = {
    **{name: (getattr(lang, name), getattr(np, name)) for name in ("exp", "expm1", "log", "log1p", "sqrt")},
    **{name: (getattr(lang, name), getattr(np, name)) for name in ("sin", "cos", "tanh", "floor", "ceil")},
    "erf": (lang.erf, np.vectorize(math.erf)),
    "rsqrt": (lang.rsqrt, lambda x: x**-0.5),
    "pow": (lambda x: lang.pow(x, 1.5), lambda x: x**1.5),
    "fma": (lambda x: lang.fma(x, x, 1), lambda x: x * x + 1),
    "where": (lambda x: lang.where(x > 1, abs(-x), 0), lambda x: x * (x > 1)),
    "cast": (lambda x: lang.cast(-4 * x, bz.int32) // 3, lambda x: np.trunc(-4 * x) // 3),
    "helper": (halvings, lambda x: np.ceil(np.log2(x / 0.01))),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_functions(jit_device, rng, name):
    function, reference = FUNCTIONS[name]
    x, out = rng.uniform(0.1, 3, 200).astype(np.float32), bz.zeros(200, device=jit_device)
    kernels.apply[2, 32](out, bz.tensor(x, device=jit_device), function)
    np.testing.assert_allclose(out.numpy(), reference(x.astype(np.float64)), rtol=1e-6)


def test_integer_division_never_crashes(jit_device):
    x, out = bz.tensor([0, -1, 2, -3], device=jit_device), bz.zeros(4, dtype=bz.int64, device=jit_device)
    kernels.apply[1, 4](out, x, lambda divisor: -(2**63) // divisor)
    assert out.tolist()[2:] == [-(2**63) // 2, -(2**63) // -3]
    kernels.apply[1, 4](out, x, lambda divisor: 7 // divisor * 10 + 7 % divisor)
    assert out.tolist()[1:] == [-70, 31, -32]


def test_bool_arrays(jit_device):
    x = bz.tensor([True, False, False, True, True], device=jit_device)
    kernels.reverse_blocks[1, 5](x, 5)
    assert x.tolist() == [True, True, False, False, True]
