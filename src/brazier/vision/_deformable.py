"""Deformable convolution (Dai et al.), and its modulated form (Zhu et al.)."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from brazier._backends.registry import DeviceLike
from brazier._core.dtypes import DType
from brazier._core.errors import ShapeError
from brazier._ops.elementwise import widen
from brazier._ops.promotion import require_floating
from brazier._ops.views import total
from brazier._ops.windows import Window, slid_shape
from brazier._tensor.base import require_tensor
from brazier._tensor.creation import arange, empty
from brazier._tensor.parameter import Parameter
from brazier._tensor.pointwise import where
from brazier._tensor.tensor import Tensor
from brazier.nn import Module
from brazier.nn._linear import reset_by_fan_in
from brazier.nn.functional._windows import Sizes, per_dimension, windows_of

_OP = "deform_conv2d"


def _sampled(planes: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """Bilinear samples of (..., channels, height, width) at places of (..., 1, count), with zeros outside.

    `grid_sample` would round the places. Offsets start at zero, where that picks the wrong side's gradient.
    """
    height, width = planes.shape[-2:]
    neighbours = []
    for place in rows, columns:
        below = place.detach().floor()
        neighbours.append([(below, below + 1 - place), (below + 1, place - below)])
    terms = []
    for (row, row_share), (column, column_share) in itertools.product(*neighbours):
        inside = (row >= 0) & (row < height) & (column >= 0) & (column < width)
        index = where(inside, row, 0).long() * width + where(inside, column, 0).long()
        pixels = planes.flatten(-2).gather(-1, index.expand(*planes.shape[:-2], -1))
        terms.append(where(inside, pixels, 0) * (row_share * column_share))
    return total(terms)


def _regular_places(window: Window, count: int, like: Tensor) -> Tensor:
    """Along one dimension, where a plain convolution reads: (taps, count)."""
    taps, steps = (arange(n, dtype=like.dtype, device=like.device) for n in (window.size, count))
    return taps.unsqueeze(1) * window.dilation + steps * window.stride - window.before


def _check_shapes(
    input: Tensor, offset: Tensor, weight: Tensor, bias: Tensor | None, mask: Tensor | None, counts: Sequence[int]
) -> None:
    (batch, channels, _, _), (filters, seen, height, width) = input.shape, weight.shape
    if not seen or not channels or channels % seen or filters % (channels // seen):
        raise ShapeError(
            f"{_OP}: the weight {tuple(weight.shape)} does not fit the input {tuple(input.shape)}. It must be "
            f"(out_channels, {channels} / groups, height, width), where the groups divide out_channels."
        )
    taps = height * width
    fields = offset.shape[1] // (2 * taps)
    if not fields or channels % fields or offset.shape != (batch, 2 * fields * taps, *counts):
        raise ShapeError(
            f"{_OP}: the offset is {tuple(offset.shape)}, but must be ({batch}, {2 * taps} * offset_groups, "
            f"{counts[0]}, {counts[1]}), where offset_groups divides the {channels} channels."
        )
    for name, x, shape in ("mask", mask, (batch, fields * taps, *counts)), ("bias", bias, (filters,)):
        if x is not None and x.shape != shape:
            raise ShapeError(f"{_OP}: the {name} is {tuple(x.shape)}, but must be {shape}.")


def deform_conv2d(
    input: Tensor,
    offset: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = (1, 1),
    padding: Sizes = (0, 0),
    dilation: Sizes = (1, 1),
    mask: Tensor | None = None,
) -> Tensor:
    """A convolution of (batch, channels, height, width) in which each tap reads at a shifted place.

    `offset` is (batch, offset_groups * taps * 2, out_height, out_width), with each tap's shift down and then right.
    `mask`, without the factor 2, scales each tap. The numbers of groups follow from the shapes.
    """
    for name, x in ("input", input), ("offset", offset), ("weight", weight):
        require_tensor(_OP, x)
        require_floating(_OP, x)
        if x.ndim != 4:
            raise ShapeError(f"{_OP}: the {name} is {tuple(x.shape)}, but must have 4 dimensions.")
    down, across = windows = windows_of(_OP, 2, tuple(weight.shape[2:]), stride, padding, dilation)
    counts = slid_shape(_OP, input.shape, windows)
    _check_shapes(input, offset, weight, bias, mask, counts)
    shifts = widen(offset).unflatten(1, (offset.shape[1] // (2 * down.size * across.size), *weight.shape[2:], 2))
    rows = shifts.select(4, 0) + _regular_places(down, counts[0], shifts)[:, None, :, None]
    columns = shifts.select(4, 1) + _regular_places(across, counts[1], shifts)[:, None, :]
    fields, groups = rows.shape[1], input.shape[1] // weight.shape[1]
    planes = widen(input).unflatten(1, (fields, input.shape[1] // fields))
    patches = _sampled(planes, rows.flatten(2).unsqueeze(2), columns.flatten(2).unsqueeze(2))
    if mask is not None:
        patches = patches * mask.reshape(len(input), fields, 1, patches.shape[-1])
    filters = weight.flatten(1).unflatten(0, (groups, len(weight) // groups))
    patches = patches.to(weight.dtype).reshape(len(input), groups, filters.shape[-1], counts[0] * counts[1])
    result = (filters @ patches).reshape(len(input), len(weight), *counts)
    return result if bias is None else result + bias.to(result.dtype).view(-1, 1, 1)


class DeformConv2d(Module):
    """A learned `deform_conv2d`. The caller computes the offsets and the mask, usually with a `Conv2d`."""

    weight: Parameter
    bias: Parameter | None

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        bias: bool = True,
        device: DeviceLike = None,
        dtype: DType | None = None,
    ) -> None:
        super().__init__()
        op = "DeformConv2d"
        if groups < 1 or in_channels % groups or out_channels % groups:
            raise ShapeError(f"{op}: {in_channels} and {out_channels} channels must both divide into {groups} groups.")
        self.in_channels = in_channels
        self.out_channels = out_channels
        self.kernel_size = per_dimension(op, "kernel_size", kernel_size, 2)
        self.stride = per_dimension(op, "stride", stride, 2)
        self.padding = per_dimension(op, "padding", padding, 2)
        self.dilation = per_dimension(op, "dilation", dilation, 2)
        self.groups = groups
        shape = (out_channels, in_channels // groups, *self.kernel_size)
        self.weight = Parameter(empty(shape, device=device, dtype=dtype))
        self.register_parameter("bias", Parameter(empty(out_channels, device=device, dtype=dtype)) if bias else None)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        reset_by_fan_in(self.weight, self.bias)

    def forward(self, input: Tensor, offset: Tensor, mask: Tensor | None = None) -> Tensor:
        if input.ndim == 4 and input.shape[1] != self.in_channels:  # The function would infer other groups.
            raise ShapeError(f"DeformConv2d: the input is {tuple(input.shape)}, but needs {self.in_channels} channels.")
        return deform_conv2d(input, offset, self.weight, self.bias, self.stride, self.padding, self.dilation, mask)

    def extra_repr(self) -> str:
        changed = self._changed_settings(padding=(0, 0), dilation=(1, 1), groups=1)
        changed += "" if self.bias is not None else ", bias=False"
        return f"{self.in_channels}, {self.out_channels}, {self._settings('kernel_size', 'stride')}{changed}"
