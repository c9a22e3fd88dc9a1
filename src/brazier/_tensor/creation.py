"""Makes tensors: from data, from a constant, and from a range."""

from __future__ import annotations

import contextlib
import math
import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from brazier._autodiff.modes import no_grad
from brazier._backends.registry import DeviceLike, resolve
from brazier._core import dtypes
from brazier._core.dtypes import DType, Number
from brazier._core.errors import DTypeError, ShapeError
from brazier._core.native import native
from brazier._core.shapes import Size
from brazier._ops import arithmetic
from brazier._ops.creation import FULL, IOTA
from brazier._ops.elementwise import where
from brazier._ops.op import Array
from brazier._tensor import conversion
from brazier._tensor.base import TensorBase, apply, as_number
from brazier._tensor.conversion import MemoryFormat, as_dtype, check_fits, converted
from brazier._tensor.gradients import requires_grad_
from brazier._tensor.keywords import common_keywords, written_to
from brazier._tensor.shaping import spread, unsqueeze
from brazier._tensor.trees import map_leaves

if TYPE_CHECKING:
    from brazier._tensor.tensor import Tensor

_PYTHON_DATA = (list, tuple, range, int, float)


def get_default_dtype() -> DType:
    """The dtype of Python floats."""
    return dtypes.default


def finished(x: Tensor, dtype: DType | None, requires_grad: bool) -> Tensor:
    """A new tensor with the options that every factory takes."""
    x = converted(x, dtype)
    return requires_grad_(x) if requires_grad else x


def shape_from(sizes: tuple[Any, ...], by_keyword: Sequence[int] | None = None) -> Size:
    return Size(map(operator.index, spread(sizes, by_keyword)))


def _plain(op: str, number: Any) -> Number:
    return conversion.item(number) if isinstance(number, TensorBase) else as_number(op, number)  # type: ignore[arg-type]


def _first_leaf(data: Any) -> Any:
    while isinstance(data, list | tuple) and data:
        data = data[0]
    return data


def _is_given_as_float64(data: Any) -> bool:
    return str(getattr(_first_leaf(data), "dtype", "")).endswith(("float64", "f8", "complex128", "c16"))


def _as_array(data: Any) -> Array:
    """In a list, a tensor of one element counts as a number, whatever its shape."""
    if not isinstance(_first_leaf(data), TensorBase):  # A long list of numbers is not searched for tensors.
        with contextlib.suppress(ValueError):
            return np.asarray(data)
    return np.asarray(map_leaves(lambda x: np.asarray(x).reshape(()) if x.numel() == 1 else x, data))


def _check_extremes(array: Array, dtype: DType) -> None:
    if array.dtype.kind in "iuf" and not np.can_cast(array.dtype, dtype.numpy):
        check_fits("tensor", array.min().item(), dtype)
        check_fits("tensor", array.max().item(), dtype)


def tensor(
    data: Any,
    *,
    dtype: DType | None = None,
    device: DeviceLike = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """A tensor with a copy of `data`: a number, nested lists, a NumPy array or a tensor."""
    if isinstance(data, TensorBase):
        copy = conversion.to(conversion.detach(data), device=device, copy=True)  # type: ignore[arg-type]
        return finished(copy, dtype, requires_grad)
    try:
        with no_grad():  # The lists may hold tensors that require grad.
            array = _as_array(data)
    except ValueError as error:
        raise ShapeError(f"tensor: the rows of the data differ in length. Pad them to one length. ({error})") from None
    if array.dtype.kind in "OSU":
        raise DTypeError(f"tensor: the data must be numbers that fit in 64 bits, but NumPy reads it as {array.dtype}.")
    if array.dtype in (np.float64, np.complex128) and not _is_given_as_float64(data):
        dtype = dtype or (dtypes.complex_of(get_default_dtype()) if array.dtype.kind == "c" else get_default_dtype())
    if dtype is not None:
        dtype = as_dtype(dtype)
        if dtype.is_integer and array.size and isinstance(data, _PYTHON_DATA):  # An array is converted as by `to`.
            _check_extremes(array, dtype)
        with np.errstate(all="ignore"):
            array = array.astype(dtype.widened.numpy, copy=False)
    array = array.astype(array.dtype.newbyteorder("="), copy=False)
    return finished(conversion.upload(array, resolve(device)), dtype, requires_grad)


def as_tensor(data: Any, dtype: DType | None = None, device: DeviceLike = None) -> Tensor:
    """`data` itself if it is already such a tensor, and otherwise a copy."""
    if isinstance(data, TensorBase):
        return conversion.to(data, device=device, dtype=dtype)  # type: ignore[arg-type]
    return tensor(data, dtype=dtype, device=device)


def asarray(
    obj: Any,
    *,
    dtype: DType | None = None,
    device: DeviceLike = None,
    copy: bool | None = None,
    requires_grad: bool | None = None,
) -> Tensor:
    """`as_tensor`, where `copy` can demand a copy or forbid one."""
    result = as_tensor(obj, dtype, device)
    if copy is False and result is not obj:
        raise ValueError("asarray: this needs a copy, which `copy=False` forbids.")
    result = conversion.clone(result) if copy and result is obj else result
    if requires_grad is None or requires_grad == result.requires_grad:
        return result
    return requires_grad_(conversion.detach(result), requires_grad)


def constructed(args: tuple[Any, ...], dtype: DType | None, device: DeviceLike) -> Tensor:
    """What PyTorch's old constructors make: zeros if they are given sizes, and otherwise their data."""
    if len(args) > 1 or (args and (type(args[0]) is int or isinstance(args[0], Size | np.integer))):
        return zeros(*args, dtype=dtype, device=device)
    (data,) = args or ([],)
    return as_tensor(data, dtype or (None if isinstance(data, TensorBase) else get_default_dtype()), device)


def frombuffer(buffer: Any, *, dtype: DType, count: int = -1, offset: int = 0, requires_grad: bool = False) -> Tensor:
    """A vector with a copy of `count` elements of a bytes-like object, from the byte at `offset`."""
    try:
        array = np.frombuffer(buffer, as_dtype(dtype).numpy, count, offset)
    except ValueError as error:
        raise ShapeError(f"frombuffer: cannot read {dtype} with count={count} from byte {offset}: {error}.") from None
    return tensor(array, requires_grad=requires_grad)


def from_numpy(ndarray: Array) -> Tensor:
    """A tensor with the array's values as they are now. Memory is never shared."""
    if not isinstance(ndarray, np.ndarray):
        raise TypeError(f"from_numpy: expected a NumPy array, not {type(ndarray).__name__}. Use `tensor`.")
    return tensor(ndarray)


def full(
    size: Sequence[int],
    fill_value: Number,
    *,
    dtype: DType | None = None,
    device: DeviceLike = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
    out: Tensor | None = None,
) -> Tensor:
    if out is not None:
        return written_to(out, full(size, fill_value, dtype=dtype or out.dtype, device=device or out.device), "full")
    fill = _plain("full", fill_value)
    if isinstance(fill, complex):
        dtype = dtype or dtypes.complex_of(get_default_dtype())
    dtype = dtype or (get_default_dtype() if isinstance(fill, float) else dtypes.OF_PYTHON_TYPE[type(fill)])
    if not isinstance(dtype, DType):
        dtype = as_dtype(dtype)
    shape = shape_from((size,))
    if fill not in (0, 1):
        check_fits("full", fill, dtype, alone=shape.numel() == 1)
    return finished(apply(FULL, (shape, dtype, resolve(device)), fill), None, requires_grad)


def scalar_tensor(s: Number, *, dtype: DType | None = None, **options: Any) -> Tensor:
    """A tensor of rank 0, in the default dtype unless another is given."""
    return full((), s, dtype=dtype or get_default_dtype(), **options)


def zeros(*sizes: Any, size: Sequence[int] | None = None, **options: Any) -> Tensor:
    """Takes the options of `full`."""
    return full(spread(sizes, size), 0.0, **options)


def ones(*sizes: Any, size: Sequence[int] | None = None, **options: Any) -> Tensor:
    """Takes the options of `full`."""
    return full(spread(sizes, size), 1.0, **options)


def empty(*sizes: Any, memory_format: MemoryFormat | None = None, **options: Any) -> Tensor:
    """The same as `zeros`, which costs nothing if it is overwritten before it is read."""
    return zeros(*sizes, **options)


def like(
    x: Tensor,
    dtype: DType | None = None,
    device: DeviceLike = None,
    memory_format: MemoryFormat | None = None,
    **options: Any,
) -> dict[str, Any]:
    """A factory's options, with the dtype and device of `x` unless others are given."""
    return {"dtype": dtype or x.dtype, "device": device or x.device, **options}


def full_like(input: Tensor, fill_value: Number, **options: Any) -> Tensor:
    return full(input.shape, fill_value, **like(input, **options))


def zeros_like(input: Tensor, **options: Any) -> Tensor:
    return full_like(input, 0, **options)


def ones_like(input: Tensor, **options: Any) -> Tensor:
    return full_like(input, 1, **options)


def empty_like(input: Tensor, **options: Any) -> Tensor:
    return full_like(input, 0, **options)


@common_keywords
@native
def arange(
    start: Number = 0,
    end: Number | None = None,
    step: Number = 1,
    *,
    dtype: DType | None = None,
    device: DeviceLike = None,
    requires_grad: bool = False,
) -> Tensor:
    """The numbers from `start` up to but without `end`. With one argument, from 0 up to it."""
    first, last, stride = [_plain("arange", n) for n in ((0, start, step) if end is None else (start, end, step))]
    if dtype in (dtypes.int64, int) and math.isfinite(last - first):  # PyTorch truncates these, not the results.
        first, last, stride = int(first), int(last), int(stride)
    if stride == 0 or not math.isfinite(last - first) or (last - first) * stride < 0:
        raise ShapeError(f"arange: steps of {stride} never get from {first} to {last}. Change the step's sign or size.")
    whole = float not in (type(first), type(last), type(stride))
    count = int(-((first - last) // stride)) if whole else math.ceil((last - first) / stride)
    device = resolve(device)
    steps = apply(IOTA, (Size((count,)), dtypes.int64 if whole else device._widest_float, device))
    result = (steps if stride == 1 else steps * stride) + first
    return finished(result, dtype or (None if whole else get_default_dtype()), requires_grad)


@common_keywords
def linspace(
    start: Number,
    end: Number,
    steps: int,
    *,
    dtype: DType | None = None,
    device: DeviceLike = None,
    requires_grad: bool = False,
) -> Tensor:
    """`steps` evenly spaced numbers, with both ends exact."""
    first, last = _plain("linspace", start), _plain("linspace", end)
    device = resolve(device)
    index = apply(IOTA, (shape_from((steps,)), device._widest_float, device))
    gap = (last - first) / max(steps - 1, 1)
    result = where(index < max(steps // 2, 1), first + index * gap, last - (steps - 1 - index) * gap)
    return finished(result, dtype or get_default_dtype(), requires_grad)


@common_keywords
def logspace(
    start: Number,
    end: Number,
    steps: int,
    base: float = 10.0,
    *,
    dtype: DType | None = None,
    device: DeviceLike = None,
    requires_grad: bool = False,
) -> Tensor:
    """`base` to the powers that `linspace` gives."""
    powers = float(base) ** linspace(start, end, steps, dtype=resolve(device)._widest_float, device=device)
    return finished(powers, dtype or get_default_dtype(), requires_grad)


@common_keywords
def eye(
    n: int, m: int | None = None, *, dtype: DType | None = None, device: DeviceLike = None, requires_grad: bool = False
) -> Tensor:
    diagonal = arithmetic.eq(unsqueeze(arange(n, device=device), 1), arange(n if m is None else m, device=device))
    return finished(diagonal, dtype or get_default_dtype(), requires_grad)
