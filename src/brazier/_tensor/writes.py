"""In-place writes. Values never change: a write computes a new one and points the tensor's cell at it."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from brazier._autodiff.modes import enable_grad
from brazier._autodiff.tape import Node, Watch, tick
from brazier._core.errors import DTypeError, ShapeError
from brazier._core.mode import MODE
from brazier._core.native import native
from brazier._core.shapes import Size, broadcasts_to
from brazier._ops.chains import WRITE
from brazier._ops.creation import FULL
from brazier._ops.op import Op
from brazier._ops.signature import NUMBERS, SIGNATURES, Boxed, signature_of
from brazier._ops.value import Value
from brazier._tensor import conversion, quantizing
from brazier._tensor.base import TensorBase, TensorOrNumber, alias, apply, as_number, node_of, value_of, wrap
from brazier._tensor.packed import is_quantized

if TYPE_CHECKING:
    from brazier._tensor.tensor import Tensor

_WHOLE = Boxed(())


@native
def _check_writable(op: str, target: Tensor, allow_overlap: bool = False) -> None:
    base = target if target._link is None else target._link[0]
    if base._node is not None and base._node.signature is None and MODE.enabled:
        what = "a leaf tensor" if base is target else "a view of a leaf tensor"
        raise RuntimeError(
            f"{op}: {what} that requires grad cannot be changed in place. Write inside `no_grad()`, or to a `clone()`."
        )
    if not allow_overlap and target._view is not None and target._view.overlaps:
        raise RuntimeError(
            f"{op}: several elements of this {tuple(target.shape)} tensor share one location, as after `expand`. "
            "Write to a `clone()`."
        )


@native
def _write(target: Tensor, source: Tensor, stamp: int, *, adopt: bool = False) -> None:
    """With `adopt`, nothing else holds `source`, so its value can become the target's own."""
    cell, view, source_node = target._cell, target._view, node_of(source)
    old = cell.value
    base, relative, _ = target._link or (target, None, None)
    earlier = base._node
    tracked = MODE.enabled and target.dtype.is_inexact and (source_node or earlier) is not None
    if (
        adopt
        and view is None
        and source._view is None
        and source._spec is target._spec
        and (source_node or not tracked)
    ):
        cell.value = source._cell.value
        if tracked:
            target._node = source_node
    else:
        signature = signature_of(WRITE, (_WHOLE if view is None else view.boxed,), old.spec, source._spec)
        cell.value = signature.run(signature, (old, value_of(source)))
        if tracked:
            attrs = (_WHOLE if relative is None else relative.boxed,)
            base._node = Node(signature_of(WRITE, attrs, base._spec, source._spec), (base._node, source_node))
    if tracked and earlier and earlier.watch and earlier.watch.keeps_grad and base._node:
        earlier.watch.keeps_grad = False  # `retain_grad` follows the tensor, while hooks stay with the old value.
        base._node.watch = Watch(keeps_grad=True)
    if base._versioned:
        old.overwritten = stamp


def copy_(self: Tensor, src: TensorOrNumber, non_blocking: bool = False) -> Tensor:
    """Takes the elements of `src`, which is broadcast, converted and moved to this device."""
    if not isinstance(src, TensorBase):
        return fill_(self, src)
    _check_writable("copy_", self)
    if not broadcasts_to(src.shape, self.shape):
        raise ShapeError(
            f"copy_: cannot write {tuple(src.shape)} into {tuple(self.shape)}. Give the source that shape, or one "
            "that broadcasts to it."
        )
    if is_quantized(self):
        quantizing.assign(self, src)
    else:
        _write(self, conversion.moved(src, self.device), tick())
    return self


def adopt(op: str, target: Tensor, source: Tensor) -> None:
    """Like `target.data.copy_(source)`, but without a copy, so nothing else may hold `source`."""
    _check_writable(op, data := target.data)
    _write(data, source, tick(), adopt=True)


def fill_(self: Tensor, value: TensorOrNumber) -> Tensor:
    """Sets every element to a number or to a tensor of rank 0."""
    _check_writable("fill_", self, allow_overlap=True)
    if not isinstance(value, TensorBase):
        if value:
            conversion.check_fits("fill_", as_number("fill_", value), self.dtype, alone=self.shape.numel() == 1)
        _write(self, apply(FULL, (Size(self.shape), self.dtype, self.device), value), tick(), adopt=True)
    elif value.shape:
        raise ShapeError(f"fill_: the value must have no dimensions, but is {tuple(value.shape)}. Use `copy_`.")
    else:
        _write(self, conversion.moved(value, self.device), tick())
    return self


def zero_(self: Tensor) -> Tensor:
    return fill_(self, 0)


def in_place(function: Callable[..., Tensor], *, operator: bool = False) -> Callable[..., Tensor]:
    """The method `name_`, which writes the result of `name` to its first argument.

    As in PyTorch, an `operator` such as `+=` declines a NumPy array, so that Python falls back on `+`.
    """
    name = f"{function.__name__}_"

    @functools.wraps(function)
    @native
    def method(self: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        _check_writable(name, self)
        stamp = tick()  # Before the op, which may itself save the old value.
        try:
            result = function(self, *args, **kwargs)
        except TypeError:
            if operator and isinstance(args[0], np.ndarray):
                return NotImplemented
            raise
        if result._spec is not self._spec:
            if result.shape != self.shape:
                raise ShapeError(
                    f"{name}: the result is {tuple(result.shape)}, which does not fit in place in "
                    f"{tuple(self.shape)}. Use `{function.__name__}`."
                )
            if result.dtype.category > self.dtype.category:
                raise DTypeError(
                    f"{name}: the result is {result.dtype}, which {tuple(self.shape)} of {self.dtype} cannot hold. "
                    f"Use `{function.__name__}`, or convert first."
                )
        if result is not self:
            _write(self, result, stamp, adopt=result._cell is not self._cell)
        return self

    method.__name__ = method.__qualname__ = name
    return method


def rearranged_in_place(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """The method `name_`, which turns its tensor into the view `name` of what it was."""
    name = f"{function.__name__}_"

    @functools.wraps(function)
    def method(self: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        _check_writable(name, self, allow_overlap=True)
        before = alias(self)
        before._node, before._link = node_of(self), self._link
        if before._node is None or before._node.signature is None:
            self.data = function(alias(self), *args, **kwargs)
        else:
            with enable_grad():
                after = function(before, *args, **kwargs)
            self._spec, self._view, self._node, self._link = after._spec, after._view, after._node, after._link
        return self

    method.__name__ = method.__qualname__ = name
    return method


@native
def overwrite(
    targets: Sequence[Tensor], op: Op, attrs: tuple[Any, ...], numbers: Sequence[Any], tensors: Sequence[Tensor]
) -> None:
    """Writes the results of `op(*numbers, *tensors)` to `targets`, off the tape. This is an optimizer's whole step."""
    key: Any = (op, attrs, *[NUMBERS[float]] * len(numbers), *[x._spec for x in tensors])
    signature = SIGNATURES.get(key) or signature_of(*key)
    inputs = [*map(float, numbers), *[x._cell.value if x._view is None else value_of(x) for x in tensors]]
    results: list[Value] = signature.run(signature, inputs)
    stamp = tick()
    for target, value in zip(targets, results, strict=True):
        if target._view is None:
            cell = target._cell
            cell.value.overwritten = stamp
            cell.value = value
        else:
            _write(conversion.detach(target), wrap(value), stamp)
