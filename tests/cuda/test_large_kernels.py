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
    "pipelined causal attention": (causal, *[(3, 44, 520, 128)] * 3),
    "pipelined causal attention with more keys": (causal, (66, 2, 250, 72), (66, 2, 400, 72), (66, 2, 400, 40)),
    "pipelined causal attention with fewer keys": (causal, (33, 2, 500, 128), *[(33, 2, 330, 128)] * 2),
    "pipelined masked attention": (masked, (2, 66, 250, 64), *[(2, 66, 530, 64)] * 2),
    "pipelined attention with narrow heads": (
        F.scaled_dot_product_attention,
        (22, 3, 380, 64),
        *[(22, 3, 250, 64)] * 2,
    ),
    "masked attention": (masked, (2, 3, 150, 33), (2, 3, 97, 33), (2, 3, 97, 33)),
    "batch norm": (lambda x, w: F.batch_norm(x, None, None, w, None, True), (32, 24, 20, 20), (24,)),
    "layer norm": (lambda x, w: F.layer_norm(x, (768,), w), (4100, 768), (768,)),
    "layer norm before a product": (lambda x, w: F.layer_norm(x, (768,)) @ w, (4100, 768), (768, 64)),
    "convolution of a formula": (lambda x, w: F.conv2d(x.tanh(), w, padding=1), (16, 64, 48, 48), (32, 64, 3, 3)),
    "long softmax": (lambda x: x.log_softmax(1), (70, 50257)),
    "long softmax of a sum": (lambda x, y: (x + y).softmax(1) * 1000, (300, 20000), (300, 20000)),
    "long layer norm": (lambda x, w: F.layer_norm(x, (20001,), w), (300, 20001), (20001,)),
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


@pytest.mark.parametrize("dtype", [bz.float16, bz.bfloat16], ids=str)
@pytest.mark.parametrize("scale", [-0.3, 0.0, 1.0, 1e9])
def test_pipelined_attention_takes_any_scale(scale, dtype):
    # Whole numbers make the scores exact, so that a huge scale leaves no doubt about the greatest.
    q, k, v = (bz.randint(-4, 5, (132, 1, 256, 64), device="cpu").to(dtype) for _ in range(3))
    actual, expected = (
        F.scaled_dot_product_attention(*[x.to(*place) for x in (q, k, v)], is_causal=True, scale=scale).float().numpy()
        for place in (("cuda", dtype), ("cpu", bz.float64))
    )
    np.testing.assert_allclose(actual, expected, rtol=0, atol=0.05)


def test_pipelined_attention_follows_changing_sizes():
    for count, length in ((140, 250), (150, 500), (133, 380), (200, 129), (3, 256), (140, 640)):
        inputs = [bz.randn(count, 1, length, 64, device="cpu").bfloat16() for _ in range(3)]
        actual, expected = causal(*[x.cuda() for x in inputs]).cpu(), causal(*[x.float() for x in inputs])
        np.testing.assert_allclose(actual.float().numpy(), expected.numpy(), rtol=0, atol=0.03)


def test_a_nan_stays_in_its_own_head():
    q, k, v = (bz.randn(264, 1, 256, 64, device="cuda").bfloat16() for _ in range(3))
    v[:132] = float("nan")
    spoiled = causal(q, k, v).isnan().flatten(1)
    assert spoiled[:132].all() and not spoiled[132:].any()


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
