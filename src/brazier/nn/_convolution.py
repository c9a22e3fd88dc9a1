"""Convolution layers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

from brazier._backends.registry import DeviceLike
from brazier._core.dtypes import DType
from brazier._core.errors import ShapeError
from brazier._core.native import native
from brazier._tensor.creation import empty
from brazier._tensor.parameter import Parameter
from brazier._tensor.tensor import Tensor
from brazier.nn import functional as F
from brazier.nn._linear import reset_by_fan_in
from brazier.nn._module import Module
from brazier.nn.functional._windows import Sizes, per_dimension, windows_of


class _Convolution(Module):
    weight: Parameter
    bias: Parameter | None
    _rank: ClassVar[int]
    _function: ClassVar[staticmethod[..., Tensor]]
    transposed: ClassVar[bool] = False

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes | str = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: DeviceLike = None,
        dtype: DType | None = None,
    ) -> None:
        super().__init__()
        name, rank = type(self).__name__, self._rank
        if groups < 1 or in_channels % groups or out_channels % groups:
            raise ShapeError(
                f"{name}: {in_channels} and {out_channels} channels must both divide into {groups} groups."
            )
        if padding_mode not in ("zeros", "reflect", "replicate", "circular"):
            raise ValueError(
                f'{name}: padding_mode must be "zeros", "reflect", "replicate" or "circular", not {padding_mode!r}.'
            )
        self.in_channels = in_channels
        self.out_channels = out_channels
        self.kernel_size = per_dimension(name, "kernel_size", kernel_size, rank)
        self.stride = per_dimension(name, "stride", stride, rank)
        self.padding = padding if isinstance(padding, str) else per_dimension(name, "padding", padding, rank)
        self.dilation = per_dimension(name, "dilation", dilation, rank)
        self.output_padding = (0,) * rank
        self.groups = groups
        self.padding_mode = padding_mode
        self._margins()  # A padding that cannot work is refused now, not at the first call.
        rows, columns = (in_channels, out_channels) if self.transposed else (out_channels, in_channels)
        shape = (rows, columns // groups, *self.kernel_size)
        self.weight = Parameter(empty(shape, device=device, dtype=dtype))
        self.register_parameter("bias", Parameter(empty(out_channels, device=device, dtype=dtype)) if bias else None)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        reset_by_fan_in(self.weight, self.bias)

    def _margins(self) -> list[int]:
        """The padding, as `pad` takes it."""
        windows = windows_of(
            type(self).__name__, self._rank, self.kernel_size, self.stride, self.padding, self.dilation
        )
        return [width for window in reversed(windows) for width in (window.before, window.after)]

    @native
    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        padding: Sizes | str = self.padding
        if self.padding_mode != "zeros":
            input, padding = F.pad(input, self._margins(), self.padding_mode), 0
        return self._function(input, weight, bias, self.stride, padding, self.dilation, self.groups)

    @native
    def forward(self, input: Tensor) -> Tensor:
        return self._conv_forward(input, self.weight, self.bias)

    def extra_repr(self) -> str:
        zeros = (0,) * self._rank
        changed = self._changed_settings(padding=zeros, dilation=(1,) * self._rank, output_padding=zeros, groups=1)
        changed += ("" if self.bias is not None else ", bias=False") + self._changed_settings(padding_mode="zeros")
        return f"{self.in_channels}, {self.out_channels}, {self._settings('kernel_size', 'stride')}{changed}"


class Conv1d(_Convolution):
    """A learned convolution over ([batch,] channels, length)."""

    _rank, _function = 1, staticmethod(F.conv1d)


class Conv2d(_Convolution):
    """A learned convolution over ([batch,] channels, height, width)."""

    _rank, _function = 2, staticmethod(F.conv2d)


class Conv3d(_Convolution):
    """A learned convolution over ([batch,] channels, depth, height, width)."""

    _rank, _function = 3, staticmethod(F.conv3d)


class _TransposedConvolution(_Convolution):
    transposed = True

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes = 0,
        output_padding: Sizes = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Sizes = 1,
        padding_mode: str = "zeros",
        device: DeviceLike = None,
        dtype: DType | None = None,
    ) -> None:
        name = type(self).__name__
        if padding_mode != "zeros" or isinstance(padding, str):
            raise ValueError(f'{name}: the padding must be numbers and its mode "zeros".')
        super().__init__(
            in_channels, out_channels, kernel_size, stride, padding, dilation, groups, bias, padding_mode, device, dtype
        )
        self.output_padding = per_dimension(name, "output_padding", output_padding, self._rank)

    def _padding_for(self, input: Tensor, output_size: Sequence[int]) -> list[int]:
        name, rank = type(self).__name__, self._rank
        windows = windows_of(name, rank, self.kernel_size, self.stride, self.padding, self.dilation)
        least = [(n - 1) * w.stride + w.span - 2 * w.before for n, w in zip(input.shape[-rank:], windows, strict=True)]
        wanted = per_dimension(name, "output_size", output_size[-rank:], rank)
        extras = [length - shortest for length, shortest in zip(wanted, least, strict=True)]
        if any(not 0 <= extra < stride for extra, stride in zip(extras, self.stride, strict=True)):
            raise ShapeError(
                f"{name}: {tuple(input.shape)} cannot give the lengths {wanted}. They must be at least {tuple(least)}, "
                "and less than a stride above."
            )
        return extras

    def forward(self, input: Tensor, output_size: Sequence[int] | None = None) -> Tensor:
        extras = self.output_padding if output_size is None else self._padding_for(input, output_size)
        return self._function(
            input, self.weight, self.bias, self.stride, self.padding, extras, self.groups, self.dilation
        )


class ConvTranspose1d(_TransposedConvolution):
    """The adjoint of `Conv1d`, whose stride enlarges ([batch,] channels, length)."""

    _rank, _function = 1, staticmethod(F.conv_transpose1d)


class ConvTranspose2d(_TransposedConvolution):
    """The adjoint of `Conv2d`, whose stride enlarges ([batch,] channels, height, width)."""

    _rank, _function = 2, staticmethod(F.conv_transpose2d)


class ConvTranspose3d(_TransposedConvolution):
    """The adjoint of `Conv3d`, whose stride enlarges ([batch,] channels, depth, height, width)."""

    _rank, _function = 3, staticmethod(F.conv_transpose3d)
