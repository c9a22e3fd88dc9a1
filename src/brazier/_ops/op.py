"""The base classes of ops and of the things that they are applied to."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple, TypeAlias

from brazier._core.device import Device
from brazier._core.dtypes import DType
from brazier._core.shapes import Shape

#: An `Operand` or a Python number.
Input: TypeAlias = Any
Array: TypeAlias = Any
#: The shape and dtype of a result.
Result = tuple[Shape, DType]
#: Among the operands that a gradient needs, the op's own results are numbered from -1 downwards.
OUT = -1

OPS: dict[str, Op] = {}


class Call(NamedTuple):
    """What a gradient rule knows of the forward call.

    An operand that the rule did not ask to be saved has the right shape and dtype, but is filled with NaN.
    """

    inputs: Sequence[Input]
    outputs: Sequence[Operand]
    #: For each input, whether its gradient is wanted. The rule may return None for the others.
    needs: Sequence[bool]

    @property
    def out(self) -> Operand:
        return self.outputs[0]


class Op:
    """One operation. Its methods take the operands first and then the attributes, which are hashable plain data."""

    #: For each input, the operands that its gradient reads. `OUT` stands for the result.
    saves: ClassVar[tuple[tuple[int, ...], ...]] = ()
    #: Whether the result is a list. Only the first entry of a list can have a gradient.
    returns_list: ClassVar[bool] = False
    #: False for an op through which no gradient flows.
    differentiable: ClassVar[bool] = True
    #: False for an op whose gradient rule is written for complex numbers, and needs no conjugates around it.
    is_holomorphic: ClassVar[bool] = True

    def __init__(self, name: str) -> None:
        self.name = name
        overrides = {method for method in vars(Op) if getattr(type(self), method, None) is not vars(Op)[method]}
        self.is_primitive = "decompose" not in overrides
        self.has_gradient = "gradient" in overrides
        if "infer" not in overrides or (self.is_primitive and "reference" not in overrides):
            raise TypeError(f"Op {name} needs `infer`, and either `reference` or `decompose`.")
        if self.is_primitive and self.differentiable and not self.has_gradient:
            raise TypeError(f"Primitive {name} needs `gradient`, or `differentiable = False`.")
        OPS[name] = self

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[Any, ...]:
        return _named, (self.name,)

    def __call__(self, *inputs: Input, attrs: tuple[Any, ...] = ()) -> Any:
        for x in inputs:
            if isinstance(x, Operand):
                return x._apply(self, attrs, *inputs)
        raise TypeError(f"{self.name}: at least one operand must be a tensor.")

    def public_name(self, attrs: tuple[Any, ...]) -> str:
        """What the user called, for errors."""
        return self.name

    def infer(self, *args: Any) -> Any:
        """The `Result` for operands of these shapes and dtypes. Raises an error that says what to change."""
        raise NotImplementedError

    def reference(self, *args: Any) -> Array:
        """A primitive's meaning, on NumPy arrays. It must not write to them."""
        raise NotImplementedError

    def decompose(self, *args: Any) -> Any:
        """The same result from other ops. An op without a gradient rule is differentiated through this."""
        raise NotImplementedError

    def gradient(self, *args: Any) -> Sequence[Operand | None]:
        """`gradient(call, grad, *attrs)`: one for each input. Autodiff undoes broadcasting and promotion."""
        raise NotImplementedError

    def flops(self, *args: Any) -> int:
        """The arithmetic of an op that does much of it for each element. Any other gives 0."""
        return 0

    def saved_for(self, position: int, count: int) -> Sequence[int]:
        """The operands that the gradient of one of `count` inputs reads."""
        return self.saves[position] if position < len(self.saves) else ()

    def minds_writes(self, inputs: Sequence[Any]) -> bool:
        """Whether a write over a saved operand is an error. It is not where PyTorch saves the result in its place."""
        return True


def _named(name: str) -> Op:
    return OPS[name]


class Operand:
    """Something that ops can be applied to. Operators look their op up by name, as those are defined later."""

    __slots__ = ()

    shape: Shape
    dtype: DType
    device: Device
    #: True of a Python number, which takes its dtype from the tensors beside it.
    weak: bool = False

    def _apply(self, op: Op, attrs: tuple[Any, ...], *inputs: Input) -> Any:
        raise NotImplementedError

    def _recalled(self, *, exactly: bool) -> Any:
        """This operand, as a backward pass should read it. With `exactly`, no bit may differ."""
        return self

    def _total(self, others: Sequence[Operand]) -> Any:
        """Its sum with others of its shape. The planner's nodes may find a better way than one by one."""
        return functools.reduce(operator.add, others, self)

    def __add__(self, other: Input) -> Any:
        return self._apply(OPS["add"], (), self, other)

    def __sub__(self, other: Input) -> Any:
        return self._apply(OPS["sub"], (), self, other)

    def __rsub__(self, other: Input) -> Any:
        return self._apply(OPS["sub"], (), other, self)

    def __mul__(self, other: Input) -> Any:
        return self._apply(OPS["mul"], (), self, other)

    def __truediv__(self, other: Input) -> Any:
        return self._apply(OPS["div"], (), self, other)

    def __rtruediv__(self, other: Input) -> Any:
        return self._apply(OPS["div"], (), other, self)

    def __neg__(self) -> Any:
        return self._apply(OPS["neg"], (), self)

    def __and__(self, other: Input) -> Any:
        return self._apply(OPS["bitwise_and"], (), self, other)

    def __or__(self, other: Input) -> Any:
        return self._apply(OPS["bitwise_or"], (), self, other)

    def __invert__(self) -> Any:
        return self._apply(OPS["bitwise_not"], (), self)

    def __lt__(self, other: Input) -> Any:
        return self._apply(OPS["lt"], (), self, other)

    def __le__(self, other: Input) -> Any:
        return self._apply(OPS["le"], (), self, other)

    def __gt__(self, other: Input) -> Any:
        return self._apply(OPS["lt"], (), other, self)

    def __ge__(self, other: Input) -> Any:
        return self._apply(OPS["le"], (), other, self)

    __radd__ = __add__
    __rmul__ = __mul__
