"""A shader of one's own: `relu(a @ b + bias)` from a template of WGSL, with its gradient.

python examples/custom_wgsl.py [wgpu | vulkan | metal]
"""

import sys

import brazier as bz

SIDE = 16
matmul_bias_relu = bz.WgslKernel("""
@group(0) @binding(0) var<storage, read_write> out: array<$real>;
@group(0) @binding(1) var<storage, read> a: array<$real>;
@group(0) @binding(2) var<storage, read> b: array<$real>;
@group(0) @binding(3) var<storage, read> bias: array<$real>;
@group(0) @binding(4) var<uniform> sizes: vec3<u32>;  // rows, depth, columns

@compute @workgroup_size($side, $side)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
  if (id.y >= sizes.x || id.x >= sizes.z) { return; }
  var total = bias[id.x];
  for (var k = 0u; k < sizes.y; k++) {
    total += a[id.y * sizes.y + k] * b[k * sizes.z + id.x];
  }
  out[id.y * sizes.z + id.x] = max(total, $real(0));
}
""")


class LinearRelu(bz.autograd.Function):
    @staticmethod
    def forward(ctx, x, weight, bias):
        (rows, depth), columns = x.shape, weight.shape[1]
        out = x.new_empty(rows, columns)
        blocks = bz.lang.ceil_div(columns, SIDE), bz.lang.ceil_div(rows, SIDE)
        matmul_bias_relu[blocks](out, x, weight, bias, (rows, depth, columns), real=x.dtype, side=SIDE)
        ctx.save_for_backward(x, weight, out)
        return out

    @staticmethod
    def backward(ctx, grad):
        x, weight, out = ctx.saved_tensors
        grad = grad * (out > 0)
        return grad @ weight.t(), x.t() @ grad, grad.sum(0)


def main(device="wgpu"):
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
