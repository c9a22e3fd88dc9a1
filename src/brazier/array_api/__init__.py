"""The namespace of the Python array API standard, for libraries that take any array. Its arrays are tensors.

Where a function of Brazier's already is the standard's, it is listed here as it is. The private modules adapt the rest.
"""

# With a line for each name, as the formatter would have it, these lists would run to hundreds of lines.
# ruff: noqa: I001, RUF022
# fmt: off

from math import e, inf, nan, pi

from brazier._core.dtypes import (
    bool_ as bool, complex64, complex128, float32, float64, int8, int16, int32, int64, uint8, uint16, uint32, uint64,
)
from brazier._tensor.arranging import movedim as moveaxis, tile
from brazier._tensor.complex import conj, imag, real
from brazier._tensor.creation import asarray, empty_like, full_like, ones_like, zeros_like
from brazier._tensor.exchange import from_dlpack
from brazier._tensor.mathematical import positive, signbit
from brazier._tensor.pointwise import (
    abs, bitwise_not as bitwise_invert, ceil, floor, isfinite, isinf, isnan, log, logical_not, neg as negative,
    reciprocal, square, trunc,
)
from brazier.array_api import fft, linalg
from brazier.array_api._creation import arange, empty, eye, full, linspace, meshgrid, ones, tril, triu, zeros
from brazier.array_api._dtypes import astype, can_cast, finfo, iinfo, isdtype, result_type
from brazier.array_api._elementwise import (
    acos, acosh, add, asin, asinh, atan, atan2, atanh, bitwise_and, bitwise_left_shift, bitwise_or,
    bitwise_right_shift, bitwise_xor, clip, copysign, cos, cosh, divide, equal, exp, expm1, floor_divide, greater,
    greater_equal, hypot, less, less_equal, log1p, log2, log10, logaddexp, logical_and, logical_or, logical_xor,
    maximum, minimum, multiply, nextafter, not_equal, pow, remainder, round, sign, sin, sinh, sqrt, subtract, tan, tanh,
)
from brazier.array_api._inspection import __array_namespace_info__
from brazier.array_api._manipulation import (
    broadcast_arrays, broadcast_shapes, broadcast_to, concat, expand_dims, flip, permute_dims, repeat, reshape, roll,
    squeeze, stack, unstack,
)
from brazier.array_api._products import matmul, matrix_transpose, tensordot, vecdot
from brazier.array_api._reductions import (
    all, any, argmax, argmin, count_nonzero, cumulative_prod, cumulative_sum, diff, max, mean, min, prod, std, sum,
    var,
)
from brazier.array_api._searching import (
    argsort, isin, nonzero, searchsorted, sort, take, take_along_axis, unique_all, unique_counts, unique_inverse,
    unique_values, where,
)

__array_api_version__ = "2025.12"
newaxis = None

__all__ = [
    "__array_api_version__", "__array_namespace_info__", "abs", "acos", "acosh", "add", "all", "any", "arange",
    "argmax", "argmin", "argsort", "asarray", "asin", "asinh", "astype", "atan", "atan2", "atanh", "bitwise_and",
    "bitwise_invert", "bitwise_left_shift", "bitwise_or", "bitwise_right_shift", "bitwise_xor", "bool",
    "broadcast_arrays", "broadcast_shapes", "broadcast_to", "can_cast", "ceil", "clip", "complex128", "complex64",
    "concat", "conj", "copysign", "cos", "cosh", "count_nonzero", "cumulative_prod", "cumulative_sum", "diff",
    "divide", "e", "empty", "empty_like", "equal", "exp", "expand_dims", "expm1", "eye", "fft", "finfo", "flip",
    "float32", "float64", "floor", "floor_divide", "from_dlpack", "full", "full_like", "greater", "greater_equal",
    "hypot", "iinfo", "imag", "inf", "int16", "int32", "int64", "int8", "isdtype", "isfinite", "isin", "isinf",
    "isnan", "less", "less_equal", "linalg", "linspace", "log", "log10", "log1p", "log2", "logaddexp", "logical_and",
    "logical_not", "logical_or", "logical_xor", "matmul", "matrix_transpose", "max", "maximum", "mean", "meshgrid",
    "min", "minimum", "moveaxis", "multiply", "nan", "negative", "newaxis", "nextafter", "nonzero", "not_equal",
    "ones", "ones_like", "permute_dims", "pi", "positive", "pow", "prod", "real", "reciprocal", "remainder", "repeat",
    "reshape", "result_type", "roll", "round", "searchsorted", "sign", "signbit", "sin", "sinh", "sort", "sqrt",
    "square", "squeeze", "stack", "std", "subtract", "sum", "take", "take_along_axis", "tan", "tanh", "tensordot",
    "tile", "tril", "triu", "trunc", "uint16", "uint32", "uint64", "uint8", "unique_all", "unique_counts",
    "unique_inverse", "unique_values", "unstack", "var", "vecdot", "where", "zeros", "zeros_like",
]
# fmt: on
