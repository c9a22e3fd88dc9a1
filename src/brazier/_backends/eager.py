"""What the devices that run each op at once have in common: they decompose it, then promote and widen its operands.

A subclass supplies the primitives, on the arrays of its own library.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from brazier._core import dtypes
from brazier._core.dtypes import DType
from brazier._core.errors import DTypeError
from brazier._core.shapes import Shape
from brazier._ops.arithmetic import bitwise_xor, left_shift, right_shift
from brazier._ops.elementwise import CAST, Elementwise
from brazier._ops.indexing import TAKE
from brazier._ops.op import Array, Input, Op, Operand
from brazier._ops.signature import Signature, Spec
from brazier._ops.value import Backend, Value, resolved
from brazier._ops.views import EXPAND, PERMUTE, RESHAPE, SLICE
from brazier._ops.windows import UNFOLD

#: These only pick elements, so half types need not be widened for them.
_PICKING = (RESHAPE, PERMUTE, EXPAND, SLICE, UNFOLD, TAKE)


class Elements(Operand):
    """What decompositions run on. `data` is the library's array, shared freely as nothing writes to it, or a number."""

    __slots__ = ("backend", "data", "device", "dtype", "shape", "weak")

    def __init__(self, backend: EagerBackend, data: Any, shape: Shape, dtype: DType, weak: bool = False) -> None:
        self.backend = backend
        self.device = backend.device
        self.data = data
        self.shape = tuple(shape)
        self.dtype = dtype
        self.weak = weak

    def _apply(self, op: Op, attrs: tuple[Any, ...], *inputs: Input) -> Any:
        return self.backend.evaluate(op, attrs, inputs)

    def __xor__(self, other: Input) -> Any:
        return bitwise_xor(self, other)

    def __lshift__(self, other: Input) -> Any:
        return left_shift(self, other)

    def __rshift__(self, other: Input) -> Any:
        return right_shift(self, other)

    def numpy(self) -> Array:
        return self.backend.read(self.data, self.dtype)


class EagerBackend(Backend):
    @abstractmethod
    def store(self, array: Array, dtype: DType) -> Any:
        """A copy of a NumPy array."""

    @abstractmethod
    def read(self, data: Any, dtype: DType) -> Array:
        """The elements in a new row-major NumPy array."""

    @abstractmethod
    def convert(self, x: Elements, dtype: DType) -> Any:
        """The data of `x` in another dtype, as `cast` defines it."""

    @abstractmethod
    def compute(self, op: Op, operands: list[Elements], attrs: tuple[Any, ...], shape: Shape, dtype: DType) -> Any:
        """The data of a primitive's result, in that shape and dtype. The operands are promoted and widened already."""

    def take_over(self, op: Op, inputs: Sequence[Input], attrs: tuple[Any, ...]) -> Elements | None:
        """A coarse op's result by the library's own kernel, or None to have the op decomposed."""
        return None

    def evaluate(self, op: Op, attrs: tuple[Any, ...], inputs: Sequence[Input]) -> Any:
        if not op.is_primitive:
            return self.take_over(op, inputs, attrs) or op.decompose(*inputs, *attrs)
        operands = [x if isinstance(x, Elements) else self._number(x) for x in inputs]
        shape, dtype = op.infer(*operands, *attrs)
        if dtype in self.lacks:
            raise DTypeError(f"This op computes in {dtype.name}, which {self.device} lacks. Use another device.")
        if isinstance(op, Elementwise):
            pairs = zip(operands, op.operand_types(*operands), strict=True)
            operands = [self._widened(x, op.conversion(x, common)) for x, common in pairs]
        elif op not in _PICKING:
            operands = [self._widened(x, dtype if x.weak else x.dtype) for x in operands]
        return Elements(self, self.compute(op, operands, attrs, shape, dtype), shape, dtype)

    def constant(self, array: Array) -> Elements:
        dtype = dtypes.named(array.dtype.name)
        return Elements(self, self.store(array, dtype), array.shape, dtype)

    def _number(self, number: Any) -> Elements:
        return Elements(self, number, (), dtypes.OF_PYTHON_TYPE[type(number)], weak=True)

    def _widened(self, x: Elements, dtype: DType) -> Elements:
        """`x` rounded to `dtype`, in the type that arithmetic on that uses."""
        wide = dtype.widened
        if x.weak:  # Rounded before it is sent, as the device may have no type that holds a Python float.
            rounded = CAST.reference(np.asarray(x.data, x.dtype.numpy), dtype)
            return Elements(self, self.store(np.asarray(rounded, wide.numpy), wide), (), wide)
        for step in (dtype, wide):
            if x.dtype is not step:
                x = Elements(self, self.convert(x, step), x.shape, step)
        return x

    def run(self, signature: Signature, inputs: Sequence[Any]) -> Any:
        operands = [
            Elements(self, x.buffer, x.spec.shape, x.spec.dtype) if isinstance(x, Value) else x
            for x in map(resolved, inputs)
        ]
        with np.errstate(all="ignore"):
            result = self.evaluate(signature.op, signature.attrs, operands)
        if signature.op.returns_list:
            return [Value(spec, each.data) for spec, each in zip(signature.outputs, result, strict=True)]
        return Value(signature.outputs[0], result.data)

    def upload(self, array: Array, spec: Spec) -> Value:
        return Value(spec, self.store(array, spec.dtype))

    def download(self, value: Value) -> Array:
        return self.read(value.buffer, value.spec.dtype)

    def synchronize(self) -> None:
        """Nothing is pending, unless the library itself queues work."""
