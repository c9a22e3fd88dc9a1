"""One program at several sizes in turn, forward and backward. Each run may use the plan of those before it."""

import pytest

import brazier as bz
from brazier.nn import functional as F
from tests.conformance.compare import assert_close
from tests.jit.tools import normal


def product(make, rows, inner, columns):
    return (make(rows, inner) @ make(inner, columns) + make(columns)).sin()


def product_of_a_narrow_transposed_slice(make, rows):
    return make(512, 400)[:, :rows].T @ make(512, 64)


def convolution(make, channels, height):
    return F.conv2d(make(2, channels, height, 9), make(5, channels, 3, 3), make(5), stride=(2, 1), padding=1)


def pooling(make, width):
    return F.max_pool2d(make(2, 3, 5, width), 3, 2, 1, ceil_mode=True).flatten(1)


def causal_attention(make, length):
    query, key, value = (make(2, length, 3, 12).transpose(1, 2) for _ in range(3))
    return F.scaled_dot_product_attention(query, key, value, is_causal=True)


def masked_attention(make, queries, keys):
    mask = make(queries, keys).detach() > 0.3
    return F.scaled_dot_product_attention(make(2, queries, 8), make(2, keys, 8), make(2, keys, 5), mask)


def long_sums(make, length):
    x = make(length, 3)
    return x.mean(0) + x.amax()


def rows_of_a_table(make, entries, count):
    table = make(entries, 6)
    return F.embedding(bz.arange(count, device=table.device) * 7 % entries, table).softmax(-1)


SIZES = {
    product: [(3, 5, 4), (2, 2, 2), (400, 600, 70), (2, 1030, 3)],
    product_of_a_narrow_transposed_slice: [(3,), (2,), (50,)],
    convolution: [(70, 12), (3, 5), (2, 3), (130, 7)],
    pooling: [(7,), (6,), (20,), (2,)],
    causal_attention: [(3,), (2,), (200,), (65,)],
    masked_attention: [(130, 100), (64, 97), (2, 2)],
    long_sums: [(70001,), (140000,), (65537,), (2,)],
    rows_of_a_table: [(5, 5), (6, 6), (300, 2), (2, 300)],
}


def results(function, sizes, device):
    leaves = []

    def make(*shape):
        leaves.append(normal(device, *shape, seed=len(leaves)).requires_grad_())
        return leaves[-1]

    out = function(make, *sizes)
    out.backward(normal(device, *out.shape))
    return [out.detach().numpy(), *[leaf.grad.numpy() for leaf in leaves if leaf.grad is not None]]


@pytest.mark.parametrize("function", SIZES, ids=lambda function: function.__name__)
def test_sizes_that_change(function, jit_device):
    for sizes in SIZES[function]:
        for actual, expected in zip(*(results(function, sizes, each) for each in (jit_device, "numpy")), strict=True):
            assert_close(actual, expected, summed=True, slack=50, label=str(sizes))


def test_a_trace_that_is_too_long_for_one_plan(jit_device):
    def counted(device):
        x = bz.arange(5, device=device)
        early = x * 3
        for n in range(1100):
            x = x.flip(0) + n
        return (x + early).tolist()

    assert counted(jit_device) == counted("numpy")
