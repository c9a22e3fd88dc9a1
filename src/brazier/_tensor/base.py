"""What a tensor is, and the one path by which ops are applied to tensors. This is the hottest Python in Brazier."""

from __future__ import annotations

import numbers
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from brazier._autodiff.tape import Node, new_node, operands_to_keep
from brazier._core.device import Device
from brazier._core.dtypes import DType, Number
from brazier._core.mode import MODE
from brazier._core.native import hottest, native
from brazier._core.shapes import Size
from brazier._ops.elementwise import Elementwise
from brazier._ops.op import Op, Operand
from brazier._ops.signature import NUMBERS, SIGNATURES, Spec, signature_of
from brazier._ops.value import Value

if TYPE_CHECKING:
    from brazier._tensor.aliases import View
    from brazier._tensor.tensor import Tensor

TensorOrNumber: TypeAlias = "Tensor | Number"


class Cell:
    """What a tensor shares with its views. A write points it at a new value."""

    __slots__ = ("value",)
    value: Value


class TensorBase(Operand):
    """A tensor's state, without its methods."""

    __slots__ = ("__dict__", "__weakref__", "_cell", "_link", "_node", "_spec", "_view")

    _cell: Cell
    _spec: Spec
    #: How the tensor is derived from the cell's value, or None if it is that value.
    _view: View | None
    #: Its place on the tape, or None if it needs no gradient. For a view, read it through `node_of`.
    _node: Node | None
    #: For a view that gradients pass through: its base, how it is derived from it, and the base's node at the time.
    _link: tuple[Tensor, View, Node | None] | None
    #: False for `.data`, whose writes autodiff does not notice.
    _versioned = True

    @property
    def shape(self) -> Size:  # type: ignore[override]
        return self._spec.shape

    @property
    def dtype(self) -> DType:  # type: ignore[override]
        return self._spec.dtype

    @property
    def device(self) -> Device:  # type: ignore[override]
        return self._spec.device

    def _apply(self, op: Op, attrs: tuple[Any, ...], *inputs: Any) -> Any:
        return apply(op, attrs, *inputs)


_HOST_DEVICES = ("cpu", "numpy")
_new = object.__new__
_tensor_class: Any = TensorBase


def set_tensor_class(cls: type[Tensor]) -> None:
    """Names the class of results, which cannot be imported here because its methods import this module."""
    global _tensor_class
    _tensor_class = cls


@hottest
def wrap(value: Value, node: Node | None = None) -> Tensor:
    """A new tensor that holds a value."""
    tensor = _new(_tensor_class)
    tensor._cell = cell = _new(Cell)
    cell.value = value
    tensor._spec = value.spec
    tensor._node = node
    tensor._view = tensor._link = None
    return tensor


@hottest
def alias(x: Tensor, cls: type | None = None) -> Any:
    """A tensor with the same elements as `x`, now and after any write, and with no tie to the tape."""
    tensor: Any = _new(_tensor_class) if cls is None else _new(cls)
    tensor._cell = x._cell
    tensor._spec = x._spec
    tensor._view = x._view
    tensor._node = tensor._link = None
    return tensor


@native
def value_of(x: TensorBase) -> Value:
    """A tensor's present value. A view's is derived on each use, so that it is never stored."""
    if x._view is None:
        return x._cell.value
    signature = x._view.signature
    return signature.run(signature, (x._cell.value,))


@native
def node_of(x: TensorBase) -> Node | None:
    """A tensor's node. That of a view is made again if a write has changed its base's."""
    link = x._link
    if link is not None and link[0]._node is not link[2]:
        base, view, _ = link
        x._node = None if base._node is None else Node(view.signature, (base._node,))
        x._link = (base, view, base._node)
    return x._node


@native
def as_number(op: object, x: Any) -> Number:
    """A NumPy scalar or a subclass of a Python number, as a plain number."""
    if type(x) is int and x.bit_length() < 64:
        return x
    if isinstance(x, bool | np.bool_):
        return bool(x)
    if isinstance(x, numbers.Integral):
        if not -(1 << 63) <= int(x) < 1 << 63:
            raise OverflowError(f"{op}: {x} does not fit in 64 bits. Write it as a float.")
        return int(x)
    if isinstance(x, numbers.Real):
        return float(x)
    if isinstance(x, numbers.Complex):
        return complex(x)  # type: ignore[return-value]
    raise TypeError(f"{op}: expected a tensor or a number, not {type(x).__name__}. Convert it with `brazier.tensor`.")


@native
def require_tensor(op: str, x: Any) -> None:
    if not isinstance(x, TensorBase):
        raise TypeError(f"{op}: expected a tensor, not {type(x).__name__}. Convert it with `brazier.tensor`.")


def _with_host_scalars_moved(op: Op, operands: Sequence[Any]) -> list[Any] | None:
    """As in PyTorch, an elementwise op on a GPU takes `cpu` tensors of rank 0. None if this is no such call."""
    specs = [x._spec for x in operands if isinstance(x, TensorBase)]
    devices = {spec.device for spec in specs if spec.shape or spec.device.type != "cpu"}
    if not isinstance(op, Elementwise) or len(devices) != 1:
        return None
    (device,) = devices
    if device.type in _HOST_DEVICES or all(spec.device is device for spec in specs):
        return None
    return [x.to(device) if isinstance(x, TensorBase) else x for x in operands]  # type: ignore[attr-defined]


@hottest
def apply(op: Op, attrs: tuple[Any, ...], *operands: Any) -> Any:
    """Applies an op to tensors and numbers: checks it, hands it to the device, and puts it on the tape."""
    if MODE.interceptors:
        return _intercepted(op, attrs, operands)
    key = (op, attrs, *[x._spec if isinstance(x, TensorBase) else NUMBERS.get(type(x)) for x in operands])
    if (signature := SIGNATURES.get(key)) is None:
        return _apply_unknown(op, attrs, operands)
    inputs = tuple(
        [
            (x._cell.value if x._view is None else (x._view.signature, x._cell.value))
            if isinstance(x, TensorBase)
            else (x if type(x) is float else as_number(op, x))
            for x in operands
        ]
    )
    needs, bit = 0, 1
    if signature.tapes and MODE.enabled:
        sources = tuple(
            [(x._node if x._link is None else node_of(x)) if isinstance(x, TensorBase) else None for x in operands]
        )
        for source in sources:
            if source is not None:
                needs += bit
            bit += bit
    if needs and not op.has_gradient:
        return op.decompose(*operands, *signature.attrs)
    run = signature.run
    result, node = run(signature, inputs), None
    if needs:
        kept = signature.kept.get(needs)
        if kept is None:
            kept = operands_to_keep(signature, needs)
        results = result if signature.returns_list else (result,)  # They are numbered from -1 down.
        node = new_node(signature, sources, kept, tuple([inputs[n] if n >= 0 else results[~n] for n in kept]))
    if signature.returns_list:
        return [wrap(value, node if value is result[0] else None) for value in result]
    return wrap(result, node)


def _apply_unknown(op: Op, attrs: tuple[Any, ...], operands: Sequence[Any]) -> Any:
    """For a call that has no signature yet, or whose numbers are not Python's own."""
    plain = [x if isinstance(x, TensorBase) else as_number(op, x) for x in operands]
    plain = _with_host_scalars_moved(op, plain) or plain
    signature_of(op, attrs, *[x._spec if isinstance(x, TensorBase) else NUMBERS[type(x)] for x in plain])
    return apply(op, attrs, *plain)


def _intercepted(op: Op, attrs: tuple[Any, ...], operands: Sequence[Any]) -> Any:
    stack = MODE.interceptors
    MODE.interceptors = stack[:-1]
    try:
        return stack[-1](op, attrs, *operands)
    finally:
        MODE.interceptors = stack
