"""Convolutions. As is usual in deep learning, the kernel is not flipped."""

from __future__ import annotations

import operator
from collections.abc import Callable

from brazier._core.errors import ShapeError
from brazier._core.memo import Memo
from brazier._core.mode import MODE
from brazier._core.native import native
from brazier._core.shapes import Size
from brazier._ops.convolution import CONV_TRANSPOSE, CONVOLUTION
from brazier._ops.elementwise import cast
from brazier._ops.promotion import require_same_dtype
from brazier._ops.views import pad
from brazier._ops.windows import require_summable, slid_shape
from brazier._tensor.base import apply, require_tensor
from brazier._tensor.keys import is_key
from brazier._tensor.tensor import Tensor
from brazier.nn.functional._windows import Sizes, per_dimension, windows_of


def _convolution(name: str, rank: int) -> Callable[..., Tensor]:
    #: The op's attributes, by the arguments that have passed the checks.
    known: Memo[tuple[object, ...], tuple[object, ...]] = Memo(1 << 10)

    @native
    def convolve(
        input: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: Sizes = 1,
        padding: Sizes | str = 0,
        dilation: Sizes = 1,
        groups: int = 1,
    ) -> Tensor:
        """Slides a weight of (out, in / groups, *kernel) over an input of ([batch,] in, *lengths).

        The padding is zeros on both sides: numbers, "valid" for none, or "same" to keep the lengths.
        """
        options = (stride, padding, dilation, groups)
        try:
            attrs = known[input._spec, weight._spec, options] if is_key(options) else None
        except (AttributeError, KeyError):
            attrs = None
        if attrs is None:
            require_tensor(name, input)
            shape = weight._spec.shape
            if len(shape) != rank + 2:
                raise ShapeError(f"{name}: the weight is {tuple(shape)}, but must have {rank + 2} dimensions.")
            if len(input._spec.shape) == rank + 1:
                return convolve(input.unsqueeze(0), weight, bias, stride, padding, dilation, groups).squeeze(0)
            attrs = (windows_of(name, rank, shape[2:], stride, padding, dilation), operator.index(groups))
            if is_key(options):
                known.keep((input._spec, weight._spec, options), attrs)
        if bias is None:
            return apply(CONVOLUTION, attrs, input, weight)
        return apply(CONVOLUTION, attrs, input, weight, bias)

    convolve.__name__ = convolve.__qualname__ = name
    return convolve


def _check_transposed(name: str, x: Tensor, weight: Tensor, bias: Tensor | None, rank: int, groups: int) -> None:
    given = f"the input is {tuple(x.shape)} and the weight is {tuple(weight.shape)}"
    if not x.ndim == weight.ndim == rank + 2:
        raise ShapeError(f"{name}: {given}. Both need {rank + 2} dimensions.")
    if x.shape[1] != weight.shape[0]:
        raise ShapeError(f"{name}: {given}. Give the input {weight.shape[0]} channels, not {x.shape[1]}.")
    if groups < 1 or x.shape[1] % groups:
        raise ShapeError(f"{name}: {given}. The input channels must divide into {groups} groups.")
    if bias is not None and bias.shape != (weight.shape[1] * groups,):
        raise ShapeError(f"{name}: the bias is {tuple(bias.shape)}, but should be ({weight.shape[1] * groups},).")
    require_summable(name, x)
    if not MODE.interceptors:  # `autocast` brings the two to one dtype itself.
        require_same_dtype(name, input=x, weight=weight)


def _transposed(name: str, rank: int) -> Callable[..., Tensor]:
    def convolve(
        input: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: Sizes = 1,
        padding: Sizes = 0,
        output_padding: Sizes = 0,
        groups: int = 1,
        dilation: Sizes = 1,
    ) -> Tensor:
        """The adjoint of a convolution with the same arguments, for a weight of (in, out / groups, *kernel).

        A strided convolution maps several lengths to one. `output_padding` picks among them.
        """
        require_tensor(name, input)
        if input.ndim == rank + 1:
            return convolve(input[None], weight, bias, stride, padding, output_padding, groups, dilation).squeeze(0)
        groups = operator.index(groups)
        _check_transposed(name, input, weight, bias, rank, groups)
        windows = windows_of(
            name, rank, weight.shape[2:], stride, per_dimension(name, "padding", padding, rank), dilation
        )
        extras = list(zip(windows, per_dimension(name, "output_padding", output_padding, rank), strict=True))
        if any(not 0 <= extra < max(w.stride, w.dilation) for w, extra in extras):
            raise ShapeError(f"{name}: output_padding {output_padding} must be below the stride or the dilation.")
        lengths = [
            (length - 1) * w.stride + w.span - 2 * w.before + extra
            for length, (w, extra) in zip(input.shape[2:], extras, strict=True)
        ]
        if min(*lengths, *input.shape[2:]) < 1:
            raise ShapeError(f"{name}: nothing is left of {tuple(input.shape)} with padding {padding}. Pad less.")
        shape = Size((input.shape[0], weight.shape[1] * groups, *lengths))
        # An `output_padding` of a whole stride makes room for another window, which gets zeros.
        counts = slid_shape(name, shape, windows)
        padded = pad(input, {dim: (0, count - input.shape[dim]) for dim, count in enumerate(counts, 2)})
        result = apply(CONV_TRANSPOSE, (windows, groups, shape), padded, weight)
        return result if bias is None else result + cast(bias, result.dtype).view(-1, *[1] * rank)

    convolve.__name__ = convolve.__qualname__ = name
    return convolve


conv1d = _convolution("conv1d", 1)
conv2d = _convolution("conv2d", 2)
conv3d = _convolution("conv3d", 3)
conv_transpose1d = _transposed("conv_transpose1d", 1)
conv_transpose2d = _transposed("conv_transpose2d", 2)
conv_transpose3d = _transposed("conv_transpose3d", 3)
