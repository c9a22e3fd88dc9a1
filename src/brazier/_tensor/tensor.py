"""The `Tensor` class: its properties, and the list of functions that are also its methods."""

from __future__ import annotations

import builtins
import copy
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from brazier._autodiff.tape import Node
from brazier._core import dtypes
from brazier._core.dtypes import DType, Number
from brazier._core.shapes import wrap_dim
from brazier._ops import arithmetic
from brazier._ops.op import Array, Op
from brazier._tensor import complex as complex_numbers
from brazier._tensor import (
    conversion,
    creation,
    exchange,
    gradients,
    indexing,
    pointwise,
    printing,
    products,
    random,
    reductions,
    shaping,
    writes,
)
from brazier._tensor.aliases import strides_of
from brazier._tensor.base import TensorBase, TensorOrNumber, alias, apply, node_of, require_tensor, set_tensor_class
from brazier._tensor.writes import in_place

_OPERANDS = (TensorBase, float, int, complex, np.number, np.bool_)


def _operator(op: Op, *, swapped: bool = False) -> Callable[[Any, Any], Tensor]:
    def method(self: Tensor, other: Any) -> Tensor:
        if not isinstance(other, _OPERANDS):
            if not isinstance(other, np.ndarray):
                return NotImplemented
            other = creation.tensor(other, device=self.device)
        return apply(op, (), other, self) if swapped else apply(op, (), self, other)

    return method


def _converter(dtype: DType) -> Callable[[Tensor], Tensor]:
    return lambda self: conversion.converted(self, dtype)


def _restore(cls: type, array: Array, device: str, requires_grad: bool) -> Tensor:
    return gradients.requires_grad_(alias(creation.tensor(array, device=device), cls), requires_grad)


class Tensor(TensorBase):
    """An array of one dtype on one device, with PyTorch's methods. Make one with `brazier.tensor` or a factory.

    Ops on the JIT devices are recorded, and run when a result is read. `Tensor(data)` gives float32, and
    `Tensor(2, 3)` gives zeros of that shape.
    """

    __slots__ = ()
    #: Makes NumPy hand `array * tensor` to the tensor.
    __array_priority__ = 1000

    def __new__(cls, *args: Any, device: Any = None) -> Tensor:
        if args and builtins.all(type(arg) is builtins.int for arg in args):
            return alias(creation.zeros(args, device=device), cls)
        (data,) = args or ([],)
        dtype = None if isinstance(data, TensorBase) else dtypes.float32
        return alias(creation.as_tensor(data, dtype, device), cls)

    # Asking

    @property
    def ndim(self) -> builtins.int:
        return len(self._spec.shape)

    def dim(self) -> builtins.int:
        return len(self._spec.shape)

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

    def is_floating_point(self) -> builtins.bool:
        return self.dtype.is_floating_point

    @property
    def is_cuda(self) -> builtins.bool:
        return self.device.type == "cuda"

    # Autodiff

    @property
    def requires_grad(self) -> builtins.bool:
        return node_of(self) is not None

    @requires_grad.setter
    def requires_grad(self, requires_grad: builtins.bool) -> None:
        gradients.requires_grad_(self, requires_grad)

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

    grad = property(gradients.get_grad, gradients.set_grad)
    is_leaf = property(gradients.is_leaf)
    requires_grad_ = gradients.requires_grad_
    retain_grad = gradients.retain_grad
    register_hook = gradients.register_hook

    # Complex numbers

    real = property(complex_numbers.real)
    imag = property(complex_numbers.imag)
    is_complex = complex_numbers.is_complex
    conj = complex_numbers.conj
    angle = complex_numbers.angle

    # Converting

    def cpu(self) -> Tensor:
        return conversion.to(self, "cpu")

    def cuda(self, device: Any = None, non_blocking: builtins.bool = False) -> Tensor:
        return conversion.to(self, f"cuda:{device or 0}" if isinstance(device, builtins.int | None) else device)

    def type_as(self, other: Tensor) -> Tensor:
        return conversion.to(self, other)

    to = conversion.to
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

    # Making

    def new_full(self, size: Sequence[builtins.int], fill_value: Number, **options: Any) -> Tensor:
        return creation.full(size, fill_value, **creation.like(self, **options))

    def new_zeros(self, *size: Any, **options: Any) -> Tensor:
        return creation.zeros(*size, **creation.like(self, **options))

    def new_ones(self, *size: Any, **options: Any) -> Tensor:
        return creation.ones(*size, **creation.like(self, **options))

    def new_tensor(self, data: Any, **options: Any) -> Tensor:
        return creation.tensor(data, **creation.like(self, **options))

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

    view = shaping.view
    expand = shaping.expand
    repeat = shaping.repeat
    contiguous = shaping.contiguous
    is_contiguous = shaping.is_contiguous
    reshape = shaping.reshape
    flatten = shaping.flatten
    unflatten = shaping.unflatten
    squeeze = shaping.squeeze
    unsqueeze = shaping.unsqueeze
    permute = shaping.permute
    transpose = shaping.transpose
    t = shaping.t
    broadcast_to = shaping.broadcast_to
    narrow = shaping.narrow
    select = shaping.select
    unbind = shaping.unbind
    split = shaping.split
    chunk = shaping.chunk
    flip = shaping.flip

    # Selecting

    def where(self, condition: Tensor, other: TensorOrNumber) -> Tensor:
        return pointwise.where(condition, self, other)

    __getitem__ = indexing.getitem
    __setitem__ = indexing.setitem
    gather = indexing.gather
    scatter = indexing.scatter
    scatter_add = indexing.scatter_add
    index_select = indexing.index_select
    index_add = indexing.index_add
    index_put = indexing.index_put
    masked_select = indexing.masked_select
    nonzero = indexing.nonzero

    # Computing

    neg = pointwise.neg
    abs = pointwise.abs
    floor = pointwise.floor
    ceil = pointwise.ceil
    trunc = pointwise.trunc
    round = pointwise.round
    sign = pointwise.sign
    relu = pointwise.relu
    reciprocal = pointwise.reciprocal
    square = pointwise.square
    sqrt = pointwise.sqrt
    rsqrt = pointwise.rsqrt
    exp = pointwise.exp
    expm1 = pointwise.expm1
    log = pointwise.log
    log1p = pointwise.log1p
    sin = pointwise.sin
    cos = pointwise.cos
    tanh = pointwise.tanh
    sigmoid = pointwise.sigmoid
    erf = pointwise.erf
    add = pointwise.add
    sub = pointwise.sub
    mul = pointwise.mul
    div = pointwise.div
    true_divide = pointwise.true_divide
    floor_divide = pointwise.floor_divide
    fmod = pointwise.fmod
    remainder = pointwise.remainder
    pow = pointwise.pow
    maximum = pointwise.maximum
    minimum = pointwise.minimum
    clamp = pointwise.clamp
    clip = pointwise.clamp
    clamp_min = pointwise.clamp_min
    clamp_max = pointwise.clamp_max
    lerp = pointwise.lerp
    addcmul = pointwise.addcmul
    addcdiv = pointwise.addcdiv
    eq = pointwise.eq
    ne = pointwise.ne
    lt = pointwise.lt
    le = pointwise.le
    gt = pointwise.gt
    ge = pointwise.ge
    bitwise_not = pointwise.bitwise_not
    bitwise_and = pointwise.bitwise_and
    bitwise_or = pointwise.bitwise_or
    bitwise_xor = pointwise.bitwise_xor
    bitwise_left_shift = pointwise.bitwise_left_shift
    bitwise_right_shift = pointwise.bitwise_right_shift
    logical_not = pointwise.logical_not
    logical_and = pointwise.logical_and
    logical_or = pointwise.logical_or
    logical_xor = pointwise.logical_xor
    isnan = pointwise.isnan
    isinf = pointwise.isinf
    isfinite = pointwise.isfinite
    isclose = pointwise.isclose
    allclose = pointwise.allclose
    equal = pointwise.equal
    masked_fill = pointwise.masked_fill
    tril = pointwise.tril
    triu = pointwise.triu
    sum = reductions.sum
    prod = reductions.prod
    mean = reductions.mean
    amax = reductions.amax
    amin = reductions.amin
    max = reductions.max
    min = reductions.min
    argmax = reductions.argmax
    argmin = reductions.argmin
    logsumexp = reductions.logsumexp
    any = reductions.any
    all = reductions.all
    var = reductions.var
    std = reductions.std
    cumsum = reductions.cumsum
    softmax = reductions.softmax
    log_softmax = reductions.log_softmax
    matmul = products.matmul
    mm = products.mm
    bmm = products.bmm
    mv = products.mv
    dot = products.dot
    outer = products.outer
    addmm = products.addmm
    bernoulli = random.bernoulli
    multinomial = random.multinomial

    # Writing

    copy_ = writes.copy_
    fill_ = writes.fill_
    zero_ = writes.zero_
    uniform_ = random.uniform_
    normal_ = random.normal_
    bernoulli_ = random.bernoulli_
    neg_ = in_place(pointwise.neg)
    abs_ = in_place(pointwise.abs)
    floor_ = in_place(pointwise.floor)
    ceil_ = in_place(pointwise.ceil)
    trunc_ = in_place(pointwise.trunc)
    round_ = in_place(pointwise.round)
    sign_ = in_place(pointwise.sign)
    relu_ = in_place(pointwise.relu)
    reciprocal_ = in_place(pointwise.reciprocal)
    square_ = in_place(pointwise.square)
    sqrt_ = in_place(pointwise.sqrt)
    rsqrt_ = in_place(pointwise.rsqrt)
    exp_ = in_place(pointwise.exp)
    expm1_ = in_place(pointwise.expm1)
    log_ = in_place(pointwise.log)
    log1p_ = in_place(pointwise.log1p)
    sin_ = in_place(pointwise.sin)
    cos_ = in_place(pointwise.cos)
    tanh_ = in_place(pointwise.tanh)
    sigmoid_ = in_place(pointwise.sigmoid)
    erf_ = in_place(pointwise.erf)
    add_ = in_place(pointwise.add)
    sub_ = in_place(pointwise.sub)
    mul_ = in_place(pointwise.mul)
    div_ = in_place(pointwise.div)
    floor_divide_ = in_place(pointwise.floor_divide)
    fmod_ = in_place(pointwise.fmod)
    remainder_ = in_place(pointwise.remainder)
    pow_ = in_place(pointwise.pow)
    clamp_ = in_place(pointwise.clamp)
    clamp_min_ = in_place(pointwise.clamp_min)
    clamp_max_ = in_place(pointwise.clamp_max)
    lerp_ = in_place(pointwise.lerp)
    addcmul_ = in_place(pointwise.addcmul)
    addcdiv_ = in_place(pointwise.addcdiv)
    bitwise_not_ = in_place(pointwise.bitwise_not)
    bitwise_and_ = in_place(pointwise.bitwise_and)
    bitwise_or_ = in_place(pointwise.bitwise_or)
    bitwise_xor_ = in_place(pointwise.bitwise_xor)
    bitwise_left_shift_ = in_place(pointwise.bitwise_left_shift)
    bitwise_right_shift_ = in_place(pointwise.bitwise_right_shift)
    masked_fill_ = in_place(pointwise.masked_fill)
    tril_ = in_place(pointwise.tril)
    triu_ = in_place(pointwise.triu)
    clip_ = clamp_
    scatter_ = in_place(indexing.scatter)
    scatter_add_ = in_place(indexing.scatter_add)
    index_add_ = in_place(indexing.index_add)
    index_put_ = in_place(indexing.index_put)

    # Operators

    __add__ = _operator(arithmetic.add)
    __radd__ = _operator(arithmetic.add, swapped=True)
    __sub__ = _operator(arithmetic.sub)
    __rsub__ = _operator(arithmetic.sub, swapped=True)
    __mul__ = _operator(arithmetic.mul)
    __rmul__ = _operator(arithmetic.mul, swapped=True)
    __truediv__ = _operator(arithmetic.div)
    __rtruediv__ = _operator(arithmetic.div, swapped=True)
    __floordiv__ = _operator(arithmetic.floor_divide)
    __rfloordiv__ = _operator(arithmetic.floor_divide, swapped=True)
    __mod__ = _operator(arithmetic.remainder)
    __rmod__ = _operator(arithmetic.remainder, swapped=True)
    __and__ = _operator(arithmetic.bitwise_and)
    __rand__ = _operator(arithmetic.bitwise_and, swapped=True)
    __or__ = _operator(arithmetic.bitwise_or)
    __ror__ = _operator(arithmetic.bitwise_or, swapped=True)
    __xor__ = _operator(arithmetic.bitwise_xor)
    __rxor__ = _operator(arithmetic.bitwise_xor, swapped=True)
    __lshift__ = _operator(arithmetic.left_shift)
    __rlshift__ = _operator(arithmetic.left_shift, swapped=True)
    __rshift__ = _operator(arithmetic.right_shift)
    __rrshift__ = _operator(arithmetic.right_shift, swapped=True)
    __iadd__ = add_
    __isub__ = sub_
    __imul__ = mul_
    __itruediv__ = div_
    __ifloordiv__ = floor_divide_
    __imod__ = remainder_
    __ipow__ = pow_
    __ilshift__ = bitwise_left_shift_
    __irshift__ = bitwise_right_shift_
    __ixor__ = bitwise_xor_
    __iand__ = bitwise_and_
    __ior__ = bitwise_or_
    __eq__ = _operator(arithmetic.eq)  # type: ignore[assignment]
    __ne__ = _operator(arithmetic.ne)  # type: ignore[assignment]
    __lt__ = _operator(arithmetic.lt)
    __le__ = _operator(arithmetic.le)
    __gt__ = _operator(arithmetic.lt, swapped=True)
    __ge__ = _operator(arithmetic.le, swapped=True)
    __neg__ = pointwise.neg
    __abs__ = pointwise.abs
    __invert__ = pointwise.bitwise_not
    __pow__ = pointwise.pow
    __matmul__ = products.matmul
    __hash__ = object.__hash__
    __repr__ = printing.describe

    def __pos__(self) -> Tensor:
        return self

    def __rpow__(self, base: Number) -> Tensor:
        return pointwise.pow(base, self)

    # As a Python object

    def __len__(self) -> builtins.int:
        if not self.shape:
            raise TypeError("len: a tensor of rank 0 has no length. Use `item()` or `numel()`.")
        return self.shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        return (shaping.select(self, 0, index) for index in range(len(self)))

    def __contains__(self, element: TensorOrNumber) -> builtins.bool:
        return builtins.bool(reductions.any(self == element))

    def __bool__(self) -> builtins.bool:
        return builtins.bool(conversion.item(self))

    def __int__(self) -> builtins.int:
        return builtins.int(conversion.item(self))

    def __float__(self) -> builtins.float:
        return builtins.float(conversion.item(self))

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

    def _attributes(self) -> dict[str, Any]:
        return {name: value for name, value in self.__dict__.items() if name not in ("_leaf", "_versioned")}

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return (
            _restore,
            (type(self), conversion.download(self), str(self.device), self.requires_grad),
            self._attributes(),
        )

    def __copy__(self) -> Tensor:
        result = gradients.requires_grad_(alias(self, type(self)), self.requires_grad)
        result.__dict__.update(self._attributes())
        return result

    def __deepcopy__(self, memo: dict[builtins.int, Any]) -> Tensor:
        if not self.is_leaf:
            raise RuntimeError("deepcopy: only a leaf tensor can be copied. Use `detach().clone()`.")
        memo[id(self)] = result = alias(conversion.clone(alias(self)), type(self))
        result.__dict__.update(copy.deepcopy(self._attributes(), memo))
        gradients.requires_grad_(result, self.requires_grad).grad = copy.deepcopy(self.grad, memo)
        return result


set_tensor_class(Tensor)


def is_tensor(obj: object) -> bool:
    return isinstance(obj, Tensor)
