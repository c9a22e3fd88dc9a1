"""Convolution in any number of dimensions, and its two gradients.

Each is a contraction of a window view, so no patch matrix is ever stored. Images are kept channels-last, where a
row of taps and channels is one stretch of memory.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from brazier._core.errors import ShapeError
from brazier._core.shapes import Order, Shape, Size, numel
from brazier._core.sizes import Extent, ceil_div
from brazier._ops.elementwise import Gradients, arrange, cast, widen
from brazier._ops.op import Call, Op, Operand, Result
from brazier._ops.products import Roles, contract
from brazier._ops.promotion import require_same_dtype
from brazier._ops.reductions import sum_over
from brazier._ops.views import Span, embed, full, narrow, pad, permute, reshape
from brazier._ops.windows import Window, padded, require_summable, slid_shape, unfolded

Windows = Sequence[Window]


def _channels_last(x: Operand) -> Any:
    return arrange(x, (0, *range(2, len(x.shape)), 1))


def _grouped(x: Operand, dim: int, groups: int) -> Any:
    return reshape(x, (*x.shape[:dim], groups, x.shape[dim] // groups, *x.shape[dim + 1 :]))


def _patches(x: Operand, windows: Windows, counts: Shape, groups: int) -> Any:
    """(batch, groups, channels of a group, *places, *taps)."""
    return unfolded(_grouped(_channels_last(padded(x, windows, counts)), 1, groups), windows, counts)


def _correlate(x: Operand, weight: Operand, windows: Windows, counts: Shape, groups: int) -> Any:
    """The convolution without its bias, widened."""
    rank, shape = len(windows), (x.shape[0], weight.shape[0], *counts)
    patches, filters = _patches(x, windows, counts, groups), _grouped(weight, 0, groups)
    places, taps = range(3, 3 + rank), range(3 + rank, 3 + 2 * rank)
    if groups > 1 and weight.shape[1] == 1:  # Depthwise: nothing to reuse, so run along the channels.
        filters = reshape(_channels_innermost(filters), (*filters.shape[:2], *[1] * rank, *filters.shape[3:]))
        return reshape(sum_over(widen(patches) * widen(filters), tuple(taps), keepdim=False), shape)
    stored_as = (*range(1, rank + 2), 0, rank + 2)
    product = contract(
        permute(patches, (1, 0, *places, *taps, 2)),
        permute(filters, (0, 1, *places, 2)),
        Roles(1, rank + 1, 1, stored_as),
    )
    return reshape(permute(product, (1, 0, rank + 2, *range(2, rank + 2))), shape)


def _channels_innermost(filters: Operand) -> Any:
    return arrange(filters, (*range(2, len(filters.shape)), 0, 1))


def filter_order(shape: Shape) -> Order | None:
    """The layout that kernels read filters in and write their gradients in; None if it is the usual one."""
    return (*range(2, len(shape)), 1, 0) if shape[0] > 1 and numel(shape[1:]) > 1 else None


class Convolution(Op):
    """`convolution(x, weight, [bias])`."""

    saves = ((1,), (0,))

    def public_name(self, attrs: tuple[Any, ...]) -> str:
        return f"conv{len(attrs[0])}d"

    def infer(self, x: Any, weight: Any, *args: Any) -> Result:
        *bias, windows, groups = args
        name, given = f"conv{len(windows)}d", f"the input is {tuple(x.shape)} and the weight is {tuple(weight.shape)}"
        if not len(x.shape) == len(weight.shape) == len(windows) + 2:
            raise ShapeError(f"{name}: {given}. Both need {len(windows) + 2} dimensions, with channels second.")
        if groups < 1 or weight.shape[0] % groups:
            raise ShapeError(f"{name}: {given}. The output channels must divide into {groups} groups.")
        if x.shape[1] != weight.shape[1] * groups:
            raise ShapeError(f"{name}: {given}. Give the input {weight.shape[1] * groups} channels, not {x.shape[1]}.")
        if bias and bias[0].shape != weight.shape[:1]:
            raise ShapeError(f"{name}: the bias is {tuple(bias[0].shape)}, but should be ({weight.shape[0]},).")
        require_summable(name, x)
        dtype = require_same_dtype(name, input=x, weight=weight, **dict(zip(["bias"], bias, strict=False)))
        return (x.shape[0], weight.shape[0], *slid_shape(name, x.shape, windows)), dtype

    def flops(self, x: Any, weight: Any, *args: Any) -> int:
        return 2 * numel(self.infer(x, weight, *args)[0]) * numel(weight.shape[1:])

    def decompose(self, x: Operand, weight: Operand, *args: Any) -> Any:
        *bias, windows, groups = args
        result = _correlate(x, weight, windows, slid_shape(self.name, x.shape, windows), groups)
        return cast(result + reshape(bias[0], (weight.shape[0], *[1] * len(windows))) if bias else result, x.dtype)

    def gradient(self, call: Call, grad: Operand, windows: Windows, groups: int) -> Gradients:
        x, weight, *bias = call.inputs
        return [
            CONV_TRANSPOSE(grad, weight, attrs=(windows, groups, Size(x.shape))) if call.needs[0] else None,
            CONV_WEIGHT(grad, x, attrs=(windows, groups)) if call.needs[1] else None,
            *[sum_over(grad, (0, *range(2, len(grad.shape))), keepdim=False) for _ in bias],
        ]


class ConvolutionTranspose(Op):
    """`conv_transpose(grad, weight)`: the gradient of a convolution's input, which has the given shape.

    Positions that are equal modulo the stride meet the same taps, so each such phase is a small convolution of
    stride 1. Together they do no more arithmetic than the forward pass.
    """

    saves = ((1,), (0,))

    def infer(self, grad: Any, weight: Any, windows: Windows, groups: int, shape: Size) -> Result:
        return shape, grad.dtype

    def decompose(self, grad: Operand, weight: Operand, windows: Windows, groups: int, shape: Size) -> Any:
        rank = len(windows)
        swapped = permute(_grouped(weight, 0, groups), (0, 2, 1, *range(3, rank + 3)))
        phases = [list(_phases(window, length)) for window, length in zip(windows, shape[2:], strict=True)]
        if not all(phases):
            return full(grad, shape, 0)
        # One padded copy serves every phase.
        margins = {}
        for dim, choices in enumerate(phases, 2):
            before = max(-phase.source for phase in choices)
            after = max(phase.source + phase.count + phase.window.span - 1 for phase in choices) - grad.shape[dim]
            margins[dim] = (max(before, 0), max(after, 0))
        source = _channels_last(pad(grad, margins))
        pieces = []
        for combination in itertools.product(*phases):
            part, filters = source, swapped
            region: list[Span] = []
            for dim, (phase, window) in enumerate(zip(combination, windows, strict=True), 2):
                part = narrow(part, dim, phase.source + margins[dim][0], phase.count + phase.window.span - 1)
                filters = narrow(filters, dim + 1, phase.last_tap, phase.window.size, -phase.tap_step)
                region.append((dim, Size((phase.first, phase.count)), window.stride))
            filters = reshape(filters, (shape[1], *filters.shape[2:]))
            counts = tuple(phase.count for phase in combination)
            piece = _correlate(part, filters, [phase.window for phase in combination], counts, groups)
            pieces.append((cast(piece, grad.dtype), tuple(region)))
        return pieces[0][0] if all(window.stride == 1 for window in windows) else embed(shape, pieces)

    def gradient(self, call: Call, grad: Operand, windows: Windows, groups: int, shape: Size) -> Gradients:
        source, weight = call.inputs
        return (
            CONVOLUTION(grad, weight, attrs=(windows, groups)) if call.needs[0] else None,
            CONV_WEIGHT(source, grad, attrs=(windows, groups)) if call.needs[1] else None,
        )


class _Phase(NamedTuple):
    """Along one dimension: input positions a stride apart, and the taps and output positions that reach them."""

    first: int
    count: Extent
    last_tap: int
    tap_step: int
    #: The output position that reaches `first` through `last_tap`.
    source: int
    window: Window


def _phases(window: Window, length: Extent) -> Iterator[_Phase]:
    common = math.gcd(window.stride, window.dilation)
    for first in range(window.stride):
        reached = first + window.before
        taps = [tap for tap in range(window.size) if (reached - tap * window.dilation) % window.stride == 0]
        if taps and first < length:
            source = (reached - taps[-1] * window.dilation) // window.stride
            sliding = Window(len(taps), dilation=window.dilation // common)
            count = ceil_div(length - first, window.stride)
            yield _Phase(first, count, taps[-1], window.stride // common, source, sliding)


class ConvolutionWeight(Op):
    """`conv_weight(grad, x)`: the gradient of a convolution's weight."""

    saves = ((1,), (0,))

    def infer(self, grad: Any, x: Any, windows: Windows, groups: int) -> Result:
        return (grad.shape[1], x.shape[1] // groups, *[window.size for window in windows]), grad.dtype

    def decompose(self, grad: Operand, x: Operand, windows: Windows, groups: int) -> Any:
        rank, shape = len(windows), self.infer(grad, x, windows, groups)[0]
        patches, outputs = _patches(x, windows, grad.shape[2:], groups), _grouped(_channels_last(grad), 1, groups)
        places, taps = range(3, 3 + rank), range(3 + rank, 3 + 2 * rank)
        if groups > 1 and shape[1] == 1:
            outputs = reshape(outputs, (*outputs.shape, *[1] * rank))
            result = sum_over(widen(patches) * widen(outputs), (0, *places), keepdim=False)
        else:
            left, right = permute(patches, (1, *taps, 2, 0, *places)), permute(outputs, (1, 2, 0, *places))
            result = permute(contract(left, right, Roles(1, rank + 1, 1)), (0, rank + 2, rank + 1, *range(1, rank + 1)))
        return cast(reshape(result, shape), grad.dtype)

    def gradient(self, call: Call, grad: Operand, windows: Windows, groups: int) -> Gradients:
        source, x = call.inputs
        return (
            CONVOLUTION(x, grad, attrs=(windows, groups)) if call.needs[0] else None,
            CONV_TRANSPOSE(source, grad, attrs=(windows, groups, Size(x.shape))) if call.needs[1] else None,
        )


CONVOLUTION = Convolution("convolution")
CONV_TRANSPOSE = ConvolutionTranspose("conv_transpose")
CONV_WEIGHT = ConvolutionWeight("conv_weight")
