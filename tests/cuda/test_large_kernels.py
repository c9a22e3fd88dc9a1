"""The GPU's kernels at sizes where it picks its largest tiles, splits and teams, against the cpu device."""

import numpy as np
import pytest

import brazier as bz

pytestmark = pytest.mark.skipif(not bz.cuda.is_available(), reason="there is no NVIDIA GPU, or no `cuda` extra")
F = bz.nn.functional


def causal(q, k, v):
    return F.scaled_dot_product_attention(q, k, v, is_causal=True)


def masked(q, k, v):
    mask = bz.arange(k.shape[-2], device=k.device) % 3 != bz.arange(q.shape[-2], device=q.device)[:, None] % 5
    return F.scaled_dot_product_attention(q, k, v, mask)


CASES = {
    "matmul": (bz.matmul, (1500, 520), (520, 1800)),
    "matmul of odd sizes": (bz.matmul, (3, 301, 203), (3, 203, 257)),
    "matmul with a long inner dimension": (lambda a, b: a.T @ b / 100, (16384, 72), (16384, 40)),
    "matmul with few, odd columns": (lambda a, b: a @ b, (40001, 64), (64, 10)),
    "strided convolution": (lambda x, w: F.conv2d(x, w, stride=2, padding=1), (16, 32, 40, 40), (64, 32, 3, 3)),
    "convolution of three channels": (lambda x, w: F.conv2d(x, w, stride=2, padding=3), (4, 3, 64, 64), (16, 3, 7, 7)),
    "causal attention": (causal, *[(8, 16, 300, 64)] * 3),
    "causal attention in long steps": (causal, *[(6, 12, 250, 64)] * 3),
    "masked attention in long steps": (masked, (2, 3, 200, 32), (2, 3, 330, 32), (2, 3, 330, 32)),
    "causal attention with wide heads": (causal, *[(4, 32, 270, 128)] * 3),
    "causal attention with more keys": (causal, (2, 3, 70, 40), (2, 3, 200, 40), (2, 3, 200, 24)),
    "masked attention": (masked, (2, 3, 150, 33), (2, 3, 97, 33), (2, 3, 97, 33)),
    "batch norm": (lambda x, w: F.batch_norm(x, None, None, w, None, True), (32, 24, 20, 20), (24,)),
    "layer norm": (lambda x, w: F.layer_norm(x, (768,), w), (4100, 768), (768,)),
    "layer norm before a product": (lambda x, w: F.layer_norm(x, (768,)) @ w, (4100, 768), (768, 64)),
    "convolution of a formula": (lambda x, w: F.conv2d(x.tanh(), w, padding=1), (16, 64, 48, 48), (32, 64, 3, 3)),
    "long softmax": (lambda x: x.log_softmax(1), (70, 50257)),
    "cross entropy": (
        lambda x: F.cross_entropy(x, bz.arange(70, device=x.device) * 700, reduction="none"),
        (70, 50304),
    ),
    "sum of few, long columns": (lambda x: x.sum(0) / 30, (1000, 72)),
    "growing cache": (lambda a, b: bz.cat([a, b], 2).sum(3), (2, 12, 33, 64), (2, 12, 1, 64)),
}


@pytest.mark.parametrize(("dtype", "tolerance"), [(bz.float32, 2e-5), (bz.float16, 3e-3), (bz.bfloat16, 2e-2)], ids=str)
@pytest.mark.parametrize("name", CASES)
def test_values_and_gradients(name, dtype, tolerance):
    function, *shapes = CASES[name]
    inputs = [bz.randn(shape, device="cpu").to(dtype) for shape in shapes]

    def results(device, dtype):
        leaves = [x.to(device, dtype, copy=True).requires_grad_() for x in inputs]
        out = function(*leaves)
        seed = (bz.arange(out.numel(), device=device) % 7 - 3).view(out.shape).to(dtype)
        return [x.detach().float().numpy() for x in (out, *bz.autograd.grad(out, leaves, seed))]

    for actual, expected in zip(results("cuda", dtype), results("cpu", bz.float64), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * np.abs(expected).max())


@pytest.mark.parametrize(
    ("precision", "least", "most"), [("highest", 0, 2e-6), ("high", 2e-6, 1e-4), ("medium", 1e-4, 1e-2)]
)
def test_float32_products_lose_only_the_precision_that_is_given_up(precision, least, most):
    if bz.cuda.get_device_capability() < (8, 0):
        pytest.skip("this GPU has no tensor cores for bfloat16")
    inputs = [bz.randn(shape, device="cpu") for shape in ((400, 301), (301, 512))]

    def results(device, dtype):
        a, b = (x.to(device, dtype, copy=True).requires_grad_() for x in inputs)
        out = a @ b
        return [x.detach().numpy() for x in (out, *bz.autograd.grad(out, (a, b), out.detach()))]

    bz.set_float32_matmul_precision(precision)
    try:
        pairs = zip(results("cuda", bz.float32), results("cpu", bz.float64), strict=True)
    finally:
        bz.set_float32_matmul_precision("highest")
    for actual, expected in pairs:
        assert least <= np.linalg.norm(actual - expected) / np.linalg.norm(expected) < most
