"""Convolutions of 3 by 3 taps, and their gradients, with 16 multiplications for each 2 by 2 outputs instead of 36.

Larger tiles would save more. These round at the scale of a 4 by 4 patch of the input, and keep a NaN inside its own
windows, where an infinity also gives NaN.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from brazier import _lang as lang
from brazier._core import dtypes
from brazier._core.shapes import Order, Shape, numel
from brazier._core.sizes import ceil_div, current, larger
from brazier._kernels.cpu.tiles import LINE
from brazier._kernels.launch import Launch, Runtime, Strided, launch
from brazier._kernels.program import is_multiple
from brazier._kernels.target import Results, Routine
from brazier._lang import Expr, Value, unroll
from brazier._ops.convolution import CONV_TRANSPOSE, CONVOLUTION, Windows
from brazier._ops.elementwise import arrange
from brazier._ops.op import Op
from brazier._ops.products import Roles, contract
from brazier._ops.views import narrow, permute, reshape
from brazier._ops.windows import Window, padded, slid_shape, unfolded

Matrix = tuple[tuple[float, ...], ...]

_IMAGE: Matrix = ((1, 0, -1, 0), (0, 1, 1, 0), (0, -1, 1, 0), (0, 1, 0, -1))
_FILTER: Matrix = ((1, 0, 0), (0.5, 0.5, 0.5), (0.5, -0.5, 0.5), (0, 0, 1))
_RESULT: Matrix = ((1, 1, 1, 0), (0, 1, -1, -1))
#: Layouts of (three outer dimensions, a tile's rows, its columns, channels).
_FOR_PRODUCTS, _AS_IMAGE = (3, 4, 0, 1, 2, 5), (0, 1, 3, 2, 4, 5)
#: Transformed tiles are four times the size of an image, so large batches keep the direct form.
_MOST_ELEMENTS = 1 << 24


def _combined(matrix: Matrix, values: Sequence[Value]) -> list[Value]:
    rows = [[value * factor for factor, value in zip(row, values, strict=True) if factor] for row in matrix]
    return [sum(terms[1:], terms[0]) for terms in rows]


@lang.kernel
def transform(matrix: Matrix, shape: Shape, x: Strided, out: Strided, lanes: int, per_task: Expr) -> None:
    """`matrix @ tile @ matrix.T` for each tile, with a channel in each lane."""
    first, side, channels = lang.special("task") * per_task, unroll(len(matrix[0])), shape[-1]
    for tile in range(first, min(first + per_task, numel(shape[:3]))):
        place = lang.unravel(tile, shape[:3])
        source, target = [each.buffer + each.offset + lang.dot(place, each.strides[:3]) for each in (x, out)]
        for at in range(0, channels, lanes):
            mask = None if is_multiple(channels, lanes) else lang.first_lanes(channels - at, lanes)
            rows = [
                _combined(matrix, [source.load(at + lang.dot((i, j), x.strides[3:5]), lanes, mask) for j in side])
                for i in side
            ]
            for j in unroll(len(matrix)):
                for i, value in enumerate(_combined(matrix, [row[j] for row in rows])):
                    target.store(at + lang.dot((i, j), out.strides[3:5]), value, mask)


class _Transform(Routine):
    """Of (three outer dimensions, a tile's rows, its columns, adjacent channels)."""

    def __init__(self, lanes: int, threads: int) -> None:
        self._lanes, self._threads = lanes, threads

    def results(self, x: Any, matrix: Matrix, order: Order) -> Results:
        return [((*x.shape[:3], len(matrix), len(matrix), x.shape[5]), x.dtype, order)]

    def launches(
        self, nodes: Sequence[Any], operands: Sequence[Any], results: Sequence[Any], matrix: Matrix, _: Order
    ) -> list[Launch]:
        shape, tiles = nodes[0].shape, numel(nodes[0].shape[:3])
        per_task = larger(1, ceil_div(tiles, 4 * self._threads))
        # A tile's positions tend to share one cache set, so each line is finished at once.
        lanes = LINE if isinstance(shape[-1], int) and shape[-1] % LINE == 0 else self._lanes
        arguments = (matrix, shape, operands[0], results[0], lanes, Runtime(per_task))
        return [launch(transform, *arguments, tasks=ceil_div(tiles, per_task), work=4 * current(numel(shape)))]


def _transposed(matrix: Matrix) -> Matrix:
    return tuple(zip(*matrix, strict=True))


def _tiles(x: Any, windows: Windows, counts: Shape) -> Any:
    patches = unfolded(arrange(padded(x, windows, counts), (0, 2, 3, 1)), windows, counts)
    return permute(patches, (0, 2, 3, 4, 5, 1))


def _overlapping(windows: Windows) -> list[Window]:
    return [window._replace(size=4, stride=2) for window in windows]


class Winograd:
    def __init__(self, lanes: int, threads: int) -> None:
        self._threads = threads
        # With the same routine, a gradient would reuse the forward pass's tiles, which would then have to be kept.
        self._forward, self._backward = _Transform(lanes, threads), _Transform(lanes, threads)

    def rewrite(self, op: Op, attrs: tuple[Any, ...], first: Any, second: Any, *bias: Any) -> Any:
        """A convolution or one of its gradients, or None where the direct form is as good."""
        windows, groups = attrs[:2]
        fits = all((w.size, w.stride, w.dilation) == (3, 1, 1) and max(w.before, w.after) <= 2 for w in windows)
        if len(windows) != 2 or not fits or groups != 1 or first.dtype is not dtypes.float32:
            return None
        outputs, inputs = second.shape[:2] if op in (CONVOLUTION, CONV_TRANSPOSE) else (first.shape[1], second.shape[1])
        if not self._pays(first.shape, current(inputs), current(outputs)):
            return None
        if op is CONVOLUTION:
            result = self._convolved(first, self._filters(self._forward, second, _FILTER), windows, (3, 4, 5, 0, 1, 2))
            return result + reshape(bias[0], (outputs, 1, 1)) if bias else result
        if op is CONV_TRANSPOSE:
            filters = self._filters(self._backward, second, tuple(row[::-1] for row in _FILTER))
            mirrored = [Window(3, 1, 2 - w.before, 2 - w.after) for w in windows]
            return self._convolved(first, filters, mirrored, (3, 4, 0, 1, 2, 5))
        return self._by_weight(first, second, windows)

    def _pays(self, image: Shape, inputs: int, outputs: int) -> bool:
        """Compares arithmetic, counting an element that passes through the caches as so many operations."""
        batch, height, width = (current(image[dim]) for dim in (0, 2, 3))
        tiles, pairs = batch * ceil_div(height, 2) * ceil_div(width, 2), inputs * outputs
        elements = 16 * tiles * (inputs + outputs)
        traffic = (2.5 * elements + 32 * pairs) * 17 * max(1, self._threads / 8)
        return elements <= _MOST_ELEMENTS and 32 * (tiles + 12) * pairs + traffic < 18 * batch * height * width * pairs

    def _filters(self, routine: _Transform, weight: Any, matrix: Matrix) -> Any:
        """(inputs, 1, 1, 4, 4, outputs)."""
        taps = permute(arrange(weight, (2, 3, 1, 0)), (1, 2, 3, 0))
        return routine(reshape(taps, (taps.shape[0], 1, 1, *taps.shape[1:])), attrs=(matrix, _FOR_PRODUCTS))[0]

    def _convolved(self, x: Any, filters: Any, windows: Windows, roles: Order) -> Any:
        """`roles` puts the filters' dimensions in the order (4, 4, the result's channels, those of `x`)."""
        height, width = slid_shape("conv2d", x.shape, windows)
        counts = ceil_div(height, 2), ceil_div(width, 2)
        (tiles,) = self._forward(_tiles(x, _overlapping(windows), counts), attrs=(_IMAGE, _FOR_PRODUCTS))
        right = permute(filters, roles)
        channels = numel(right.shape[2:]) // x.shape[1]
        left = reshape(permute(tiles, _FOR_PRODUCTS), (16, numel(tiles.shape[:3]), x.shape[1]))
        products = contract(left, reshape(right, (16, channels, x.shape[1])), Roles(1, 1, 1))
        products = permute(reshape(products, (4, 4, *tiles.shape[:3], channels)), (2, 3, 4, 0, 1, 5))
        (result,) = self._forward(products, attrs=(_RESULT, _AS_IMAGE))
        result = reshape(permute(result, _AS_IMAGE), (x.shape[0], 2 * counts[0], 2 * counts[1], channels))
        return narrow(narrow(permute(result, (0, 3, 1, 2)), 2, 0, height), 3, 0, width)

    def _by_weight(self, grad: Any, x: Any, windows: Windows) -> Any:
        counts = tuple(ceil_div(size, 2) for size in grad.shape[2:])
        factors = []
        for image, tiling, matrix in (
            (x, _overlapping(windows), _IMAGE),
            (grad, [Window(2, 2)] * 2, _transposed(_RESULT)),
        ):
            (tiles,) = self._backward(_tiles(image, tiling, counts), attrs=(matrix, _FOR_PRODUCTS))
            factors.append(reshape(permute(tiles, (3, 4, 5, 0, 1, 2)), (16, image.shape[1], numel(tiles.shape[:3]))))
        inputs, outputs = x.shape[1], grad.shape[1]
        products = reshape(contract(factors[0], factors[1], Roles(1, 1, 1)), (4, 4, inputs, 1, 1, outputs))
        (taps,) = self._backward(permute(products, (2, 3, 4, 0, 1, 5)), attrs=(_transposed(_FILTER), _FOR_PRODUCTS))
        return permute(reshape(taps, (inputs, 3, 3, outputs)), (3, 0, 1, 2))
