"""Matrix products by cuBLASLt. The numbers are those of cublasLt.h."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Sequence
from ctypes import byref, c_int32, c_int64
from typing import Any

from brazier._core import dtypes
from brazier._runtime.cuda.vendors.library import ONE, SUGGESTIONS, WORKSPACE_BYTES, ZERO, Library
from brazier._runtime.driver.vendors import Gemm, Matrices, Solver

_TYPES = {dtypes.float32: 0, dtypes.float16: 2, dtypes.bfloat16: 14}
_COMPUTE_32F, _NOT_SUPPORTED = 68, 15
_TRANSA, _TRANSB, _EPILOGUE, _BIAS_POINTER, _EPILOGUE_BIAS = 3, 4, 7, 8, 4
_BATCH_COUNT, _STRIDED_BATCH_OFFSET = 5, 6
_MAX_WORKSPACE_BYTES, _REDUCTION_SCHEME_MASK, _REDUCTION_IN_COMPUTE_TYPE = 1, 3, 2
#: `cublasLtMatmulHeuristicResult_t`, which begins with the algorithm.
_Suggestion = c_int64 * 12


class Cublas:
    """Its matrices are column-major. So it is asked for the transposed result, from `b` and `a` transposed."""

    def __init__(self, stream: int, workspace: int) -> None:
        self._library = library = Library("cublasLt", range(_NOT_SUPPORTED, _NOT_SUPPORTED + 1))
        self.version, self._handle = library.version, library.create("Create")
        self._place = (workspace, WORKSPACE_BYTES, stream)
        self._wishes = library.create("MatmulPreferenceCreate")
        self._set("MatmulPreference", self._wishes, _MAX_WORKSPACE_BYTES, c_int64(WORKSPACE_BYTES))
        # Otherwise it may add the parts of a long sum in half precision.
        self._set("MatmulPreference", self._wishes, _REDUCTION_SCHEME_MASK, c_int32(_REDUCTION_IN_COMPUTE_TYPE))

    def _set(self, kind: str, target: Any, attribute: int, value: Any) -> None:
        self._library.call(f"{kind}SetAttribute", target, attribute, byref(value), ctypes.sizeof(value))

    def _layout(self, x: Matrices) -> Any:
        (count, rows, columns), (each, down, across) = x.sizes, x.strides
        stored = (columns, rows, down) if x.is_row_major else (rows, columns, across)
        layout = self._library.create("MatrixLayoutCreate", _TYPES[x.dtype], *stored)
        self._set("MatrixLayout", layout, _BATCH_COUNT, c_int32(count))
        self._set("MatrixLayout", layout, _STRIDED_BATCH_OFFSET, c_int64(each))
        return layout

    def solvers(self, problem: Gemm) -> list[Solver]:
        product = self._library.create("MatmulDescCreate", _COMPUTE_32F, _TYPES[dtypes.float32])
        for attribute, x in ((_TRANSA, problem.b), (_TRANSB, problem.a)):
            self._set("MatmulDesc", product, attribute, c_int32(not x.is_row_major))
        if problem.has_bias:
            self._set("MatmulDesc", product, _EPILOGUE, c_int32(_EPILOGUE_BIAS))
        layouts = [self._layout(x) for x in (problem.b, problem.a, problem.out, problem.out)]
        found, count = (_Suggestion * SUGGESTIONS)(), c_int32()
        question = (self._handle, product, *layouts, self._wishes)
        self._library.call("MatmulAlgoGetHeuristic", *question, SUGGESTIONS, found, byref(count))
        return [functools.partial(self._multiply, product, layouts, found[n]) for n in range(count.value)]

    def _multiply(self, product: Any, layouts: Any, method: Any, addresses: Sequence[int], receipts: list[Any]) -> None:
        a, b, out, *bias = addresses
        if bias:
            self._set("MatmulDesc", product, _BIAS_POINTER, c_int64(*bias))
        operands = (ONE, b, layouts[0], a, layouts[1], ZERO, out, layouts[2], out, layouts[3])
        self._library.queue(receipts, "Matmul", self._handle, product, *operands, method, *self._place)
