"""What the ops on images share: the check of their input, and the way through floating point and back."""

from __future__ import annotations

from brazier._core import dtypes
from brazier._core.dtypes import DType
from brazier._core.errors import DTypeError, ShapeError
from brazier._tensor.base import require_tensor
from brazier._tensor.tensor import Tensor


def require_image(op: str, x: Tensor, channels: tuple[int, ...] = ()) -> None:
    """Accepts (..., height, width), or with `channels`, (..., one of those, height, width)."""
    require_tensor(op, x)
    if x.dtype.is_complex:
        raise DTypeError(f"{op}: an image is real, but {tuple(x.shape)} is {x.dtype}. Use `.real` or `.abs()`.")
    if x.ndim < 2 or 0 in x.shape[-2:]:
        raise ShapeError(f"{op}: the image is {tuple(x.shape)}, but must be (..., height, width), with some pixels.")
    if channels and (x.ndim < 3 or x.shape[-3] not in channels):
        fix = " Move the channels with `.movedim(-1, -3)`." if x.ndim > 2 and x.shape[-1] in channels else ""
        listed = " or ".join(map(str, channels))
        raise ShapeError(f"{op}: the image is {tuple(x.shape)}, but must be (..., {listed}, height, width).{fix}")


def as_float(x: Tensor) -> Tensor:
    """`x` in a dtype for arithmetic that holds its values."""
    if x.is_floating_point():
        return x.to(x.dtype.widened)
    return x.to(dtypes.float32 if x.dtype.bits <= 16 else x.device._widest_float)


def restored(x: Tensor, dtype: DType) -> Tensor:
    """Undoes `as_float`. Whole numbers are rounded, and saturate."""
    return (x if dtype.is_floating_point else x.round().clamp(float(dtype.lowest), float(dtype.highest))).to(dtype)
