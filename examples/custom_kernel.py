"""A kernel of one's own: `relu(x @ weight + bias)` in one launch, with its gradient.

python examples/custom_kernel.py [device]
"""

import sys

import brazier as bz
from brazier import lang

Matrix = lang.Array[bz.float32, 2]


@bz.kernel(configs=[lang.Config(threads=(tile, tile), tile=tile) for tile in (16, 8, 32)])
def tiled_matmul(out: Matrix, a: Matrix, b: Matrix, bias: lang.Array[1], finish: lang.Constant, tile: lang.Constant):
    """`out = finish(a @ b + bias)`. A block computes one square of `out`, and a thread one element of it."""
    across, down = lang.thread_index(0), lang.thread_index(1)
    column, row = lang.global_index(0), lang.global_index(1)
    (rows, depth), columns = a.shape, b.shape[1]
    # Each element is fetched once, and then read from shared memory by `tile` threads.
    a_tile, b_tile = lang.shared((tile, tile)), lang.shared((tile, tile))
    total = 0.0
    for start in range(0, depth, tile):
        # Threads past the edge of `out` stay, since the others need what they fetch.
        a_tile[down, across] = a[row, start + across] if row < rows and start + across < depth else 0.0
        b_tile[down, across] = b[start + down, column] if start + down < depth and column < columns else 0.0
        lang.barrier()
        for k in lang.unroll(tile):
            total = lang.fma(a_tile[down, k], b_tile[k, across], total)
        lang.barrier()
    if row < rows and column < columns:
        out[row, column] = finish(total + bias[column])


def relu(x):
    return lang.where(x < 0.0, 0.0, x)


def identity(x):
    return x


def matmul(a, b, bias=None, finish=identity):
    if a.shape[1] != b.shape[0]:
        raise ValueError(f"Cannot multiply {tuple(a.shape)} by {tuple(b.shape)}.")
    rows, columns = a.shape[0], b.shape[1]
    out = bz.empty(rows, columns, device=a.device)
    bias = bz.zeros(columns, device=a.device) if bias is None else bias

    def blocks(config):
        return lang.ceil_div(columns, config.tile), lang.ceil_div(rows, config.tile)

    tiled_matmul[blocks](out, a, b, bias, finish)
    return out


class LinearRelu(bz.autograd.Function):
    @staticmethod
    def forward(ctx, x, weight, bias):
        out = matmul(x, weight, bias, relu)
        ctx.save_for_backward(x, weight, out)
        return out

    @staticmethod
    def backward(ctx, grad):
        x, weight, out = ctx.saved_tensors
        grad = grad * (out > 0)
        # An array carries its strides, so the same kernel reads the transposes where they lie.
        return matmul(grad, weight.t()), matmul(x.t(), grad), grad.sum(0)


def main(device="cpu"):
    inputs = [bz.randn(shape, device=device, requires_grad=True) for shape in ((100, 70), (70, 50), (50,))]
    x, weight, bias = inputs
    ours, builtin = (
        [out, *bz.autograd.grad(out.square().mean(), inputs)]
        for out in (LinearRelu.apply(x, weight, bias), (x @ weight + bias).relu())
    )
    for name, actual, expected in zip(("out", "x.grad", "weight.grad", "bias.grad"), ours, builtin, strict=True):
        print(f"{name:12} differs from the built-in ops by at most {(actual - expected).abs().max().item():.1e}")


if __name__ == "__main__":
    main(*sys.argv[1:])
