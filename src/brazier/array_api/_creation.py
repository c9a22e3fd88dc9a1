"""The functions that make arrays, where the standard's arguments differ from PyTorch's."""

from __future__ import annotations

from typing import Any, TypeAlias

from brazier._backends.registry import DeviceLike
from brazier._core import dtypes
from brazier._core.dtypes import DType
from brazier._core.errors import ShapeError
from brazier._tensor import arranging, creation, pointwise
from brazier._tensor.base import require_tensor
from brazier._tensor.complex import complex as from_parts
from brazier._tensor.shaping import spread
from brazier._tensor.tensor import Tensor

Sizes: TypeAlias = int | tuple[int, ...]


def arange(
    start: float,
    /,
    stop: float | None = None,
    step: float = 1,
    *,
    dtype: DType | None = None,
    device: DeviceLike = None,
) -> Tensor:
    """A range that steps away from its end is empty."""
    first, last = (0, start) if stop is None else (start, stop)
    if (last - first) * step < 0:
        last = first + 0 * last  # The end's type still counts for the dtype.
    return creation.arange(first, last, step, dtype=dtype, device=device)


def linspace(
    start: complex,
    stop: complex,
    /,
    num: int,
    *,
    dtype: DType | None = None,
    device: DeviceLike = None,
    endpoint: bool = True,
) -> Tensor:
    if num < 0:
        raise ShapeError(f"linspace: num must not be negative, but is {num}.")

    def spaced(first: Any, last: Any, dtype: DType | None) -> Tensor:
        return creation.linspace(first, last, num if endpoint else num + 1, dtype=dtype, device=device)[:num]

    if not isinstance(start, complex) and not isinstance(stop, complex):
        return spaced(start, stop, dtype)
    parts = spaced(start.real, stop.real, dtypes.float64), spaced(start.imag, stop.imag, dtypes.float64)
    return from_parts(*parts).to(dtype or dtypes.complex_of(dtypes.default))


def eye(
    n_rows: int, n_cols: int | None = None, /, *, k: int = 0, dtype: DType | None = None, device: DeviceLike = None
) -> Tensor:
    shape = n_rows, n_rows if n_cols is None else n_cols
    if min(shape) < 0:
        raise ShapeError(f"eye: {shape} is not a shape. Sizes cannot be negative.")
    rows, columns = (creation.arange(size, device=device) for size in shape)
    return (rows.unsqueeze(1) + k == columns).to(dtype or dtypes.default)


def full(shape: Sizes, fill_value: Any, *, dtype: DType | None = None, device: DeviceLike = None) -> Tensor:
    return creation.full(spread((shape,)), fill_value, dtype=dtype, device=device)


def zeros(shape: Sizes, *, dtype: DType | None = None, device: DeviceLike = None) -> Tensor:
    return creation.zeros(shape, dtype=dtype, device=device)


def ones(shape: Sizes, *, dtype: DType | None = None, device: DeviceLike = None) -> Tensor:
    return creation.ones(shape, dtype=dtype, device=device)


def empty(shape: Sizes, *, dtype: DType | None = None, device: DeviceLike = None) -> Tensor:
    return creation.empty(shape, dtype=dtype, device=device)


def meshgrid(*arrays: Tensor, indexing: str = "xy") -> tuple[Tensor, ...]:
    for x in arrays:
        require_tensor("meshgrid", x)
    return arranging.meshgrid(*arrays, indexing=indexing) if arrays else ()


def tril(x: Tensor, /, *, k: int = 0) -> Tensor:
    return pointwise.tril(x, k)


def triu(x: Tensor, /, *, k: int = 0) -> Tensor:
    return pointwise.triu(x, k)
