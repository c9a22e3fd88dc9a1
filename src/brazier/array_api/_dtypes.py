"""Data types, and the standard's promotion. Unlike PyTorch's, it gives an array of rank 0 the same weight as others."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple, TypeAlias

from brazier._backends.registry import DeviceLike
from brazier._core import dtypes
from brazier._core.dtypes import DType
from brazier._tensor.base import as_number, require_tensor
from brazier._tensor.tensor import Tensor

Scalar: TypeAlias = bool | int | float | complex

_KINDS = {
    "bool": ("bool",),
    "signed integer": ("signed",),
    "unsigned integer": ("unsigned",),
    "integral": ("signed", "unsigned"),
    "real floating": ("float",),
    "complex floating": ("complex",),
    "numeric": ("signed", "unsigned", "float", "complex"),
}


class FloatLimits(NamedTuple):
    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    dtype: DType


class IntegerLimits(NamedTuple):
    bits: int
    max: int
    min: int
    dtype: DType


def _dtype_of(op: str, x: object) -> DType:
    if not isinstance(x, DType | Tensor):
        raise TypeError(f"{op}: expected a tensor, or a dtype such as `brazier.float32`, not {x!r}.")
    return x if isinstance(x, DType) else x.dtype


def astype(x: Tensor, dtype: DType, /, *, copy: bool = True, device: DeviceLike = None) -> Tensor:
    require_tensor("astype", x)
    if not isinstance(dtype, DType):
        raise TypeError(f"astype: expected a dtype such as `brazier.float32`, not {dtype!r}.")
    return x.to(device=device, dtype=dtype, copy=copy)


def can_cast(from_: DType | Tensor, to: DType, /) -> bool:
    """Whether promotion can turn the one into the other. It never joins bools, integers and floats."""
    source, target = _dtype_of("can_cast", from_), _dtype_of("can_cast", to)
    if source.is_integer and target.is_integer:
        return target.lowest <= source.lowest and source.highest <= target.highest
    return source is target or (source.is_inexact and dtypes.promote_types(source, target) is target)


def finfo(type: DType | Tensor, /) -> FloatLimits:
    dtype = _dtype_of("finfo", type).real
    limits = dtypes.finfo(dtype)
    return FloatLimits(limits.bits, limits.eps, limits.max, limits.min, limits.smallest_normal, dtype)


def iinfo(type: DType | Tensor, /) -> IntegerLimits:
    dtype = _dtype_of("iinfo", type)
    limits = dtypes.iinfo(dtype)
    return IntegerLimits(limits.bits, limits.max, limits.min, dtype)


def isdtype(dtype: DType, kind: DType | str | tuple[DType | str, ...]) -> bool:
    if not isinstance(dtype, DType):
        raise TypeError(f"isdtype: expected a dtype such as `brazier.float32`, not {dtype!r}.")
    if isinstance(kind, tuple):
        return any(isdtype(dtype, each) for each in kind)
    if isinstance(kind, DType):
        return dtype is kind
    if kind not in _KINDS:
        raise ValueError(f"isdtype: the kind must be a dtype or one of {tuple(_KINDS)}, not {kind!r}.")
    return dtype.kind in _KINDS[kind]


def _with_scalar(dtype: DType, scalar: Any) -> DType:
    own = dtypes.OF_PYTHON_TYPE[type(as_number("result_type", scalar))]
    if own.category <= dtype.category:
        return dtype
    if own.is_complex:
        return dtypes.complex_of(dtype if dtype.is_inexact else dtypes.default)
    return dtypes.default if own.is_floating_point else own


def result_type(*arrays_and_dtypes: Tensor | DType | Scalar) -> DType:
    """The dtype of their sum. Kinds that the standard does not mix follow PyTorch's rule."""
    typed = [_dtype_of("result_type", x) for x in arrays_and_dtypes if isinstance(x, DType | Tensor)]
    if not typed:
        raise TypeError(f"result_type: needs at least one tensor or dtype, but got {arrays_and_dtypes}.")
    scalars = [x for x in arrays_and_dtypes if not isinstance(x, DType | Tensor)]
    return functools.reduce(_with_scalar, scalars, functools.reduce(dtypes.promote_types, typed))


def promoted_tensors(op: str, x1: Tensor, x2: Tensor) -> tuple[Tensor, Tensor]:
    """Both in their common dtype."""
    require_tensor(op, x1)
    require_tensor(op, x2)
    dtype = dtypes.promote_types(x1.dtype, x2.dtype)
    return x1.to(dtype), x2.to(dtype)


def promoted(op: str, x1: Tensor | Scalar, x2: Tensor | Scalar) -> tuple[Any, Any]:
    """`promoted_tensors`, where one may be a number. That is left to PyTorch's rule, which is the same."""
    if isinstance(x1, Tensor) and isinstance(x2, Tensor):
        return promoted_tensors(op, x1, x2)
    require_tensor(op, x1 if isinstance(x1, Tensor) else x2)
    return x1, x2
