"""Convolutions."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

import brazier as bz
from brazier import Tensor
from brazier.nn import functional as F
from brazier.onnx._operators.registry import choose, converts
from brazier.onnx._operators.shapes import padded
from brazier.onnx._operators.windows import Sizes, halves, is_symmetric, margins, pads_to_keep_size, taps, windows_of

_CONVOLUTIONS = {1: F.conv1d, 2: F.conv2d, 3: F.conv3d}
_TRANSPOSED = {1: F.conv_transpose1d, 2: F.conv_transpose2d, 3: F.conv_transpose3d}
_RANK = "the number of spatial dimensions"


def _kernel(weight: Tensor, kernel_shape: Sizes) -> tuple[int, ...]:
    kernel = tuple(weight.shape[2:])
    if kernel_shape and kernel_shape != kernel:
        raise bz.ShapeError(f"kernel_shape is {kernel_shape}, but the weight is {tuple(weight.shape)}.")
    return kernel


def by_channel(x: Tensor, like: Tensor) -> Tensor:
    """A vector in the shape that broadcasts along the channels of (batch, channels, ...)."""
    return x.reshape(-1, *[1] * (like.ndim - 2))


@converts("Conv")
def conv(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Sizes = None,
    group: int = 1,
    kernel_shape: Sizes = None,
    pads: Sizes = None,
    strides: Sizes = None,
) -> Tensor:
    convolve = choose(_RANK, weight.ndim - 2, _CONVOLUTIONS)
    windows = windows_of(x.shape[2:], _kernel(weight, kernel_shape), strides, pads, dilations, auto_pad)
    if is_symmetric(windows):
        return convolve(x, weight, bias, strides or 1, tuple(w.before for w in windows), dilations or 1, group)
    return convolve(padded(x, margins(windows)), weight, bias, strides or 1, 0, dilations or 1, group)


@converts("ConvTranspose")
def conv_transpose(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Sizes = None,
    group: int = 1,
    kernel_shape: Sizes = None,
    output_padding: Sizes = None,
    output_shape: Sizes = None,
    pads: Sizes = None,
    strides: Sizes = None,
) -> Tensor:
    rank = weight.ndim - 2
    convolve, extras = choose(_RANK, rank, _TRANSPOSED), output_padding or (0,) * rank
    windows = list(windows_of((), _kernel(weight, kernel_shape), strides, pads, dilations, "NOTSET"))
    if output_shape or pads_to_keep_size(auto_pad):
        for n, (window, length) in enumerate(zip(windows, x.shape[2:], strict=True)):
            wanted = output_shape[n - rank] if output_shape else length * window.stride
            surplus = (length - 1) * window.stride + window.span + extras[n] - wanted
            before, after = halves(surplus, auto_pad) if surplus >= 0 else (0, surplus)
            windows[n] = window._replace(before=before, after=after)
    if is_symmetric(windows):
        return convolve(x, weight, bias, strides or 1, [w.before for w in windows], extras, group, dilations or 1)
    whole = convolve(x, weight, None, strides or 1, 0, 0, group, dilations or 1)
    result = padded(whole, [(-w.before, extra - w.after) for w, extra in zip(windows, extras, strict=True)])
    return result if bias is None else result + by_channel(bias, result)


def _interpolated(x: Tensor, positions: list[Tensor]) -> Tensor:
    """(batch, channels, ...) between its elements, and zero outside. Each dimension has positions of (batch, count).

    `grid_sample` takes positions scaled to [-1, 1], and that round trip would blur even whole ones.
    """
    terms = []
    for corner in itertools.product((0, 1), repeat=len(positions)):
        flat: Any = 0
        weight: Any = 1
        for at, above, length in zip(positions, corner, x.shape[2:], strict=True):
            below = at.detach().floor()
            is_inside = (below + above >= 0) & (below + above < length)
            flat = flat * length + bz.where(is_inside, below + above, 0).long()
            weight = weight * bz.where(is_inside, at - below if above else below + 1 - at, 0)
        terms.append(x.flatten(2).take_along_dim(flat[:, None], 2) * weight[:, None])
    return sum(terms[1:], terms[0]).to(x.dtype)


@converts("DeformConv")
def deform_conv(
    x: Tensor,
    weight: Tensor,
    offsets: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    *,
    dilations: Sizes = None,
    group: int = 1,
    kernel_shape: Sizes = None,
    offset_group: int = 1,
    pads: Sizes = None,
    strides: Sizes = None,
) -> Tensor:
    """Samples every tap of every window, which leaves a convolution with a kernel of one element."""
    kernel, places = _kernel(weight, kernel_shape), offsets.shape[2:]
    rank, images = len(kernel), x.shape[0] * offset_group
    shifts = offsets.to(offsets.dtype.widened).reshape(images, math.prod(kernel), rank, -1)
    steps = bz.meshgrid(*[bz.arange(n, device=x.device) for n in (*kernel, *places)], indexing="ij")
    positions = []
    for n, window in enumerate(windows_of((), kernel, strides, pads, dilations, "NOTSET")):
        regular = steps[n] * window.dilation + steps[rank + n] * window.stride - window.before
        positions.append((regular.reshape(shifts.shape[1], -1) + shifts[:, :, n]).flatten(1))
    samples = _interpolated(x.reshape(images, -1, *x.shape[2:]), positions)
    if mask is not None:
        samples = samples * mask.reshape(images, 1, -1)
    columns = samples.reshape(x.shape[0], -1, math.prod(places))
    return F.conv1d(columns, weight.flatten(1)[..., None], bias, groups=group).unflatten(2, places)


@converts("Col2Im", reads="image_shape block_shape")
def col2im(
    x: Tensor,
    image_shape: Sequence[int],
    block_shape: Sequence[int],
    *,
    dilations: Sizes = None,
    pads: Sizes = None,
    strides: Sizes = None,
) -> Tensor:
    size, windows = math.prod(image_shape), windows_of((), tuple(block_shape), strides, pads, dilations, "NOTSET")
    # What falls in the padding goes to a spare element at the end.
    homes = taps(bz.arange(size, device=x.device).reshape(image_shape), windows, size).movedim(-1, 0).flatten()
    columns = x.reshape(x.shape[0], -1, len(homes))
    image = x.new_zeros(*columns.shape[:2], size + 1).index_add(2, homes, columns)
    return image[..., :size].unflatten(2, image_shape)
