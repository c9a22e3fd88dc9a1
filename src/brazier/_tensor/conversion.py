"""Between dtypes, between devices, and out to NumPy and Python."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from brazier._autodiff.tape import Node
from brazier._backends.registry import DeviceLike, resolve
from brazier._core import dtypes
from brazier._core.device import Device
from brazier._core.dtypes import DType, Number
from brazier._core.errors import DTypeError, ShapeError
from brazier._core.mode import MODE
from brazier._core.native import native
from brazier._core.shapes import Size
from brazier._ops import promotion
from brazier._ops.creation import FULL
from brazier._ops.elementwise import BITCAST, CAST, COPY, Gradients
from brazier._ops.op import Array, Call
from brazier._ops.signature import NUMBERS, Spec, spec_of
from brazier._ops.value import Value
from brazier._tensor.base import (
    Cell,
    TensorBase,
    TensorOrNumber,
    alias,
    apply,
    as_number,
    node_of,
    require_tensor,
    value_of,
    wrap,
)

if TYPE_CHECKING:
    from brazier._tensor.tensor import Tensor

_LARGEST = {dtype: dtypes.finfo(dtype).max for dtype in dtypes.BY_NAME.values() if dtype.is_inexact}


class MemoryFormat:
    """A hint about layout. Brazier chooses layouts itself, so none of these changes anything."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __repr__(self) -> str:
        return f"brazier.{self.name}"


contiguous_format = MemoryFormat("contiguous_format")
preserve_format = MemoryFormat("preserve_format")
channels_last = MemoryFormat("channels_last")


def upload(array: Array, device: Device) -> Tensor:
    """A tensor with a copy of a NumPy array."""
    spec = spec_of(array.shape, dtypes.named(array.dtype.name), device)
    if spec.dtype.is_complex:
        return wrap(Value(spec, tuple(value_of(upload(part, device)) for part in (array.real, array.imag))))
    return wrap(device._backend.upload(array, spec))


def download(x: Tensor) -> Array:
    if x.dtype.is_complex:
        array = np.empty(x.shape, x.dtype.numpy)
        array.real, array.imag = map(x.device._backend.download, value_of(x).buffer)
        return array
    return x.device._backend.download(value_of(x))


class Transfer:
    """Stands in a node for both the signature and the op of a move between devices, which no backend runs."""

    name = "to"
    attrs = ()
    is_holomorphic = False

    def __init__(self, source: Spec, result: Spec) -> None:
        self.op = self
        self.inputs, self.outputs = (source,), (result,)

    def gradient(self, call: Call, grad: Tensor) -> Gradients:
        return (moved(grad, self.inputs[0].device),)


def moved(x: Tensor, device: Device) -> Tensor:
    if x.device is device:
        return x
    result = upload(download(x), device)
    if MODE.enabled and (source := node_of(x)) is not None:
        result._node = Node(Transfer(x._spec, result._spec), (source,))
    return result


def as_dtype(dtype: Any) -> DType:
    """What a `dtype=` argument means. Python's `bool`, `int`, `float` and `complex` stand for the widest dtypes."""
    if isinstance(dtype, DType):
        return dtype
    if isinstance(dtype, type) and dtype in dtypes.OF_PYTHON_TYPE:
        return dtypes.OF_PYTHON_TYPE[dtype]
    raise TypeError(f"Expected a dtype such as `brazier.float32`, not {dtype!r}.")


def check_fits(op: str, number: Number, dtype: DType, *, alone: bool = False) -> None:
    """Refuses a number that would wrap or become infinite, where PyTorch does.

    A negative integer may wrap into an unsigned dtype. A half-precision element that is made `alone` may be infinite.
    """
    if dtype.is_integer:
        lowest = -dtype.highest if type(number) is int and not dtype.is_signed else dtype.lowest
        if not lowest <= number.real <= dtype.highest:
            raise DTypeError(f"{op}: {dtype} cannot hold {number}. Use a wider dtype, or stay within `iinfo(dtype)`.")
    elif dtype.is_inexact and not (alone and dtype.is_half):
        largest = _LARGEST[dtype]
        if largest < abs(number.real) < math.inf or largest < abs(number.imag) < math.inf:
            raise DTypeError(f"{op}: {dtype} cannot hold {number}. Use a wider dtype, or stay within `finfo(dtype)`.")


@native
def converted(x: Tensor, dtype: DType | None) -> Tensor:
    if dtype is None or dtype is x._spec.dtype:
        return x
    if not isinstance(dtype, DType):
        return converted(x, as_dtype(dtype))
    return apply(CAST, (dtype,), x)


def widened(x: Tensor) -> Tensor:
    """`x` in the dtype that arithmetic on it is carried out in."""
    return converted(x, x.dtype.widened)


def floating(x: Tensor) -> Tensor:
    """`x`, with integers and bools turned into the default dtype."""
    return x if x.dtype.is_inexact else converted(x, dtypes.default)


def result_type(tensor1: TensorOrNumber, tensor2: TensorOrNumber) -> DType:
    """The dtype of their sum."""
    specs = [
        x._spec if isinstance(x, TensorBase) else NUMBERS[type(as_number("result_type", x))] for x in (tensor1, tensor2)
    ]
    dtype = promotion.result_type(*specs)
    if all(spec.weak for spec in specs) and dtype.is_inexact:
        return dtypes.complex_of(dtypes.default) if dtype.is_complex else dtypes.default
    return dtype


def promoted(a: TensorOrNumber, b: TensorOrNumber) -> list[Tensor]:
    """Both as tensors of their common dtype."""
    like: Any = a if isinstance(a, TensorBase) else b
    require_tensor("promote", like)
    dtype = result_type(a, b)

    def constant(x: Any) -> Tensor:
        if dtype.is_integer:  # As in arithmetic, a float that is too large becomes infinite.
            check_fits("promote", x, dtype)
        return apply(FULL, (Size(()), dtype, like.device), x)

    return [converted(x, dtype) if isinstance(x, TensorBase) else constant(x) for x in (a, b)]


def reinterpreted(x: Tensor, dtype: DType) -> Tensor:
    """The bits of `x` as another dtype, in a new tensor."""
    if dtype is x.dtype:
        return alias(x)
    if dtype.bits != x.dtype.bits or dtype.is_complex or x.dtype.is_complex:
        raise NotImplementedError(
            f"view: {x.dtype} can only be read as a real dtype of the same width, not as {dtype}. "
            "Convert its values with `to`."
        )
    if dtype is dtypes.bool_ or x.dtype is dtypes.bool_:
        return converted(x, dtype)
    return apply(BITCAST, (x.dtype, dtype), x)


#: What PyTorch calls its tensor class for each dtype.
TYPE_NAMES = {
    dtypes.bool_: "BoolTensor",
    dtypes.uint8: "ByteTensor",
    dtypes.int8: "CharTensor",
    dtypes.int16: "ShortTensor",
    dtypes.int32: "IntTensor",
    dtypes.int64: "LongTensor",
    dtypes.float16: "HalfTensor",
    dtypes.bfloat16: "BFloat16Tensor",
    dtypes.float32: "FloatTensor",
    dtypes.float64: "DoubleTensor",
}


def typed(self: Tensor, dtype: Any = None, non_blocking: bool = False) -> Any:
    """This tensor in a dtype, given as such, as a class like `FloatTensor` or by its name. Alone, that name."""
    if dtype is None:
        return f"brazier.{TYPE_NAMES.get(self.dtype, f'{self.dtype.name.title()}Tensor')}"
    if isinstance(dtype, str):
        dtype = next((each for each, name in TYPE_NAMES.items() if dtype.endswith(f".{name}")), dtype)
    return converted(self, getattr(dtype, "dtype", dtype))


def parse_target(args: tuple[Any, ...], device: DeviceLike, dtype: DType | None) -> tuple[Device | None, DType | None]:
    """The device and dtype among the arguments of `to`."""
    for arg in args:
        if isinstance(arg, TensorBase):
            device, dtype = arg.device, arg.dtype
        elif isinstance(arg, DType | type):
            dtype = arg  # type: ignore[assignment]
        elif isinstance(arg, str | Device):
            device = arg
        elif type(arg) is int:  # As in `model.to(rank)`.
            device = Device("cuda", arg)
        elif arg is not None and not isinstance(arg, bool):  # A bool is `non_blocking`.
            raise TypeError(f"to: expected a device, a dtype or a tensor, not {arg!r}.")
    return None if device is None else resolve(device), None if dtype is None else as_dtype(dtype)


def to(
    self: Tensor,
    *args: Any,
    device: DeviceLike = None,
    dtype: DType | None = None,
    non_blocking: bool = False,
    copy: bool = False,
    memory_format: MemoryFormat | None = None,
) -> Tensor:
    """This tensor on another device, in another dtype, or both. If it is so already, it is returned itself."""
    target, dtype = parse_target(args, device, dtype)
    if type(self._cell) is not Cell and self.is_quantized and (dtype or self.dtype).is_floating_point:
        wanted = (target or self.device, dtype or self.dtype)
        return self._cell.converted(*wanted) if copy or wanted != (self.device, self.dtype) else self  # type: ignore[attr-defined]
    if target is None or target is self.device:
        result = converted(self, dtype)
    else:  # The target converts, unless it cannot hold the present dtype.
        sent = self if target.supports_dtype(self.dtype) else converted(self, dtype)
        result = converted(moved(sent, target), dtype)
    return clone(self) if copy and result is self else result


def clone(input: Tensor, *, memory_format: MemoryFormat | None = None) -> Tensor:
    """A copy that gradients pass through."""
    return apply(COPY, (), input)


def detach(input: Tensor) -> Tensor:
    """The same elements, cut from the tape. Writes to either tensor reach the other."""
    return alias(input)


def numpy(self: Tensor, *, force: bool = False) -> Array:
    """The elements in a new NumPy array, which is the caller's own."""
    if not force and MODE.enabled and node_of(self) is not None:
        raise RuntimeError("numpy: this tensor requires grad. Use `tensor.detach().numpy()`.")
    return download(self)


def plain_array(x: Tensor) -> Array:
    """The elements in a dtype that NumPy has by itself."""
    return download(converted(alias(x), dtypes.float32) if x.dtype is dtypes.bfloat16 else x)


def tolist(self: Tensor) -> Any:
    """The elements as nested lists of Python numbers."""
    return plain_array(self).tolist()


def item(self: Tensor) -> Number:
    """The only element, as a Python number."""
    if self.shape.numel() != 1:
        raise ShapeError(
            f"item: a tensor of shape {tuple(self.shape)} is not one number. "
            "Reduce it first, as with `sum`, `any` or `all`, or use `tolist`."
        )
    return plain_array(self).item()
