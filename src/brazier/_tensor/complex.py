"""Making complex tensors, and taking them apart. Unlike PyTorch's, no result here is a view."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from brazier._core import dtypes
from brazier._core.errors import DTypeError, ShapeError
from brazier._ops import complex as ops
from brazier._ops.angles import atan2, hypot
from brazier._ops.elementwise import where
from brazier._ops.transcendental import cos, sin
from brazier._tensor import shaping, writes
from brazier._tensor.autocasting import exempt
from brazier._tensor.base import TensorOrNumber
from brazier._tensor.conversion import floating

if TYPE_CHECKING:
    from brazier._tensor.tensor import Tensor


def _require_complex(op: str, x: Tensor) -> None:
    if not x.dtype.is_complex:
        raise DTypeError(f"{op}: needs a complex tensor, but {tuple(x.shape)} is {x.dtype}.")


def is_complex(input: Tensor) -> bool:
    return input.dtype.is_complex


def complex(real: Tensor, imag: Tensor) -> Tensor:
    return ops.make_complex(real, imag)


@exempt()
def polar(abs: Tensor, angle: Tensor) -> Tensor:
    return complex(abs * cos(angle), abs * sin(angle))


def real(input: Tensor) -> Tensor:
    return ops.real(input)


def imag(input: Tensor) -> Tensor:
    _require_complex("imag", input)
    return ops.imag(input)


def set_real(z: Tensor, part: TensorOrNumber) -> None:
    if z.dtype.is_complex:
        part = complex(writes.copy_(z.new_zeros(z.shape, dtype=z.dtype.real), part), imag(z))
    writes.copy_(z, part)


def set_imag(z: Tensor, part: TensorOrNumber) -> None:
    _require_complex("imag", z)
    writes.copy_(z, complex(real(z), writes.copy_(z.new_zeros(z.shape, dtype=z.dtype.real), part)))


def conj(input: Tensor) -> Tensor:
    return ops.conjugate(input)


def resolve_conj(input: Tensor) -> Tensor:
    """`input` itself. PyTorch defers conjugates and negations until this call, and Brazier has none to resolve."""
    return input


def isreal(input: Tensor) -> Tensor:
    return ops.imag(input) == 0 if input.dtype.is_complex else input.new_ones(input.shape, dtype=dtypes.bool_)


def _away_from_zero(z: Tensor) -> tuple[Tensor, Tensor]:
    """Where `z` is zero, and `z` with ones there, so that no gradient divides by zero."""
    is_zero = z == 0
    return is_zero, where(is_zero, 1, z)


def magnitude(z: Tensor) -> Tensor:
    """`abs` of a complex tensor."""
    is_zero, safe = _away_from_zero(z)
    return where(is_zero, 0, hypot(ops.real(safe), ops.imag(safe)))


def direction(z: Tensor) -> Tensor:
    """`sgn` of a complex tensor."""
    is_zero, safe = _away_from_zero(z)
    return where(is_zero, 0, safe / hypot(ops.real(safe), ops.imag(safe)))


def angle(input: Tensor) -> Tensor:
    if input.dtype.is_complex:
        return atan2(ops.imag(input), ops.real(input))
    x = floating(input)
    return where(x != x, x, where(x < 0, math.pi, where(False, x, 0)))


def view_as_real(input: Tensor) -> Tensor:
    _require_complex("view_as_real", input)
    return shaping.stack([ops.real(input), ops.imag(input)], -1)


@exempt()
def view_as_complex(input: Tensor) -> Tensor:
    if input.shape[-1:] != (2,):
        raise ShapeError(f"view_as_complex: the last dimension of {tuple(input.shape)} must have size 2.")
    return complex(*shaping.unbind(input, -1))
