"""Convolutions by cuDNN. The numbers are those of cudnn_graph.h, cudnn_ops.h and cudnn_cnn.h."""

from __future__ import annotations

import ctypes
import functools
import math
from collections.abc import Sequence
from ctypes import byref
from typing import Any

from brazier._core import dtypes
from brazier._core.shapes import dense_strides
from brazier._core.sizes import round_up
from brazier._runtime.cuda.vendors.library import ONE, WORKSPACE_BYTES, ZERO, Library
from brazier._runtime.driver.vendors import Convolution, Solver

_TYPES = {dtypes.float32: 0, dtypes.float16: 2, dtypes.bfloat16: 9}
_NOT_SUPPORTED = range(3000, 4000)
_NHWC, _CROSS_CORRELATION, _TENSOR_OP_MATH, _FMA_MATH = 1, 1, 1, 3
#: The implicit product with precomputed indices. The others are slower, or round worse.
_METHOD = 1
_CHANNELS_LAST = (0, 2, 3, 1)


class Cudnn:
    """It wants each filter's weights together, and Brazier keeps the filters side by side. So each call copies them."""

    def __init__(self, stream: int, workspace: int) -> None:
        self._library = library = Library("cudnn", _NOT_SUPPORTED)
        self.version, self._handle, self._workspace = library.version, library.create("Create"), workspace
        library.call("SetStream", self._handle, stream)

    def _tensor(self, type: int, sizes: Sequence[int], strides: Sequence[int] = ()) -> Any:
        tensor = self._library.create("CreateTensorDescriptor")
        strides = strides or dense_strides(tuple(sizes), _CHANNELS_LAST)
        self._library.call("SetTensor4dDescriptorEx", tensor, type, *sizes, *strides)
        return tensor

    def solvers(self, problem: Convolution) -> list[Solver]:
        library, type = self._library, _TYPES[problem.dtype]
        if max(map(math.prod, (problem.images, problem.out))) >= 1 << 31:
            return []
        images, out = self._tensor(type, problem.images), self._tensor(type, problem.out)
        copy = self._tensor(type, problem.filters, problem.filter_strides), self._tensor(type, problem.filters)
        filters, window = library.create("CreateFilterDescriptor"), library.create("CreateConvolutionDescriptor")
        library.call("SetFilter4dDescriptor", filters, type, _NHWC, *problem.filters)
        geometry = (0, 0, *problem.steps, 1, 1)
        library.call("SetConvolution2dDescriptor", window, *geometry, _CROSS_CORRELATION, _TYPES[dtypes.float32])
        library.call("SetConvolutionMathType", window, _TENSOR_OP_MATH if problem.dtype.is_half else _FMA_MATH)
        parts, needed = (images, filters, window, out), ctypes.c_size_t()
        library.call("GetConvolutionForwardWorkspaceSize", self._handle, *parts, _METHOD, byref(needed))
        taken = round_up(math.prod(problem.filters) * problem.dtype.itemsize, 256)
        return (
            [functools.partial(self._convolve, copy, parts, taken)] if taken + needed.value <= WORKSPACE_BYTES else []
        )

    def _convolve(self, copy: Any, parts: Any, taken: int, addresses: Sequence[int], receipts: list[Any]) -> None:
        (images, filters, window, out), (source, weights, target), copied = parts, addresses, self._workspace
        self._library.call("TransformTensor", self._handle, ONE, copy[0], weights, ZERO, copy[1], copied)
        inputs, spare = (images, source, filters, copied, window, _METHOD), (copied + taken, WORKSPACE_BYTES - taken)
        self._library.queue(receipts, "ConvolutionForward", self._handle, ONE, *inputs, *spare, ZERO, out, target)
