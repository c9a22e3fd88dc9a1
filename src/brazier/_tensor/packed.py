"""What a quantized tensor holds. To every op it is a float tensor, whose value is decoded anew on each use."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal

from brazier._core import dtypes
from brazier._core.device import Device
from brazier._core.dtypes import DType
from brazier._core.errors import DTypeError, ShapeError
from brazier._core.shapes import Shape, Size, numel
from brazier._core.sizes import ceil_div
from brazier._ops.elementwise import cast
from brazier._ops.indexing import EMBEDDING
from brazier._ops.quantized import DEQUANTIZE, QUANTIZED_LINEAR, UNPACK, Packing, QuantValue, block_counts
from brazier._ops.signature import Spec, spec_of
from brazier._ops.value import Value
from brazier._ops.views import PERMUTE
from brazier._tensor.base import Cell, alias, apply, value_of, wrap
from brazier._tensor.schemes import QuantScheme

if TYPE_CHECKING:
    from brazier._tensor.tensor import Tensor

#: What is packed: the tensor as it is, with all dimensions after the first as one, or a matrix's transpose.
Layout = Literal["plain", "flattened", "transposed"]


def packed_shape(shape: Shape, layout: Layout) -> Shape:
    if layout == "plain":
        return shape
    if layout == "flattened" and len(shape) > 1:
        return shape[0], numel(shape[1:])
    if layout == "transposed" and len(shape) == 2:
        return shape[1], shape[0]
    raise ShapeError(f"quantize: a tensor of shape {tuple(shape)} cannot have the layout {layout!r}.")


def is_transpose(x: Tensor) -> bool:
    """Whether it is a view of a whole matrix, with the dimensions swapped."""
    return x._view is not None and x._view.chain == ((PERMUTE, ((1, 0),)),)


class PackedCell(Cell):
    """Stands in for a cell, so that views of a quantized tensor need nothing new.

    `outer` multiplies every element. It is None, one number, or one for each position of the last packed
    dimension.
    """

    __slots__ = ("layout", "outer", "packing", "scales", "scheme", "shape", "spec", "words")

    def __init__(
        self,
        scheme: QuantScheme,
        spec: Spec,
        words: Tensor,
        scales: Tensor,
        outer: Tensor | None,
        layout: Layout = "plain",
    ) -> None:
        self.scheme, self.spec, self.layout, self.shape = scheme, spec, layout, packed_shape(spec.shape, layout)
        self.packing = scheme._packing(self.shape)
        *lead, length = self.shape
        scale_dtype = dtypes.uint8 if isinstance(scheme.scale_dtype, QuantValue) else scheme.scale_dtype
        if not spec.dtype.is_floating_point:
            raise DTypeError(f"quantize: {spec.dtype} is not a floating-point dtype. Convert with `.float()`.")
        for name, x, dtype, shapes in (
            ("words", words, dtypes.int32, [(*lead, ceil_div(length, scheme.value.per_word))]),
            ("scales", scales, scale_dtype, [block_counts(self.shape, self.packing.block)]),
            ("outer scale", outer, dtypes.float32, [(), (length,)]),
        ):
            if x is not None and (x.dtype is not dtype or x.shape not in shapes or x.device is not spec.device):
                wanted = f"{dtype.name} {' or '.join(map(str, shapes))} on {spec.device}"
                raise ShapeError(f"quantize: the {name} of {spec} must be {wanted}, not {x._spec} on {x.device}.")
        # Tensors of its own, which no later write to the given ones changes.
        self.words, self.scales = wrap(value_of(words)), wrap(value_of(scales))
        self.outer = None if outer is None else wrap(value_of(outer))

    @property
    def value(self) -> Value:
        decoded = self._decoded(self.words, self._factors(self.scales), self.packing)
        if self.layout != "plain":
            decoded = decoded.T if self.layout == "transposed" else decoded.view(self.spec.shape)
        return value_of(decoded)

    @value.setter
    def value(self, _: Value) -> None:
        raise RuntimeError(
            f"A quantized tensor {tuple(self.spec.shape)} cannot be changed in place. Change its `dequantize()`, and "
            "`copy_` that back. To train over it, use `nn.utils.apply_lora`."
        )

    def _factors(self, scales: Tensor) -> Tensor:
        return scales if scales._spec.dtype is not dtypes.uint8 else UNPACK(scales, 0, attrs=(QuantValue.E4M3,))

    def _decoded(self, words: Tensor, scales: Tensor, packing: Packing) -> Tensor:
        result = DEQUANTIZE(words, scales, attrs=(packing, Size(self.shape[-1:])))
        return cast(result if self.outer is None else result * self.outer, self.spec.dtype)

    def linear(self, x: Tensor, *bias: Tensor) -> Tensor:
        """`F.linear` with the packed matrix, for operands that have been checked."""
        scaled = x if self.outer is None else x * self.outer
        return cast(
            apply(QUANTIZED_LINEAR, (self.packing,), scaled, self.words, self._factors(self.scales), *bias), x.dtype
        )

    def rows(self, ids: Tensor) -> Tensor:
        """`F.embedding`, which decodes only the rows that it takes."""
        height, width = self.packing.block
        words = EMBEDDING(self.words, ids, attrs=(None,))
        scales = EMBEDDING(self.scales, ids if height == 1 else ids // height, attrs=(None,))
        return self._decoded(words, self._factors(scales), self.packing._replace(block=(*[1] * ids.ndim, width)))

    def parts(self) -> list[Any]:
        return [self.words, self.scales, self.outer]

    def converted(self, device: Device, dtype: DType) -> Tensor:
        parts: list[Any] = [*[None if x is None else x.to(device) for x in self.parts()], self.layout]
        return PackedCell(self.scheme, spec_of(self.spec.shape, dtype, device), *parts).tensor()

    def become(self, other: PackedCell) -> None:
        for name in self.__slots__:
            setattr(self, name, getattr(other, name))

    def tensor(self, cls: type | None = None) -> Tensor:
        result = alias(self.words, cls)
        result._cell, result._spec = self, self.spec
        return result

    def __reduce__(self) -> tuple[Any, ...]:
        return packed, (
            self.scheme._as_plain_values(),
            tuple(self.spec.shape),
            self.spec.dtype,
            *self.parts(),
            self.layout,
        )


def packed(scheme: list[Any], shape: tuple[int, ...], dtype: DType, words: Tensor, *rest: Any) -> PackedCell:
    """The cell whose `__reduce__` gives these."""
    return PackedCell(QuantScheme(*scheme), spec_of(tuple(shape), dtype, words.device), words, *rest)


def is_quantized(x: Tensor) -> bool:
    """Whether it is stored as packed values and scales. A view of such a tensor is not."""
    return type(x._cell) is PackedCell and x._view is None
