"""Numbers of a few bits each, packed into words along the last dimension, with a scale for each block."""

from __future__ import annotations

import enum
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from brazier import _lang as lang
from brazier._core import dtypes
from brazier._core.dtypes import DType
from brazier._core.shapes import Shape, Size, numel
from brazier._core.sizes import ceil_div
from brazier._ops.creation import positions
from brazier._ops.elementwise import Elementwise, Gradients, cast, widen
from brazier._ops.op import Array, Call, Op, Operand, Result
from brazier._ops.products import linear, matmul
from brazier._ops.views import expand, narrow, reshape, unsqueeze

WORD_BITS = 32


class QuantValue(enum.Enum):
    """What each element is stored as. A symmetric integer leaves its lowest code unused."""

    INT8 = "int8"
    INT8_SYMMETRIC = "int8_symmetric"
    INT4 = "int4"
    INT4_SYMMETRIC = "int4_symmetric"
    INT2 = "int2"
    INT2_SYMMETRIC = "int2_symmetric"
    E4M3 = "e4m3"
    E5M2 = "e5m2"
    E2M1 = "e2m1"

    __hash__ = object.__hash__  # Each recorded op hashes its attributes, and an enum's own hash is slow.

    @property
    def fields(self) -> tuple[int, int] | None:
        """The bits of a float's exponent and mantissa, or None for an integer."""
        return (int(self.value[1]), int(self.value[3])) if self.value.startswith("e") else None

    @property
    def bits(self) -> int:
        return int(self.value[3]) if self.fields is None else 1 + sum(self.fields)

    @property
    def per_word(self) -> int:
        return WORD_BITS // self.bits

    @property
    def highest(self) -> float:
        return {"e4m3": 448, "e5m2": 57344, "e2m1": 6}.get(self.value, (1 << self.bits - 1) - 1)

    @property
    def lowest(self) -> float:
        return -self.highest - (self.fields is None and not self.value.endswith("symmetric"))

    @property
    def numbers(self) -> Array:
        """What each code stands for, in float32."""
        codes = np.arange(1 << self.bits)
        sign, magnitude = np.divmod(codes, len(codes) // 2)
        if self.fields is None:
            numbers = codes - sign * len(codes)
        else:
            exponent, fraction = np.divmod(magnitude, 1 << self.fields[1])
            power = np.maximum(exponent, 1) + 1 - (1 << self.fields[0] - 1)
            numbers = (1.0 - 2 * sign) * np.ldexp((exponent > 0) + fraction / (1 << self.fields[1]), power)
        return numbers.astype(np.float32)


class Packing(NamedTuple):
    value: QuantValue
    #: For each dimension, how many positions share a scale.
    block: Shape


class Unpack(Elementwise):
    """`unpack(word, position)`: the number in one field of an int32, counted from the lowest bits."""

    arity = 2
    differentiable = False
    cost = 3

    def operand_types(self, word: Any, position: Any) -> list[DType]:
        return [dtypes.int32, dtypes.int32]

    def infer(self, word: Any, position: Any, value: QuantValue) -> Result:
        return super().infer(word, position)[0], dtypes.float32

    def reference(self, word: Array, position: Array, value: QuantValue) -> Array:
        return value.numbers[(word >> position * value.bits) & (1 << value.bits) - 1]

    def lower(self, word: lang.Value, position: lang.Expr, value: QuantValue) -> lang.Value:
        spare = WORD_BITS - value.bits
        top = word << spare - position * value.bits
        if value.fields is None:
            return (top >> spare).to(dtypes.float32)
        bias, mantissa = (1 << value.fields[0] - 1) - 1, value.fields[1]
        magnitude = (top >> spare) & (1 << value.bits - 1) - 1
        normal = ((magnitude << 23 - mantissa) + (127 - bias << 23)).bitcast(dtypes.float32)
        # Not through float32's subnormals, which some processors multiply a hundred times more slowly.
        small = magnitude.to(dtypes.float32) * math.ldexp(1, 1 - bias - mantissa)
        unsigned = lang.where(magnitude < 1 << mantissa, small, normal)
        return (unsigned.bitcast(dtypes.int32) | (top & -1 << 31)).bitcast(dtypes.float32)


def spread(scales: Operand, block: Shape, shape: Shape) -> Any:
    """The scale of each element of `shape`."""
    counts = scales.shape
    repeated = reshape(scales, [size for count in counts for size in (count, 1)])
    repeated = expand(repeated, [size for pair in zip(counts, block, strict=True) for size in pair])
    repeated = reshape(repeated, [count * size for count, size in zip(counts, block, strict=True)])
    for dim, size in enumerate(shape):
        repeated = narrow(repeated, dim, 0, size)
    return repeated


class Dequantize(Op):
    """`dequantize(words, scales)`: the numbers that they stand for, in float32."""

    differentiable = False

    def infer(self, words: Any, scales: Any, packing: Packing, length: Size) -> Result:
        return (*words.shape[:-1], *length), dtypes.float32

    def decompose(self, words: Operand, scales: Operand, packing: Packing, length: Size) -> Any:
        count, shape = packing.value.per_word, (*words.shape[:-1], *length)
        codes = UNPACK(unsqueeze(words, -1), positions(words, count, dtype=dtypes.int32), attrs=(packing.value,))
        codes = narrow(reshape(codes, (*shape[:-1], words.shape[-1] * count)), len(shape) - 1, 0, length[0])
        return codes * spread(cast(scales, dtypes.float32), packing.block, shape)


class QuantizedLinear(Op):
    """`quantized_linear(x, words, scales, [bias])`. Only the packed weight is saved for the gradient."""

    saves = ((1, 2),)

    def infer(self, x: Any, words: Any, *_: Any) -> Result:
        return (*x.shape[:-1], words.shape[0]), x.dtype

    def flops(self, x: Any, words: Any, *_: Any) -> int:
        return 2 * numel(x.shape) * words.shape[0]

    def decompose(self, x: Operand, words: Operand, scales: Operand, *args: Any) -> Any:
        *bias, packing = args
        weight = DEQUANTIZE(words, scales, attrs=(packing, Size(x.shape[-1:])))
        return linear(x, *[cast(each, x.dtype) for each in (weight, *bias)])

    def gradient(self, call: Call, grad: Operand, packing: Packing) -> Gradients:
        x, words, scales, *bias = call.inputs
        by_x = None
        if call.needs[0]:
            # One more dimension makes it another node than the forward pass's, which would be kept until now.
            weight = DEQUANTIZE(unsqueeze(words, 0), unsqueeze(scales, 0), attrs=batched(packing, 1, x.shape[-1]))
            by_x = matmul(grad, reshape(cast(weight, x.dtype), weight.shape[1:]))
        return [by_x, None, None, *[grad for _ in bias]]


def batched(packing: Packing, block: int, length: Any) -> tuple[Packing, Size]:
    """The attributes of `dequantize`, for operands with one more dimension in front."""
    return packing._replace(block=(block, *packing.block)), Size((length,))


def finished(product: Operand, x: Operand, bias: Sequence[Operand]) -> Any:
    """The result of `quantized_linear`, from the widened product."""
    product = reshape(product, (*x.shape[:-1], product.shape[-1]))
    return cast(product + widen(bias[0]) if bias else product, x.dtype)


def block_counts(shape: Shape, block: Shape) -> Shape:
    return tuple(ceil_div(size, each) for size, each in zip(shape, block, strict=True))


UNPACK = Unpack("unpack")
DEQUANTIZE = Dequantize("dequantize")
QUANTIZED_LINEAR = QuantizedLinear("quantized_linear")
