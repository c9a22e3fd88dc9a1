"""Attention for one query, which GPUs have a kernel of their own for."""

import numpy as np
import pytest

import brazier as bz
from brazier.nn import functional as F
from tests.jit.tools import counting, normal

TOLERANCES = {bz.float32: 2e-5, bz.bfloat16: 2e-2}


def agree(device, dtype, attend):
    actual, expected = (attend(lambda *s, on=on: normal(on, *s).to(dtype)).float().numpy() for on in (device, "numpy"))
    np.testing.assert_allclose(actual, expected, rtol=0, atol=TOLERANCES[dtype] * np.abs(expected).max())


@pytest.mark.parametrize("dtype", [bz.float32, pytest.param(bz.bfloat16, marks=pytest.mark.wide)], ids=str)
@pytest.mark.parametrize(
    ("keys", "key_depth", "depth"),
    [
        (1500, 40, 24),
        *[pytest.param(*each, marks=pytest.mark.wide) for each in [(1, 64, 64), (77, 8, 128), (300, 256, 256)]],
    ],
)
def test_caches_of_any_length_and_width(keys, key_depth, depth, dtype, jit_device):
    def attend(new):
        key, value = (new(2, keys + 3, 3, size)[:, 3:].transpose(1, 2) for size in (key_depth, depth))
        return F.scaled_dot_product_attention(new(2, 3, 1, key_depth) * 3, key, value)

    agree(jit_device, dtype, attend)


@pytest.mark.parametrize("keys", [pytest.param(50, marks=pytest.mark.wide), 2100])
def test_shared_heads_under_a_mask_that_hides_whole_parts_and_whole_rows(keys, jit_device):
    def attend(new):
        query = new(3, 4, 1, 32)
        limits = bz.tensor([0, 5, keys], device=query.device).view(3, 1, 1, 1)
        mask = bz.arange(keys, device=query.device) < limits
        return F.scaled_dot_product_attention(
            query, new(3, 2, keys, 32), new(3, 2, keys, 32) + 1, mask, enable_gqa=True
        )

    agree(jit_device, bz.float32, attend)


@pytest.mark.wide
def test_a_growing_cache_soon_needs_no_new_plan(jit_device):
    def step(keys):
        agree(
            jit_device, bz.float32, lambda new: F.scaled_dot_product_attention(new(2, 1, 16), *[new(2, keys, 16)] * 2)
        )

    for keys in (1030, 1031, 1032):
        step(keys)
    with counting() as grown:
        step(1033)
        step(3000)
    assert grown["planned"] == 0


@pytest.mark.wide
def test_parts_keep_their_weights_under_a_huge_mask(jit_device):
    def attend(new):
        return F.scaled_dot_product_attention(new(1, 1, 16), *[new(1, 1025, 16)] * 2, new(1, 1025) * 0 - 1e9)

    agree(jit_device, bz.float32, attend)


@pytest.mark.wide
@pytest.mark.parametrize("queries", [1, 5])
def test_the_scale_may_be_a_tensor(queries, jit_device):
    def attend(new):
        query, key = new(2, queries, 16), new(2, 9, 16)
        return F.scaled_dot_product_attention(query, key, key, scale=bz.tensor(0.3, device=key.device))

    agree(jit_device, bz.float32, attend)
