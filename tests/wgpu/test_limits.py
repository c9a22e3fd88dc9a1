"""Work that does not fit an adapter's limits as it comes."""

import os
import subprocess
import sys

import numpy as np
import pytest

import brazier as bz


def test_a_kernel_reads_more_buffers_than_there_are_bindings(wgpu, rng):
    arrays = rng.standard_normal((70, 33), np.float32)
    parts = [bz.tensor(each, device=wgpu) for each in arrays]
    np.testing.assert_allclose(sum(parts).numpy(), arrays.sum(0), atol=1e-5)
    np.testing.assert_array_equal(bz.stack(parts).numpy(), arrays)


@pytest.mark.wide
def test_a_tensor_is_larger_than_one_binding_and_one_row_of_blocks(wgpu):
    count = (1 << 25) + 12345
    x = bz.arange(count, dtype=bz.int32, device=wgpu)
    bz.synchronize()
    y = x.flip(0) - x
    assert y[[0, 1 << 25, -1]].tolist() == [count - 1, count - 1 - (2 << 25), 1 - count]
    assert y.sum().item() == 0


def test_neighbours_in_one_word_are_all_stored(wgpu):
    for dtype in (bz.bool, bz.uint8, bz.int16, bz.float16, bz.bfloat16):
        places = bz.arange(0, 1001, 3, device=wgpu)
        x = bz.zeros(1001, dtype=dtype, device=wgpu).index_fill(0, places, 1)
        assert x.long().tolist() == [int(n % 3 == 0) for n in range(1001)]


def test_integers_have_64_bits(wgpu, rng):
    a, b = rng.integers(-(1 << 62), 1 << 62, (2, 200))
    b >>= rng.integers(0, 55, 200)
    x, y = bz.tensor(a, device=wgpu), bz.tensor(b, device=wgpu)
    found = bz.stack([x + y, x - y, x * y, x // y, x % y, x >> 37, x << 37, (x < y).long()])
    np.testing.assert_array_equal(found.numpy(), [a + b, a - b, a * b, a // b, a % b, a >> 37, a << 37, a < b])


_TRAINS = """
import brazier as bz
assert not bz.device("wgpu").supports_dtype(bz.float64)
losses = []
for device in ("numpy", "wgpu"):
    bz.manual_seed(0)
    model = bz.nn.TransformerEncoderLayer(16, 2, 32, batch_first=True, device=device)
    optimizer, x = bz.optim.AdamW(model.parameters()), bz.linspace(-3, 3, 160, device=device).view(2, 5, 16).sin()
    for _ in range(2):
        optimizer.zero_grad()
        (loss := (model(x) - x).square().mean()).backward()
        optimizer.step()
    losses.append(loss.item())
assert abs(losses[0] - losses[1]) < 1e-5, losses
"""


@pytest.mark.wide
def test_a_transformer_trains_on_the_least_that_webgpu_promises(wgpu):
    environment = {**os.environ, "BRAZIER_WGPU_PORTABLE": "1"}
    done = subprocess.run([sys.executable, "-c", _TRAINS], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_spare_threads_do_not_report_an_index_that_a_result_has_replaced(wgpu):
    """The result lies where the dead indices did, and the last block has threads to spare, which read them again."""
    table = bz.arange(1000, 1010, device=wgpu)
    assert table[bz.tensor([3] * 5, device=wgpu)].tolist() == [1003] * 5


@pytest.mark.wide
@pytest.mark.skipif(sys.platform != "linux", reason="it is about Linux's loader")
def test_opening_an_adapter_makes_no_llvm_global(wgpu):
    code = "import brazier, ctypes as c; brazier.ones(1, device='wgpu'); print(hasattr(c.CDLL(None), 'LLVMShutdown'))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
