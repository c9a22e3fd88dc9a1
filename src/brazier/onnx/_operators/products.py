"""Products of matrices."""

from __future__ import annotations

import brazier as bz
from brazier import Tensor
from brazier.nn import functional as F
from brazier.onnx._operators.registry import converts


@converts("MatMul")
def matmul(a: Tensor, b: Tensor) -> Tensor:
    return F.linear(a, b.T) if b.is_quantized and b.ndim == 2 else bz.matmul(a, b)  # Only it reads packed weights.


@converts("Gemm")
def gemm(
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    trans_a: int = 0,
    trans_b: int = 0,
    broadcast: int = 1,
) -> Tensor:
    x, weight = a.mT if trans_a and a.ndim > 1 else a, b if trans_b else b.T
    if c is not None and not broadcast and c.shape != (*x.shape[:-1], weight.shape[0]):
        raise bz.ShapeError(f"Gemm: without `broadcast`, C must have the product's shape, not {tuple(c.shape)}.")
    if alpha == beta == 1:
        return F.linear(x, weight, c)
    product = F.linear(x, weight) * alpha
    return (product if c is None or beta == 0 else product + c * beta).to(a.dtype)


@converts("Einsum")
def einsum(*inputs: Tensor, equation: str) -> Tensor:
    return bz.einsum(equation, *inputs).to(inputs[0].dtype)


@converts("Det")
def det(x: Tensor) -> Tensor:
    return bz.linalg.det(x.to(x.dtype.widened)).to(x.dtype)
