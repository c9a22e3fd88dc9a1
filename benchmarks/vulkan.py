"""One GPU through `wgpu`, beside the same GPU through `cuda` and cuBLAS.

Each figure is the best of five bursts of steps, with one wait at the end of a burst. Needs torch, for cuBLAS.
"""

import argparse

import torch
from timing import best_seconds

import brazier as bz

F = bz.nn.functional
CALLS, BURSTS = 20, 5
#: Each formula, with the arrays that it reads and writes.
FORMULAS = {
    "x + y": (lambda x, y: x + y, 3),
    "silu(x) * y + x": (lambda x, y: F.silu(x) * y + x, 3),
    "gelu by hand": (lambda x, _: 0.5 * x * (1 + bz.tanh(0.79788456 * (x + 0.044715 * x * x * x))), 2),
}


def on(device, function, shape):
    x, y = bz.randn(shape, device=device), bz.randn(shape, device=device)
    return best_seconds(lambda: function(x, y), bz.flush, bz.synchronize, CALLS, BURSTS)


def by_cublas(size):
    torch.backends.cuda.matmul.allow_tf32 = False
    x, y = torch.randn(size, size, device="cuda"), torch.randn(size, size, device="cuda")
    return best_seconds(lambda: x @ y, lambda: None, torch.cuda.synchronize, CALLS, BURSTS)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", default="vulkan")
    parser.add_argument("--elements", type=int, default=1 << 27)
    options = parser.parse_args()
    for name, (function, arrays) in FORMULAS.items():
        ours, cuda = (
            4e-9 * arrays * options.elements / on(d, function, options.elements) for d in (options.device, "cuda")
        )
        print(f"{name:18}{ours:8.0f} GB/s     cuda {cuda:6.0f}  {ours / cuda:4.0%}")
    for size in (2048, 4096, 8192):
        ours, cublas = (
            2e-12 * size**3 / each for each in (on(options.device, bz.matmul, (size, size)), by_cublas(size))
        )
        print(f"matmul {size:<11}{ours:8.1f} TFLOP/s  cuBLAS {cublas:4.1f}  {ours / cublas:4.0%}")


if __name__ == "__main__":
    main()
