"""Products with a weight matrix."""

from __future__ import annotations

from typing import Any

from brazier._core.errors import ShapeError
from brazier._core.mode import MODE
from brazier._core.native import native
from brazier._ops import products
from brazier._ops.elementwise import cast, widen
from brazier._ops.signature import signature_of, spec_of
from brazier._tensor.autocasting import product_dtype
from brazier._tensor.base import apply
from brazier._tensor.packed import PackedCell, is_quantized, is_transpose
from brazier._tensor.tensor import Tensor


@native
def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`input @ weight.T + bias`, for an input of (..., in) and a weight of (out, in) or (in,)."""
    if type(getattr(weight, "_cell", None)) is PackedCell and _is_packed_matrix(weight):
        operands, spec = [input] if bias is None else [input, bias], weight._spec
        if MODE.interceptors:  # Autocast sees only the packed words, which it cannot convert.
            operands = [cast(x, product_dtype(x)) if isinstance(x, Tensor) else x for x in operands]
            spec = spec_of(spec.shape, product_dtype(weight), spec.device)
        if all(isinstance(x, Tensor) and x._spec.dtype is spec.dtype for x in operands):
            signature_of(products.linear, (), operands[0]._spec, spec, *[x._spec for x in operands[1:]])  # Checks.
            return weight._cell.linear(*operands)  # type: ignore[attr-defined]
    try:
        if bias is None:
            return apply(products.linear, (), input, weight)
        return apply(products.linear, (), input, weight, bias)
    except ShapeError:  # A vector is rare, so the usual call does not pay for looking.
        if weight.ndim != 1:
            raise
    return linear(input, weight.unsqueeze(0), bias).squeeze(-1)


def _is_packed_matrix(weight: Any) -> bool:
    """For a weight with a packed cell: whether its rows are the packed ones."""
    if weight._node is not None or len(weight._spec.shape) != 2:
        return False
    return is_transpose(weight) if weight._cell.layout == "transposed" else weight._view is None


def reads_packed(weight: Tensor) -> bool:
    return is_quantized(weight) and _is_packed_matrix(weight)


def bilinear(input1: Tensor, input2: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`input1 @ weight[n] @ input2 + bias[n]` for each n, with inputs of (..., in1) and (..., in2)."""
    if weight.shape[1:] != input1.shape[-1:] + input2.shape[-1:] or input1.shape[:-1] != input2.shape[:-1]:
        raise ShapeError(
            f"bilinear: the inputs {tuple(input1.shape)} and {tuple(input2.shape)} and the weight "
            f"{tuple(weight.shape)} do not fit. They must be (..., in1), (..., in2) and (out, in1, in2)."
        )
    halves = linear(input2, weight.flatten(0, 1)).unflatten(-1, weight.shape[:2])
    result = (widen(halves) * input1.unsqueeze(-2)).sum(-1)
    return cast(result if bias is None else result + bias, halves.dtype)
