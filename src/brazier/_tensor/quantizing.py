"""From floats to packed values and scales, and back."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal

from brazier._core import dtypes
from brazier._core.errors import DTypeError, ShapeError
from brazier._core.shapes import Shape, numel
from brazier._ops import views
from brazier._ops.creation import positions
from brazier._ops.elementwise import arrange, where
from brazier._ops.quantized import UNPACK, QuantValue, block_counts, spread
from brazier._tensor.base import alias, require_tensor, value_of, wrap
from brazier._tensor.packed import Layout, PackedCell, is_quantized
from brazier._tensor.schemes import QuantScheme

if TYPE_CHECKING:
    from brazier._tensor.tensor import Tensor

Calibration = Literal["min_max", "abs_mean"]


def _floats(op: str, x: Tensor) -> Tensor:
    require_tensor(op, x)
    if not x.dtype.is_floating_point:
        raise DTypeError(f"{op}: takes a floating-point tensor, not {x.dtype}. Convert it with `.float()`.")
    return alias(x).float()


def _in_blocks(x: Tensor, block: Shape) -> Tensor:
    """Each dimension as (blocks, size of a block), with zeros in the last block's spare places."""
    padded = views.pad(x, {dim: (0, -size % block[dim]) for dim, size in enumerate(x.shape)})
    return padded.reshape([size for pair in zip(block_counts(x.shape, block), block, strict=True) for size in pair])


def compute_range(x: Tensor, scheme: QuantScheme, calibration: Calibration = "min_max") -> tuple[Tensor, Tensor]:
    """The interval that each block's values should cover, which includes zero.

    `min_max` clips nothing. `abs_mean` is the mean magnitude either way, as suits ternary weights.
    """
    if calibration not in ("min_max", "abs_mean"):
        raise ValueError(f"compute_range: calibration must be 'min_max' or 'abs_mean', not {calibration!r}.")
    x, inside = _floats("compute_range", x), tuple(range(1, 2 * x.ndim, 2))
    block = scheme._packing(x.shape).block
    blocks = _in_blocks(x, block)
    if calibration == "min_max":
        return blocks.amin(inside).clamp(max=0), blocks.amax(inside).clamp(min=0)
    mean = blocks.abs().sum(inside) / _in_blocks(x.new_ones(x.shape), block).sum(inside)
    return -mean, mean


def compute_scales(low: Tensor, high: Tensor, scheme: QuantScheme) -> Tensor:
    """The float32 scales that stretch the scheme's values over those intervals.

    Full-range integers have one more negative value. Their scale is negative where that puts it to use.
    """
    low, high, value = _floats("compute_scales", low), _floats("compute_scales", high), scheme.value
    if value.lowest == -value.highest or isinstance(scheme.scale_dtype, QuantValue):
        return (high / value.highest).maximum(low / value.lowest)
    return where(high > -low, high, low) / value.lowest


def _float_codes(magnitudes: Tensor, value: QuantValue, rounded: Callable[[Tensor], Tensor]) -> Tensor:
    exponent_bits, mantissa_bits = value.fields or (0, 0)
    least, magnitudes = 129 - (1 << exponent_bits - 1), magnitudes.clamp(max=value.highest)
    exponents = (magnitudes.view(dtypes.int32) >> 23).clamp(min=least)
    steps = ((exponents - mantissa_bits) << 23).view(dtypes.float32)
    return ((exponents - least) << mantissa_bits) + rounded(magnitudes / steps).int()


def _stored_scales(scales: Tensor, dtype: Any) -> tuple[Tensor, Tensor]:
    """As they are stored, and as they are then read. They round away from zero, so that no value is clipped."""
    if isinstance(dtype, QuantValue):
        codes = _float_codes(scales.abs(), dtype, lambda x: x.ceil()).to(dtypes.uint8)
        return codes, UNPACK(codes, 0, attrs=(dtype,))
    if dtype is not dtypes.float32:
        nearest = scales.to(dtype)
        scales = (nearest.view(dtypes.int16) + (nearest.float().abs() < scales.abs())).view(dtype)
    return scales, scales.float()


def _words(x: Tensor, value: QuantValue) -> Tensor:
    x = x.nan_to_num(0.0)  # From a scale of 0, or from one that is not finite and so spoils its block anyway.
    if value.fields is None:
        codes = x.clamp(value.lowest, value.highest).round().int() & (1 << value.bits) - 1
    else:
        codes = _float_codes(x.abs(), value, lambda x: x.round()) | x.signbit().int() << value.bits - 1
    fields = _in_blocks(codes, (*[1] * (x.ndim - 1), value.per_word))
    shifts = positions(x, value.per_word, dtype=dtypes.int32) * value.bits
    return (fields << shifts).sum(-1).int().reshape(fields.shape[::2])


def quantize(
    x: Tensor,
    scheme: QuantScheme,
    scales: Tensor | None = None,
    *,
    calibration: Calibration = "min_max",
    column_scales: Tensor | None = None,
) -> Any:
    """`x` as packed values and scales. The scales are computed from `x`, unless they are given, one for each block.

    `x` is first divided by `column_scales`, along its last dimension. A column with a small one is kept more exactly.
    """
    from brazier._tensor.quantized_tensor import QuantizedTensor  # It derives from `Tensor`, which has this method.

    if not isinstance(scheme, QuantScheme):
        raise TypeError(f"quantize: expected a `QuantScheme`, not {scheme!r}.")
    values, block, outer = _floats("quantize", x), scheme._packing(x.shape).block, None
    for name, given, shape in (
        ("scales", scales, block_counts(x.shape, block)),
        ("column_scales", column_scales, x.shape[-1:]),
    ):
        if given is not None and _floats("quantize", given).numel() != numel(shape):
            raise ShapeError(f"quantize: {name} is {tuple(given.shape)}, but {tuple(x.shape)} needs {tuple(shape)}.")
    if column_scales is not None:
        outer = _floats("quantize", column_scales).flatten()
        values = values / outer
    if scales is None:
        scales = compute_scales(*compute_range(values, scheme, calibration), scheme)
    scales = _floats("quantize", scales).reshape(block_counts(x.shape, block))
    if scheme.two_level and scales.numel():
        common = scales.abs().amax() / QuantValue.E4M3.highest
        common = where(common == 0, 1.0, common)
        values, scales, outer = values / common, scales / common, common if outer is None else outer * common
    stored, factors = _stored_scales(scales, scheme.scale_dtype)
    words = _words(values / spread(factors, block, x.shape), scheme.value)
    # Kernels read whole rows, however `x` was laid out.
    words, stored = (arrange(each, tuple(range(x.ndim))) for each in (words, stored))
    return PackedCell(scheme, x._spec, words, stored, outer).tensor(QuantizedTensor)


def quantize_as(layout: Layout, x: Tensor, scheme: QuantScheme, **options: Any) -> Tensor:
    """`quantize`, where the blocks and the column scales are those of `x` in that layout."""
    source = x.T if layout == "transposed" else x.flatten(1) if layout == "flattened" else x
    cell = quantize(source, scheme, **options)._cell
    return PackedCell(scheme, x._spec, cell.words, cell.scales, cell.outer, layout).tensor()


def dequantize(x: Tensor) -> Tensor:
    """The numbers that a quantized tensor stands for, as an ordinary tensor. Any other is returned as it is."""
    return wrap(value_of(x)) if is_quantized(x) else x


def assign(target: Tensor, source: Tensor) -> None:
    """`copy_` into a quantized tensor. A quantized source is taken as it is, and any other gets the target's scheme."""
    cell: Any = target._cell
    if not is_quantized(source) or source.shape != target.shape:
        columns = cell.outer if cell.outer is not None and cell.outer.shape else None
        source = quantize_as(cell.layout, source.to(target).expand(target.shape), cell.scheme, column_scales=columns)
    cell.become(source.to(target)._cell)
