"""A small program for each family of kernels, and a way to plan it for hardware that is not here."""

import brazier as bz
from brazier._backends.trace import Trace
from brazier._fusion import planner
from brazier.nn import functional as F
from examples import custom_kernel


def with_gradients(result, *inputs):
    return [result, *bz.autograd.grad(result.float().square().sum(), inputs)]


def _custom(x):
    out, tile = bz.empty(40, 40), 8
    kernel = bz.kernel(custom_kernel.tiled_matmul.__wrapped__)
    kernel[(5, 5), (tile, tile)](out, x, x.t(), bz.zeros(40), custom_kernel.relu, tile)
    return [out]


def _updates(new):
    weights = [new(size) for size in (4, 300, 1028, 2048, 7, 9, 515)]
    return [weight - 0.5 * weight.sin() for weight in weights]


FAMILIES = {
    "elementwise": lambda new: [new(512, 1024).tanh() * 2 + bz.rand(1024), (new(7, 5) > 0).long() // 3],
    "bundle": _updates,
    "rows": lambda new: [new(64, 768).softmax(1), new(3, 50257).argmax(1), new(1 << 20).sum()],
    "columns": lambda new: [new(4096, 64).var(0), F.max_pool2d(new(2, 8, 9, 9), 3, 2, 1)],
    "scan": lambda new: [new(3, 1000).cumsum(1)],
    "scatter": lambda new: with_gradients(F.embedding(bz.arange(6), table := new(10, 16)), table),
    "matmul": lambda new: [
        *with_gradients(F.gelu((a := new(256, 128)) @ (b := new(128, 64))), a, b),
        new(5, 7) @ new(7, 3),
    ],
    "odd matmul": lambda new: with_gradients((a := new(301, 259)) @ (b := new(259, 333)), a, b),
    "recurrent": lambda new: with_gradients(new(9, 128) @ (w := new(128, 128)) @ w @ w @ w, w),
    "convolution": lambda new: with_gradients(F.conv2d(x := new(2, 8, 6, 6), w := new(16, 8, 3, 3), padding=1), x, w),
    "quantized": lambda new: [F.linear(new(2, 256), new(24, 256).quantize(bz.quantization.QuantScheme("e2m1", 32)))],
    "sort": lambda new: list(new(3, 1000).sort()),
    "custom": lambda new: _custom(new(40, 24).detach().float()),
    "attention": lambda new: with_gradients(
        F.scaled_dot_product_attention(*[q := new(2, 2, 80, 64)] * 3, is_causal=True), q
    ),
}


def plan_for(target, record, *, may_overwrite=False):
    """The ops are recorded on the cpu device, and then planned as if for other hardware."""
    backend = bz.zeros(1, device="cpu").device._backend
    backend.flush()
    backend._current.trace = trace = Trace()
    try:
        held = record()
    finally:
        backend._current.trace = None
    wanted = [slot for slot, value in enumerate(trace.results) if value() is not None]
    specs, ops = [block.spec for block in trace.inputs], trace.ops()
    sources = [planner.Source(spec, None, may_overwrite) for spec in specs]
    request = planner.Request(backend.device, ops, sources, wanted)
    assert held
    return planner.plan(request, target, planner.sizes_in(specs, [signature for signature, _ in ops]))
