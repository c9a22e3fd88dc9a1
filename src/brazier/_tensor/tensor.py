"""The `Tensor` class: its properties, conversions and operators. `methods` lists the functions that it inherits."""

from __future__ import annotations

import builtins
import copy
import importlib
from collections.abc import Callable, Iterator, Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from brazier._autodiff.tape import Node
from brazier._backends.registry import host
from brazier._core import dtypes
from brazier._core.dtypes import DType, Number
from brazier._core.native import native
from brazier._core.shapes import wrap_dim
from brazier._ops import arithmetic
from brazier._ops.op import Array, Op
from brazier._tensor import (
    arranging,
    conversion,
    creation,
    exchange,
    gradients,
    indexing,
    mathematical,
    pointwise,
    printing,
    products,
    quantizing,
    reductions,
    shaping,
)
from brazier._tensor import complex as complex_numbers
from brazier._tensor.aliases import strides_of
from brazier._tensor.base import TensorBase, TensorOrNumber, alias, apply, node_of, require_tensor, set_tensor_class
from brazier._tensor.in_place_methods import InPlaceMethods
from brazier._tensor.methods import Methods
from brazier._tensor.naming import name_methods
from brazier._tensor.packed import is_quantized
from brazier._tensor.writes import in_place

_OPERANDS = (TensorBase, float, int, complex, np.number, np.bool_)
#: Code for any of these versions of the array API standard runs on the last, which `brazier.array_api` follows.
_API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")
#: An operator that a base class also has must declare its type, or an editor would give it the base's.
_Operator = Callable[[Any, Any], "Tensor"]


def _operator(op: Op, *, swapped: bool = False) -> Callable[[Any, Any], Tensor]:
    @native
    def method(self: Tensor, other: Any) -> Tensor:
        if not isinstance(other, _OPERANDS):
            if not isinstance(other, np.ndarray):
                return NotImplemented
            other = creation.tensor(other, device=self.device)
        return apply(op, (), other, self) if swapped else apply(op, (), self, other)

    return method


def _converter(dtype: DType) -> Callable[[Tensor], Tensor]:
    def method(self: Tensor) -> Tensor:
        return conversion.converted(self, dtype)

    return method


def _restore(cls: type, array: Array, device: str, requires_grad: bool) -> Tensor:
    return gradients.requires_grad_(alias(creation.tensor(array, device=device), cls), requires_grad)


def _restore_quantized(cls: type, cell: Any) -> Tensor:
    return cell.tensor(cls)


class Tensor(Methods, InPlaceMethods):
    """An array of one dtype on one device, with PyTorch's methods. Make one with `brazier.tensor` or a factory.

    Ops on the JIT devices are recorded, and run when a result is read. `Tensor(data)` gives floats, and
    `Tensor(2, 3)` gives zeros of that shape.
    """

    __slots__ = ()
    #: Makes NumPy hand `array * tensor` to the tensor.
    __array_priority__ = 1000

    def __new__(cls, *args: Any, device: Any = None) -> Tensor:
        return alias(creation.constructed(args, None, device), cls)

    # Asking

    @property
    def ndim(self) -> builtins.int:
        return len(self._spec.shape)

    def dim(self) -> builtins.int:
        return len(self._spec.shape)

    @native
    def size(self, dim: builtins.int | None = None) -> Any:
        shape = self._spec.shape
        return shape if dim is None else shape[wrap_dim("size", dim, len(shape))]

    def stride(self, dim: builtins.int | None = None) -> Any:
        """The strides that PyTorch would report. The real layout is the device's choice."""
        return strides_of(self) if dim is None else strides_of(self)[dim]

    def numel(self) -> builtins.int:
        return self._spec.shape.numel()

    def element_size(self) -> builtins.int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> builtins.int:
        if is_quantized(self):
            return sum(x.nbytes for x in self._cell.parts() if x is not None)  # type: ignore[attr-defined]
        return self.numel() * self.dtype.itemsize

    def is_signed(self) -> builtins.bool:
        return self.dtype.is_signed

    def is_nonzero(self) -> builtins.bool:
        return builtins.bool(conversion.item(self))

    def is_floating_point(self) -> builtins.bool:
        return self.dtype.is_floating_point

    @property
    def is_cuda(self) -> builtins.bool:
        return self.device.type == "cuda"

    @property
    def is_cpu(self) -> builtins.bool:
        return self.device.type in ("cpu", "numpy")

    def get_device(self) -> builtins.int:
        """The GPU's index, or -1."""
        return -1 if self.device.index is None else self.device.index

    ndimension = dim
    nelement = numel
    itemsize = property(element_size)
    is_sparse = is_meta = False

    # Autodiff

    @property
    def requires_grad(self) -> builtins.bool:
        return node_of(self) is not None

    @requires_grad.setter
    def requires_grad(self, requires_grad: builtins.bool) -> None:
        gradients.requires_grad_(self, requires_grad)

    if TYPE_CHECKING:  # A checker reads no type from a call of `property`, and a decorated method would cost a call.
        grad: Tensor | None
    else:
        grad = property(gradients.get_grad, gradients.set_grad)

    @property
    def grad_fn(self) -> Node | None:
        return None if gradients.is_leaf(self) else self._node

    @property
    def data(self) -> Tensor:
        """Like `detach()`, but autodiff does not notice writes to it. Assigning it swaps the tensor's contents."""
        result = alias(self)
        result._versioned = False
        return result

    @data.setter
    def data(self, source: Tensor) -> None:
        require_tensor("data", source)
        if self.requires_grad and not source.dtype.is_inexact:
            raise TypeError(f"data: a tensor that requires grad cannot hold {source.dtype}.")
        if source._cell is not self._cell or source._view is not self._view:
            self._cell, self._spec, self._view, self._link = source._cell, source._spec, source._view, None

    def backward(
        self,
        gradient: Tensor | None = None,
        retain_graph: builtins.bool | None = None,
        create_graph: builtins.bool = False,
        inputs: Tensor | Sequence[Tensor] | None = None,
    ) -> None:
        """Adds this tensor's gradient to `.grad` of each leaf that it was computed from."""
        gradients.backward(self, gradient, retain_graph, create_graph, inputs)

    def detach_(self) -> Tensor:
        self._node = self._link = None
        return self

    is_leaf = property(gradients.is_leaf)
    requires_grad_ = gradients.requires_grad_
    retain_grad = gradients.retain_grad
    retains_grad = property(gradients.retains_grad)
    register_hook = gradients.register_hook
    register_post_accumulate_grad_hook = gradients.register_post_accumulate_grad_hook

    # Complex numbers

    real = property(complex_numbers.real, complex_numbers.set_real)
    imag = property(complex_numbers.imag, complex_numbers.set_imag)

    # Quantization

    is_quantized = property(is_quantized)
    quantize = quantizing.quantize
    dequantize = quantizing.dequantize

    # Converting

    def cpu(self) -> Tensor:
        return conversion.to(self, host())

    def cuda(self, device: Any = None, non_blocking: builtins.bool = False) -> Tensor:
        return conversion.to(self, f"cuda:{device or 0}" if isinstance(device, builtins.int | None) else device)

    def to_device(self, device: Any, /, *, stream: Any = None) -> Tensor:
        """The array API standard's name for `to(device)`."""
        if stream is not None:
            raise NotImplementedError("to_device: each device has its own stream, so `stream` must be None.")
        return conversion.to(self, device=device)

    def type_as(self, other: Tensor) -> Tensor:
        return conversion.to(self, other)

    def pin_memory(self, device: Any = None) -> Tensor:
        """This tensor. The devices stage their own transfers."""
        return self

    to = conversion.to
    type = conversion.typed
    clone = conversion.clone
    detach = conversion.detach
    numpy = conversion.numpy
    tolist = conversion.tolist
    item = conversion.item
    __dlpack__ = exchange.to_dlpack
    __dlpack_device__ = exchange.dlpack_device
    bool = _converter(dtypes.bool_)
    byte = _converter(dtypes.uint8)
    char = _converter(dtypes.int8)
    short = _converter(dtypes.int16)
    int = _converter(dtypes.int32)
    long = _converter(dtypes.int64)
    half = _converter(dtypes.float16)
    bfloat16 = _converter(dtypes.bfloat16)
    float = _converter(dtypes.float32)
    double = _converter(dtypes.float64)
    cfloat = _converter(dtypes.complex64)
    cdouble = _converter(dtypes.complex128)

    def _widest(self) -> Tensor:
        """In float64, or in float32 on a device that lacks it."""
        return conversion.converted(self, self.device._widest_float)

    # Making

    def new_full(self, size: Sequence[builtins.int], fill_value: Number, **options: Any) -> Tensor:
        return creation.full(size, fill_value, **creation.like(self, **options))

    def new_zeros(self, *size: Any, **options: Any) -> Tensor:
        return creation.zeros(*size, **creation.like(self, **options))

    def new_ones(self, *size: Any, **options: Any) -> Tensor:
        return creation.ones(*size, **creation.like(self, **options))

    def new_tensor(self, data: Any, **options: Any) -> Tensor:
        return creation.tensor(data, **creation.like(self, **options))

    def new(self, *args: Any, device: Any = None) -> Tensor:
        return creation.constructed(args, self.dtype, device or self.device)

    new_empty = new_zeros

    # Shaping

    @property
    def T(self) -> Tensor:  # noqa: N802
        return shaping.permute(self, tuple(reversed(range(self.ndim))))

    @property
    def mT(self) -> Tensor:  # noqa: N802
        return shaping.transpose(self, -2, -1)

    def view_as(self, other: Tensor) -> Tensor:
        return shaping.view(self, other.shape)

    def reshape_as(self, other: Tensor) -> Tensor:
        return shaping.reshape(self, other.shape)

    def expand_as(self, other: Tensor) -> Tensor:
        return shaping.expand(self, other.shape)

    @property
    def H(self) -> Tensor:  # noqa: N802
        return shaping.t(self).conj()

    mH = property(arranging.adjoint)  # noqa: N815

    # Those whose function takes the tensor in another place

    def where(self, condition: Tensor, other: TensorOrNumber) -> Tensor:
        return pointwise.where(condition, self, other)

    def polygamma(self, n: builtins.int) -> Tensor:
        return mathematical.polygamma(n, self)

    polygamma_ = in_place(polygamma)

    # Operators

    __getitem__ = indexing.getitem
    __setitem__ = indexing.setitem
    __add__: ClassVar[_Operator] = _operator(arithmetic.add)
    __radd__ = _operator(arithmetic.add, swapped=True)
    __sub__: ClassVar[_Operator] = _operator(arithmetic.sub)
    __rsub__: ClassVar[_Operator] = _operator(arithmetic.sub, swapped=True)
    __mul__: ClassVar[_Operator] = _operator(arithmetic.mul)
    __rmul__ = _operator(arithmetic.mul, swapped=True)
    __truediv__: ClassVar[_Operator] = _operator(arithmetic.div)
    __rtruediv__: ClassVar[_Operator] = _operator(arithmetic.div, swapped=True)
    __floordiv__ = _operator(arithmetic.floor_divide)
    __rfloordiv__ = _operator(arithmetic.floor_divide, swapped=True)
    __mod__ = _operator(arithmetic.remainder)
    __rmod__ = _operator(arithmetic.remainder, swapped=True)
    __and__: ClassVar[_Operator] = _operator(arithmetic.bitwise_and)
    __rand__ = _operator(arithmetic.bitwise_and, swapped=True)
    __or__: ClassVar[_Operator] = _operator(arithmetic.bitwise_or)
    __ror__ = _operator(arithmetic.bitwise_or, swapped=True)
    __xor__ = _operator(arithmetic.bitwise_xor)
    __rxor__ = _operator(arithmetic.bitwise_xor, swapped=True)
    __lshift__ = _operator(arithmetic.left_shift)
    __rlshift__ = _operator(arithmetic.left_shift, swapped=True)
    __rshift__ = _operator(arithmetic.right_shift)
    __rrshift__ = _operator(arithmetic.right_shift, swapped=True)
    __iadd__ = in_place(pointwise.add, operator=True)
    __isub__ = in_place(pointwise.sub, operator=True)
    __imul__ = in_place(pointwise.mul, operator=True)
    __itruediv__ = in_place(pointwise.div, operator=True)
    __ifloordiv__ = in_place(pointwise.floor_divide, operator=True)
    __imod__ = in_place(pointwise.remainder, operator=True)
    __ipow__ = in_place(pointwise.pow, operator=True)
    __ilshift__ = in_place(pointwise.bitwise_left_shift, operator=True)
    __irshift__ = in_place(pointwise.bitwise_right_shift, operator=True)
    __ixor__ = in_place(pointwise.bitwise_xor, operator=True)
    __iand__ = in_place(pointwise.bitwise_and, operator=True)
    __ior__ = in_place(pointwise.bitwise_or, operator=True)
    __eq__: ClassVar[_Operator] = _operator(arithmetic.eq)  # type: ignore[assignment]
    __ne__: ClassVar[_Operator] = _operator(arithmetic.ne)  # type: ignore[assignment]
    __lt__: ClassVar[_Operator] = _operator(arithmetic.lt)
    __le__: ClassVar[_Operator] = _operator(arithmetic.le)
    __gt__: ClassVar[_Operator] = _operator(arithmetic.lt, swapped=True)
    __ge__: ClassVar[_Operator] = _operator(arithmetic.le, swapped=True)
    __neg__: ClassVar[Callable[[Any], Tensor]] = pointwise.neg
    __abs__ = pointwise.abs
    __invert__: ClassVar[Callable[[Any], Tensor]] = pointwise.bitwise_not
    __matmul__ = products.matmul
    __rdiv__ = __rtruediv__
    __hash__ = object.__hash__
    __repr__ = printing.describe

    def __pos__(self) -> Tensor:
        return self

    def __rmatmul__(self, other: Any) -> Tensor:
        return products.matmul(creation.as_tensor(other, device=self.device), self)

    def __pow__(self, exponent: Any) -> Tensor:
        is_array = type(exponent) is np.ndarray
        return pointwise.pow(self, creation.tensor(exponent, device=self.device) if is_array else exponent)

    def __rpow__(self, base: Any) -> Tensor:
        return pointwise.pow(creation.tensor(base, device=self.device) if type(base) is np.ndarray else base, self)

    # As a Python object

    def __len__(self) -> builtins.int:
        if not self.shape:
            raise TypeError("len: a tensor of rank 0 has no length. Use `item()` or `numel()`.")
        return self.shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        return (shaping.select(self, 0, index) for index in range(len(self)))

    def __contains__(self, element: TensorOrNumber) -> builtins.bool:
        return builtins.bool(reductions.any(self == element))

    __bool__ = is_nonzero

    def __int__(self) -> builtins.int:
        return builtins.int(conversion.item(self))

    def __float__(self) -> builtins.float:
        return builtins.float(conversion.item(self))

    def __complex__(self) -> complex:
        return complex(conversion.item(self))

    def __reversed__(self) -> Tensor:
        return shaping.flip(self, 0)

    def __index__(self) -> builtins.int:
        if self.dtype.is_inexact or self.numel() != 1:
            raise TypeError(f"Only an integer tensor with one element can be an index, not {self._spec}.")
        return builtins.int(conversion.item(self))

    def __format__(self, spec: str) -> str:
        return format(repr(self) if self.shape else conversion.item(self), spec)

    def __array__(self, dtype: Any = None, copy: builtins.bool | None = None) -> Array:
        if copy is False:
            raise ValueError("A tensor never shares memory with NumPy, so `copy=False` cannot be met.")
        return np.asarray(conversion.numpy(self), dtype)

    def __array_namespace__(self, /, *, api_version: str | None = None) -> ModuleType:
        if api_version not in (None, *_API_VERSIONS):
            raise ValueError(f"__array_namespace__: api_version must be one of {_API_VERSIONS}, not {api_version!r}.")
        return importlib.import_module("brazier.array_api")

    def _attributes(self) -> dict[str, Any]:
        return {name: value for name, value in self.__dict__.items() if name not in ("_leaf", "_versioned")}

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        if is_quantized(self):
            return _restore_quantized, (type(self), self._cell), self._attributes()
        return (
            _restore,
            (type(self), conversion.download(self), str(self.device), self.requires_grad),
            self._attributes(),
        )

    def __copy__(self) -> Tensor:
        result = gradients.requires_grad_(alias(self, type(self)), self.requires_grad)
        result.__dict__.update(self._attributes())
        return result

    def __deepcopy__(self, memo: dict[Any, Any]) -> Tensor:
        result = self._copied(memo)
        result.grad = copy.deepcopy(self.grad, memo)
        return result

    def _copied(self, memo: dict[Any, Any]) -> Tensor:
        if not self.is_leaf:
            raise RuntimeError("deepcopy: only a leaf tensor can be copied. Use `detach().clone()`.")
        elements = self._cell, self._view and self._view.chain  # Equal for tied tensors, whose copies are tied too.
        if elements not in memo:
            memo[elements] = conversion.to(alias(self), copy=True)
        memo[id(self)] = result = alias(memo[elements], type(self))
        result.__dict__.update(copy.deepcopy(self._attributes(), memo))
        return gradients.requires_grad_(result, self.requires_grad)


name_methods(Tensor)
set_tensor_class(Tensor)


def is_tensor(obj: object) -> bool:
    return isinstance(obj, Tensor)


def numel(input: Tensor) -> int:
    return input.numel()


def is_floating_point(input: Tensor) -> bool:
    return input.is_floating_point()


def is_nonzero(input: Tensor) -> bool:
    return input.is_nonzero()
