"""Element types, and PyTorch's rules for promoting them."""

from __future__ import annotations

import math
from functools import cached_property
from typing import Any, Literal

import numpy as np

from brazier._core.errors import DTypeError

Kind = Literal["bool", "unsigned", "signed", "float", "complex"]
Number = bool | int | float

BY_NAME: dict[str, DType] = {}
_CATEGORY = {"bool": 0, "unsigned": 1, "signed": 1, "float": 2, "complex": 3}


class DType:
    """An element type. There is one object for each, so they compare by identity."""

    def __init__(self, name: str, kind: Kind, itemsize: int) -> None:
        self.name = name
        self.kind = kind
        self.itemsize = itemsize
        self.bits = 8 * itemsize
        self.category = _CATEGORY[kind]
        self.is_floating_point = kind == "float"
        self.is_integer = self.category == 1
        self.is_signed = kind in ("signed", "float", "complex")
        self.is_complex = kind == "complex"
        #: Whether tensors of it can have gradients.
        self.is_inexact = self.category >= 2
        self.is_half = self.is_floating_point and itemsize == 2
        BY_NAME[name] = self

    @cached_property
    def numpy(self) -> np.dtype[Any]:
        """NumPy's dtype for the same elements."""
        if self.name == "bfloat16":
            import ml_dtypes  # Slow to import, and needed for this alone.

            return np.dtype(ml_dtypes.bfloat16)
        return np.dtype(self.name)

    @property
    def widened(self) -> DType:
        """The type that arithmetic on this one is carried out in."""
        return float32 if self.is_half else self

    @property
    def real(self) -> DType:
        """The type of each part of a complex number. Any other type is its own."""
        return BY_NAME[f"float{self.bits // 2}"] if self.is_complex else self

    @property
    def lowest(self) -> Number:
        """The value that no other is below."""
        if self.is_floating_point:
            return float("-inf")
        return False if self.kind == "bool" else -(1 << (self.bits - 1)) * self.is_signed

    @property
    def highest(self) -> Number:
        """The value that no other is above."""
        if self.is_floating_point:
            return float("inf")
        return True if self.kind == "bool" else (1 << (self.bits - self.is_signed)) - 1

    def __repr__(self) -> str:
        return f"brazier.{self.name}"

    def __reduce__(self) -> tuple[Any, ...]:
        return named, (self.name,)


bool_ = DType("bool", "bool", 1)
uint8 = DType("uint8", "unsigned", 1)
uint16 = DType("uint16", "unsigned", 2)
uint32 = DType("uint32", "unsigned", 4)
uint64 = DType("uint64", "unsigned", 8)
int8 = DType("int8", "signed", 1)
int16 = DType("int16", "signed", 2)
int32 = DType("int32", "signed", 4)
int64 = DType("int64", "signed", 8)
float16 = DType("float16", "float", 2)
bfloat16 = DType("bfloat16", "float", 2)
float32 = DType("float32", "float", 4)
float64 = DType("float64", "float", 8)
complex64 = DType("complex64", "complex", 8)
complex128 = DType("complex128", "complex", 16)

OF_PYTHON_TYPE: dict[type, DType] = {bool: bool_, int: int64, float: float64, complex: complex128}
#: What Python floats become beside integer tensors, and what factories make. `set_default_dtype` changes it.
default = float32


def named(name: str) -> DType:
    """The dtype that NumPy and PyTorch call `name`."""
    if name not in BY_NAME:
        raise DTypeError(f"There is no tensor dtype for {name} data. The dtypes are {', '.join(BY_NAME)}.")
    return BY_NAME[name]


def integer(bits: int, *, signed: bool) -> DType:
    """The integer dtype of that width."""
    return BY_NAME[f"{'int' if signed else 'uint'}{bits}"]


def complex_of(dtype: DType) -> DType:
    """The narrowest complex dtype that can stand for `dtype`."""
    return complex128 if dtype.real is float64 else complex64


def promote_types(a: DType, b: DType) -> DType:
    """The smallest dtype that can stand for both."""
    if a is b:
        return a
    if a.is_complex or b.is_complex:
        return complex_of(promote_types(a.real, b.real))
    if a.category != b.category:
        return a if a.category > b.category else b
    if a.is_half and b.is_half:
        return float32
    if a.kind == b.kind:
        return a if a.itemsize > b.itemsize else b
    signed, unsigned = (a, b) if a.is_signed else (b, a)
    if unsigned is uint64:
        raise DTypeError(f"No dtype holds both {a} and {b}. Convert one of them with `.to(dtype)`.")
    return integer(max(signed.bits, 2 * unsigned.bits), signed=True)


def can_cast(from_: DType, to: DType) -> bool:
    """Whether a result of one dtype may be written in place to a tensor of the other."""
    return from_.category <= to.category


class finfo:  # noqa: N801
    """The limits of a floating-point dtype."""

    def __init__(self, dtype: DType | None = None) -> None:
        dtype = (dtype or default).real
        if not dtype.is_floating_point:
            raise DTypeError(f"finfo: {dtype} is not a floating-point dtype. Use `iinfo`.")
        fraction = {float16: 10, bfloat16: 7, float32: 23, float64: 52}[dtype]
        top_exponent = (1 << (dtype.bits - fraction - 2)) - 1
        self.dtype = dtype.name
        self.bits = dtype.bits
        self.eps = 2.0**-fraction
        self.max = (2 - self.eps) * 2.0**top_exponent
        self.min = -self.max
        self.tiny = self.smallest_normal = 2.0 ** (1 - top_exponent)
        self.resolution = 10.0 ** -int(fraction * math.log10(2))


class iinfo:  # noqa: N801
    """The limits of an integer dtype."""

    def __init__(self, dtype: DType) -> None:
        if not dtype.is_integer:
            raise DTypeError(f"iinfo: {dtype} is not an integer dtype. Use `finfo`.")
        self.dtype = dtype.name
        self.bits = dtype.bits
        self.min = int(dtype.lowest)
        self.max = int(dtype.highest)
