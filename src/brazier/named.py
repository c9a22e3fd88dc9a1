"""Tensors whose dimensions carry names, so that mixing two of them up is an error even when their sizes are equal.

>>> x = NamedTensor(brazier.ones(8, 5, 16), ("batch", "time", "model"))
>>> w = NamedTensor(brazier.ones(16, 16), ("model", "hidden"))
>>> (x @ w).transpose("time", "hidden").names
('batch', 'hidden', 'time')
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from brazier._core.device import Device
from brazier._core.dtypes import DType, Number
from brazier._core.errors import ShapeError
from brazier._core.shapes import Size
from brazier._tensor import pointwise, products
from brazier._tensor.base import as_number, require_tensor
from brazier._tensor.tensor import Tensor

__all__ = ["NamedTensor"]


class NamedTensor:
    """A tensor and a distinct name for each dimension. Gradients pass through it, and `tensor` is the plain one."""

    __slots__ = ("_names", "_tensor")
    #: Makes NumPy hand `scalar * named` to the named tensor.
    __array_ufunc__ = None

    def __init__(self, tensor: Tensor, names: Sequence[str]) -> None:
        require_tensor("NamedTensor", tensor)
        if isinstance(names, str) or not all(isinstance(name, str) for name in names):
            raise TypeError(f'NamedTensor: names must be a sequence of strings, such as ("batch",), not {names!r}.')
        if not len(set(names)) == len(names) == tensor.ndim:
            raise ShapeError(
                f"NamedTensor: {tuple(tensor.shape)} needs {tensor.ndim} distinct names, not {tuple(names)}."
            )
        self._tensor, self._names = tensor, tuple(names)

    @property
    def tensor(self) -> Tensor:
        return self._tensor

    @property
    def names(self) -> tuple[str, ...]:
        return self._names

    @property
    def shape(self) -> Size:
        return self._tensor.shape

    @property
    def dtype(self) -> DType:
        return self._tensor.dtype

    @property
    def device(self) -> Device:
        return self._tensor.device

    def __repr__(self) -> str:
        return f"NamedTensor({self._tensor!r}, names={self._names})"

    def _outline(self) -> str:
        return "(" + ", ".join(f"{name}={size}" for name, size in zip(self._names, self.shape, strict=True)) + ")"

    def _dim(self, op: str, name: str) -> int:
        if name not in self._names:
            raise ShapeError(f"{op}: {self._outline()} has no dimension {name!r}. Use one of its names.")
        return self._names.index(name)

    def size(self, name: str) -> int:
        return self.shape[self._dim("size", name)]

    def rename(self, **new_names: str) -> NamedTensor:
        """The same tensor with some names replaced, as in `x.rename(time="query")`."""
        replaced = {self._dim("rename", old): new for old, new in new_names.items()}
        return NamedTensor(self._tensor, [replaced.get(dim, name) for dim, name in enumerate(self._names)])

    def reshape(self, shape: Sequence[int], names: Sequence[str]) -> NamedTensor:
        """The same elements in a new shape, with new names."""
        return NamedTensor(self._tensor.reshape(shape), names)

    def permute(self, *names: str) -> NamedTensor:
        """A view with the dimensions in this order."""
        return NamedTensor(self._tensor.permute([self._dim("permute", name) for name in names]), names)

    def transpose(self, name0: str, name1: str) -> NamedTensor:
        """A view with two dimensions swapped."""
        names = list(self._names)
        first, second = self._dim("transpose", name0), self._dim("transpose", name1)
        names[first], names[second] = name1, name0
        return self.permute(*names)

    def _reduced(self, reduction: Callable[..., Tensor], names: Sequence[str]) -> NamedTensor:
        result = reduction(self._tensor, [self._dim(reduction.__name__, name) for name in names])
        return NamedTensor(result, [name for name in self._names if names and name not in names])

    def sum(self, *names: str) -> NamedTensor:
        """The sum over these dimensions, or over all."""
        return self._reduced(Tensor.sum, names)

    def mean(self, *names: str) -> NamedTensor:
        """The mean over these dimensions, or over all."""
        return self._reduced(Tensor.mean, names)

    def _elementwise(self, function: Callable[[Any, Any], Tensor], other: Any, *, swapped: bool = False) -> NamedTensor:
        op = function.__name__
        if isinstance(other, Tensor):
            _require_named(op, other)
        if isinstance(other, NamedTensor):
            names, other = _agreed(op, self, other), other.tensor
        else:
            names, other = self._names, as_number(op, other)
        return NamedTensor(function(other, self._tensor) if swapped else function(self._tensor, other), names)

    def add(self, other: NamedTensor | Number) -> NamedTensor:
        return self._elementwise(pointwise.add, other)

    def sub(self, other: NamedTensor | Number) -> NamedTensor:
        return self._elementwise(pointwise.sub, other)

    def mul(self, other: NamedTensor | Number) -> NamedTensor:
        """The elementwise product. As for all arithmetic, the names must agree, counted from the last."""
        return self._elementwise(pointwise.mul, other)

    def div(self, other: NamedTensor | Number) -> NamedTensor:
        return self._elementwise(pointwise.div, other)

    def matmul(self, other: NamedTensor) -> NamedTensor:
        """The matrix product. The names of the contracted dimensions must agree, as must those of the batch."""
        _require_named("matmul", other)
        if self._names[-1:] != other._names[-2:][:1]:
            raise ShapeError(
                f"matmul: cannot multiply {self._outline()} by {other._outline()}: the left's columns and the right's "
                "rows have different names. Use `transpose` or `rename`."
            )
        names = (*_agreed("matmul", self, other, slice(-2)), *self._names[-2:-1], *other._names[1:][-1:])
        if len(set(names)) != len(names):
            raise ShapeError(f"matmul: the result would have the names {names}. Make them distinct with `rename`.")
        return NamedTensor(products.matmul(self._tensor, other._tensor), names)

    def __neg__(self) -> NamedTensor:
        return NamedTensor(-self._tensor, self._names)

    def __rsub__(self, other: Number) -> NamedTensor:
        return self._elementwise(pointwise.sub, other, swapped=True)

    def __rtruediv__(self, other: Number) -> NamedTensor:
        return self._elementwise(pointwise.div, other, swapped=True)

    __add__ = __radd__ = add
    __sub__ = sub
    __mul__ = __rmul__ = mul
    __truediv__ = div
    __matmul__ = matmul


def _require_named(op: str, x: object) -> None:
    if not isinstance(x, NamedTensor):
        raise TypeError(f"{op}: expected a NamedTensor, not {type(x).__name__}. Use `NamedTensor(tensor, names)`.")


def _agreed(op: str, a: NamedTensor, b: NamedTensor, part: slice = slice(None)) -> tuple[str, ...]:
    """The names of a part of the dimensions, once both are broadcast."""
    shorter, longer = sorted((a.names[part], b.names[part]), key=len)
    if shorter != longer[len(longer) - len(shorter) :]:
        raise ShapeError(
            f"{op}: the names of {a._outline()} and {b._outline()} do not agree. Use `permute` or `rename`."
        )
    return longer
