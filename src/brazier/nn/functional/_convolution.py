"""Convolutions. As is usual in deep learning, the kernel is not flipped."""

from __future__ import annotations

from collections.abc import Callable

from brazier._core.errors import ShapeError
from brazier._ops.convolution import CONVOLUTION
from brazier._tensor.base import apply, require_tensor
from brazier._tensor.tensor import Tensor
from brazier.nn.functional._windows import Sizes, windows_of


def _convolution(name: str, rank: int) -> Callable[..., Tensor]:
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
        require_tensor(name, input)
        shape = weight._spec.shape
        if len(shape) != rank + 2:
            raise ShapeError(f"{name}: the weight is {tuple(shape)}, but must have {rank + 2} dimensions.")
        if len(input._spec.shape) == rank + 1:
            return convolve(input.unsqueeze(0), weight, bias, stride, padding, dilation, groups).squeeze(0)
        attrs = (windows_of(name, rank, shape[2:], stride, padding, dilation), groups)
        if bias is None:
            return apply(CONVOLUTION, attrs, input, weight)
        return apply(CONVOLUTION, attrs, input, weight, bias)

    convolve.__name__ = convolve.__qualname__ = name
    return convolve


conv1d = _convolution("conv1d", 1)
conv2d = _convolution("conv2d", 2)
conv3d = _convolution("conv3d", 3)
