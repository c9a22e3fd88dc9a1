"""The face of a quantized tensor."""

from __future__ import annotations

from collections.abc import Sequence

from brazier._core import dtypes
from brazier._core.dtypes import DType
from brazier._ops.signature import spec_of
from brazier._tensor.base import alias, require_tensor
from brazier._tensor.packed import Layout, PackedCell, is_quantized
from brazier._tensor.schemes import QuantScheme
from brazier._tensor.tensor import Tensor


class QuantizedTensor(Tensor):
    """Packed values and their scales, which every op reads as the floats that they stand for.

    `QuantizedTensor(x)` gives these properties to any tensor that `is_quantized`, such as a module's weight.
    """

    __slots__ = ()
    _cell: PackedCell

    def __new__(cls, x: Tensor) -> QuantizedTensor:
        require_tensor("QuantizedTensor", x)
        if not is_quantized(x):
            raise TypeError(f"QuantizedTensor: this {tuple(x.shape)} tensor is not quantized. Use its `quantize`.")
        return alias(x, cls)

    @classmethod
    def from_parts(
        cls,
        scheme: QuantScheme,
        shape: Sequence[int],
        words: Tensor,
        scales: Tensor,
        outer_scale: Tensor | None = None,
        dtype: DType = dtypes.float32,
        layout: Layout = "plain",
    ) -> QuantizedTensor:
        """The tensor that has these properties."""
        spec = spec_of(tuple(shape), dtype, words.device)
        return cls(PackedCell(scheme, spec, words, scales, outer_scale, layout).tensor())

    @property
    def scheme(self) -> QuantScheme:
        return self._cell.scheme

    @property
    def packed_layout(self) -> Layout:
        """What `words` and `scales` hold: the tensor itself, its `flatten(1)`, or its transpose."""
        return self._cell.layout

    @property
    def words(self) -> Tensor:
        """A copy of the values, packed into int32 along the last dimension from the lowest bits up."""
        return self._cell.words.clone()

    @property
    def scales(self) -> Tensor:
        """A copy of each block's scale. E4M3 ones are uint8 codes."""
        return self._cell.scales.clone()

    @property
    def outer_scale(self) -> Tensor | None:
        """A copy of what multiplies every element: the second level's scale times the column scales, if any."""
        return None if self._cell.outer is None else self._cell.outer.clone()
