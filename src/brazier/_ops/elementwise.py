"""The base class of elementwise ops, and the few that every other rule needs: casts, copies and selection."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar, Literal

import numpy as np

from brazier import _lang as lang
from brazier._core import dtypes
from brazier._core.dtypes import DType
from brazier._core.errors import DTypeError
from brazier._core.shapes import Order, broadcast_shapes
from brazier._ops.op import Array, Call, Input, Op, Operand, Result
from brazier._ops.promotion import result_type

Gradients = Sequence[Operand | None]


class Elementwise(Op):
    """An op that broadcasts and promotes its operands, and computes each element from one element of each.

    `reference` and `lower` receive operands that are already promoted, with half types widened to float32.
    """

    arity: ClassVar[int] = 1
    #: `float` turns integers into the default dtype; `numeric` refuses bool; `integer` refuses floats.
    domain: ClassVar[Literal["any", "numeric", "float", "integer"]] = "any"
    is_predicate: ClassVar[bool] = False
    #: Roughly, the instructions it takes. The planner recomputes only what is cheap.
    cost: ClassVar[int] = 1

    def operand_types(self, *inputs: Any) -> list[DType]:
        """The dtype that each operand is converted to."""
        dtype = result_type(*inputs)
        if self.domain == "float" and not dtype.is_inexact:
            dtype = dtypes.float64 if all(x.weak for x in inputs) else dtypes.default
        elif self.domain == "integer" and dtype.is_inexact:
            raise DTypeError(f"{self.name}: takes integer or bool tensors, not {dtype}. Convert with `.long()`.")
        elif self.domain == "numeric" and dtype is dtypes.bool_:
            raise DTypeError(f"{self.name}: does not take bool tensors. Use `~`, `&` or `^`, or convert with `.int()`.")
        return [dtype] * len(inputs)

    def infer(self, *args: Any) -> Result:
        inputs = args[: self.arity]
        shape = broadcast_shapes(self.name, *[x.shape for x in inputs])
        dtype = self.operand_types(*inputs)[-1]
        return shape, dtypes.bool_ if self.is_predicate else dtype

    def conversion(self, x: Any, dtype: DType) -> DType:
        """What to convert an operand to. A scalar keeps float32's precision beside a half type, as in PyTorch."""
        return dtype.widened if not x.shape and not self.is_predicate else dtype

    def lower(self, *args: Any) -> lang.Value:
        """The op in the kernel language."""
        raise NotImplementedError


class Cast(Elementwise):
    def infer(self, x: Any, dtype: DType) -> Result:
        return x.shape, dtype

    def operand_types(self, x: Any) -> list[DType]:
        return [x.dtype]

    def conversion(self, x: Any, dtype: DType) -> DType:
        return dtype

    def reference(self, x: Array, dtype: DType) -> Array:
        if x.dtype.kind == "f" and dtype.is_integer and dtype.bits < 32:
            x = x.astype(np.int32)  # So that negative numbers wrap, on every platform.
        return x.astype(dtype.widened.numpy).astype(dtype.numpy, copy=False)

    def gradient(self, call: Call, grad: Operand, dtype: DType) -> Gradients:
        return (grad,)

    def lower(self, x: lang.Value, dtype: DType) -> lang.Value:
        return x.to(dtype).to(dtype.widened)


class Bitcast(Elementwise):
    """The same bits, read as another dtype of that width. `source` is the operand's dtype before it is widened."""

    differentiable = False

    def infer(self, x: Any, source: DType, dtype: DType) -> Result:
        if x.dtype.bits != dtype.bits or dtypes.bool_ in (x.dtype, dtype):
            raise DTypeError(f"bitcast: {x.dtype} cannot be read as {dtype}. Use a numeric dtype of the same width.")
        return x.shape, dtype

    def reference(self, x: Array, source: DType, dtype: DType) -> Array:
        return x.astype(source.numpy).view(dtype.numpy)

    def lower(self, x: lang.Value, source: DType, dtype: DType) -> lang.Value:
        return x.to(source).bitcast(dtype).to(dtype.widened)


class Copy(Elementwise):
    """The same elements as a new value. With an `order`, it asks for them to be laid out that way."""

    cost = 0

    def reference(self, x: Array, order: Order | None = None) -> Array:
        return x

    def gradient(self, call: Call, grad: Operand, order: Order | None = None) -> Gradients:
        return (grad,)

    def lower(self, x: lang.Value, order: Order | None = None) -> lang.Value:
        return x


class Fence(Copy):
    """Asks that the work before it and the work after it stay in separate kernels."""


class Where(Elementwise):
    arity = 3
    saves = ((), (0,), (0,))

    def operand_types(self, condition: Any, a: Any, b: Any) -> list[DType]:
        if condition.dtype is not dtypes.bool_:
            raise DTypeError(f"where: the condition must be bool, not {condition.dtype}. Compare it, as in `x != 0`.")
        dtype = result_type(a, b)
        if a.weak and b.weak and dtype.is_inexact and not condition.weak:
            dtype = dtypes.complex_of(dtypes.default) if dtype.is_complex else dtypes.default
        return [dtypes.bool_, dtype, dtype]

    def reference(self, condition: Array, a: Array, b: Array) -> Array:
        return np.where(condition, a, b)

    def gradient(self, call: Call, grad: Operand) -> Gradients:
        condition = call.inputs[0]
        return None, where(condition, grad, 0), where(condition, 0, grad)

    def lower(self, condition: lang.Value, a: lang.Value, b: lang.Value) -> lang.Value:
        return lang.where(condition, a, b)


CAST = Cast("cast")
BITCAST = Bitcast("bitcast")
COPY = Copy("copy")
fence = Fence("fence")
where = Where("where")


def cast(x: Input, dtype: DType) -> Any:
    return x if x.dtype is dtype else CAST(x, attrs=(dtype,))


def widen(x: Input) -> Any:
    """`x` in the dtype that sums of it are kept in."""
    return cast(x, x.dtype.widened)


def arrange(x: Operand, order: Order) -> Any:
    """`x`, which a backend that chooses layouts should store in this order."""
    return COPY(x, attrs=(order,))
