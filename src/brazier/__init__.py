"""Brazier: write PyTorch-style code, get compiled speed.

This file lists the whole public surface, together with the subpackages whose names have no underscore.
"""

# With a line for each name, as the formatter would have it, these lists would run to a thousand lines.
# ruff: noqa: I001, RUF022
# fmt: off

import importlib
from math import e, inf, nan, pi
from typing import TYPE_CHECKING, Any

from brazier import autograd, cuda, lang, nn, optim
from brazier._server import serve
from brazier._core.device import Device as device  # noqa: N813
from brazier._core.dtypes import DType as dtype, bool_ as bool  # noqa: N813
from brazier._autodiff.modes import enable_grad, inference_mode, is_grad_enabled, no_grad, set_grad_enabled
from brazier._backends.registry import devices, get_default_device, set_default_device, synchronize
from brazier._core.counters import stats
from brazier._core.dtypes import (
    bfloat16, can_cast, complex64, complex128, finfo, float16, float32, float64, iinfo, int8, int16, int32, int64,
    promote_types, uint8, uint16, uint32, uint64,
)
from brazier._core.errors import DeviceError, DTypeError, KernelError, OutOfMemoryError, ShapeError
from brazier._core.shapes import Size
from brazier._custom.kernel import kernel
from brazier._custom.wgsl import WgslKernel
from brazier._store import CheckpointError, load, save
from brazier._tensor.anomalies import is_anomaly_check_nan_enabled, is_anomaly_enabled
from brazier._tensor.arranging import (
    adjoint, atleast_1d, atleast_2d, atleast_3d, broadcast_shapes, cartesian_prod, column_stack, combinations,
    dsplit, dstack, expand_copy, fliplr, flipud, hsplit, hstack, meshgrid, movedim, narrow_copy, permute_copy,
    ravel, repeat_interleave, roll, rot90, select_copy, split_with_sizes, split_with_sizes_copy, squeeze_copy,
    swapaxes, t_copy, tensor_split, tile, transpose_copy, unbind_copy, unfold_copy, unravel_index, unsqueeze_copy,
    view_copy, vsplit, vstack,
)
from brazier._tensor.autocasting import autocast, get_autocast_dtype, is_autocast_enabled
from brazier._tensor.complex import (
    angle, complex, conj, imag, is_complex, isreal, polar, real, resolve_conj, view_as_complex, view_as_real,
)
from brazier._tensor.contractions import einsum, inner, kron, tensordot
from brazier._tensor.control import (
    _assert, compile, empty_cache, fetch, fetch_async, flush, get_float32_matmul_precision, get_num_threads,
    set_default_dtype, set_float32_matmul_precision, set_num_threads,
)
from brazier._tensor.conversion import channels_last, clone, contiguous_format, detach, preserve_format, result_type
from brazier._tensor.counting import bincount, histc, histogram, histogramdd, isin, unique, unique_consecutive
from brazier._tensor.creation import (
    arange, as_tensor, asarray, empty, empty_like, eye, from_numpy, frombuffer, full, full_like, get_default_dtype,
    linspace, logspace, ones, ones_like, scalar_tensor, tensor, zeros, zeros_like,
)
from brazier._tensor.diagonals import (
    block_diag, diag, diag_embed, diagflat, diagonal, diagonal_copy, trace, tril_indices, triu_indices,
)
from brazier._tensor.exchange import from_dlpack
from brazier._tensor.functional_gradients import grad, value_and_grad
from brazier._tensor.indexing import gather, index_add, index_put, index_select, masked_select, nonzero, scatter_add
from brazier._tensor.mathematical import (
    acos, acosh, asin, asinh, atan, atan2, atanh, cbrt, copysign, cosh, deg2rad, digamma, erfc, erfinv, exp2,
    float_power, fmax, fmin, frac, frexp, gcd, heaviside, hypot, i0, igamma, igammac, isneginf, isposinf, lcm,
    ldexp, lgamma, log10, log2, logaddexp, logaddexp2, logit, mvlgamma, nan_to_num, nextafter, polygamma, positive,
    rad2deg, rsub, sgn, signbit, sinc, sinh, tan, xlogy,
)
from brazier._tensor.pointwise import (
    abs, add, addcdiv, addcmul, allclose, bitwise_and, bitwise_left_shift, bitwise_not, bitwise_or,
    bitwise_right_shift, bitwise_xor, ceil, clamp, clamp_max, clamp_min, cos, div, eq, equal, erf, exp, expm1,
    floor, floor_divide, fmod, ge, gt, isclose, isfinite, isinf, isnan, le, lerp, log, log1p, logical_and,
    logical_not, logical_or, logical_xor, lt, masked_fill, maximum, minimum, mul, ne, neg, pow, reciprocal, relu,
    remainder, round, rsqrt, sigmoid, sign, sin, sqrt, square, sub, tanh, tril, triu, true_divide, trunc, where,
)
from brazier._tensor.printing import set_printoptions
from brazier._tensor.products import addbmm, addmm, addmv, addr, baddbmm, bmm, dot, matmul, mm, mv, outer, vdot
from brazier._tensor.random import (
    Generator, bernoulli, default_generator, get_rng_state, initial_seed, manual_seed, multinomial, rand, rand_like,
    randint, randn, randn_like, seed, set_rng_state,
)
from brazier._tensor.reductions import (
    all, amax, amin, any, argmax, argmin, cumsum, log_softmax, logsumexp, max, mean, min, prod, softmax, std, sum,
    var,
)
from brazier._tensor.routing import Router
from brazier._tensor.torch_exchange import from_torch, to_torch
from brazier._tensor.sampling import normal, poisson, randint_like, randperm
from brazier._tensor.scans import (
    cummax, cummin, cumprod, cumulative_trapezoid, diff, gradient, logcumsumexp, trapezoid,
)
from brazier._tensor.scattering import (
    argwhere, diagonal_scatter, fill, index_copy, index_fill, index_reduce, masked_scatter, nonzero_static, put,
    scatter, scatter_reduce, select_scatter, slice_scatter, take, take_along_dim,
)
from brazier._tensor.shaping import (
    broadcast_tensors, broadcast_to, cat, chunk, flatten, flip, narrow, permute, reshape, select, split, squeeze,
    stack, t, transpose, unbind, unflatten, unsqueeze,
)
from brazier._tensor.sorting import (
    argsort, bucketize, kthvalue, median, mode, msort, nanmedian, nanquantile, quantile, searchsorted, sort, topk,
)
from brazier._tensor.statistics import (
    aminmax, cdist, corrcoef, count_nonzero, cov, dist, nanmean, nansum, renorm, std_mean, var_mean,
)
from brazier._tensor.tensor import Tensor, is_floating_point, is_nonzero, is_tensor, numel
from brazier._tensor.typed import (
    BFloat16Tensor, BoolTensor, ByteTensor, CharTensor, DoubleTensor, FloatTensor, HalfTensor, IntTensor,
    LongTensor, ShortTensor,
)
from brazier.nn.functional import (
    conv1d, conv2d, conv3d, conv_transpose1d, conv_transpose2d, conv_transpose3d, cosine_similarity, group_norm,
    layer_norm, pairwise_distance, pixel_shuffle, pixel_unshuffle, rms_norm,
)

if TYPE_CHECKING:
    # What `__getattr__` imports on first use, for editors. An alias marks a name as exported, outside `__all__`.
    from brazier import (
        amp as amp, array_api as array_api, audio as audio, data as data, distributed as distributed,
        distributions as distributions, export as export, fft as fft, jit as jit, linalg as linalg, masked as masked,
        named as named, onnx as onnx, profiler as profiler, quantization as quantization, random as random, rl as rl,
        signal as signal, special as special, store as store, testing as testing, train as train, utils as utils,
        vision as vision,
    )
    from brazier._linalg.top_level import (
        cholesky, cholesky_inverse, cholesky_solve, cross, det, geqrf, inverse, logdet, lu, lu_solve, lu_unpack,
        matrix_exp, matrix_power, norm, orgqr, ormqr, pinverse, qr, slogdet, svd, triangular_solve,
    )
    from brazier._signal.top_level import (
        bartlett_window, blackman_window, hamming_window, hann_window, istft, kaiser_window, stft,
    )

__version__ = "0.1.0"

newaxis = None
half, float, double = float16, float32, float64
short, int, long = int16, int32, int64
cfloat, cdouble = complex64, complex128
absolute = abs
alias_copy = clone
arccos = acos
arccosh = acosh
arcsin = asin
arcsinh = asinh
arctan = atan
arctan2 = atan2
arctanh = atanh
clip = clamp
concat = concatenate = cat
conj_physical = conj
divide = div
fix = trunc
ger = outer
greater = gt
greater_equal = ge
less = lt
less_equal = le
moveaxis = movedim
multiply = mul
negative = neg
not_equal = ne
resolve_neg = resolve_conj
row_stack = vstack
subtract = sub
swapdims = transpose
trapz = trapezoid
unsafe_chunk = chunk
unsafe_split = split

__all__ = [
    "BFloat16Tensor", "BoolTensor", "ByteTensor", "CharTensor", "CheckpointError", "DTypeError", "DeviceError",
    "DoubleTensor", "FloatTensor", "Generator", "HalfTensor", "IntTensor", "KernelError", "LongTensor",
    "OutOfMemoryError", "Router", "ShapeError", "ShortTensor", "Size", "Tensor", "WgslKernel",
    "abs", "absolute", "acos", "acosh",
    "add", "addbmm", "addcdiv", "addcmul", "addmm", "addmv", "addr", "adjoint", "alias_copy", "all", "allclose",
    "amax", "amin", "aminmax", "angle", "any", "arange", "arccos", "arccosh", "arcsin", "arcsinh", "arctan",
    "arctan2", "arctanh", "argmax", "argmin", "argsort", "argwhere", "as_tensor", "asarray", "asin", "asinh",
    "atan", "atan2", "atanh", "atleast_1d", "atleast_2d", "atleast_3d", "autocast", "autograd", "baddbmm",
    "bartlett_window", "bernoulli", "bfloat16", "bincount", "bitwise_and", "bitwise_left_shift", "bitwise_not",
    "bitwise_or", "bitwise_right_shift", "bitwise_xor", "blackman_window", "block_diag", "bmm", "bool",
    "broadcast_shapes", "broadcast_tensors", "broadcast_to", "bucketize", "can_cast", "cartesian_prod", "cat",
    "cbrt", "cdist", "cdouble", "ceil", "cfloat", "channels_last", "cholesky", "cholesky_inverse", "cholesky_solve",
    "chunk", "clamp", "clamp_max", "clamp_min", "clip", "clone", "column_stack", "combinations", "compile",
    "complex", "complex128", "complex64", "concat", "concatenate", "conj", "conj_physical", "contiguous_format",
    "conv1d", "conv2d", "conv3d", "conv_transpose1d", "conv_transpose2d", "conv_transpose3d", "copysign",
    "corrcoef", "cos", "cosh", "cosine_similarity", "count_nonzero", "cov", "cross", "cuda", "cummax", "cummin",
    "cumprod", "cumsum", "cumulative_trapezoid", "default_generator", "deg2rad", "det", "detach", "device",
    "devices", "diag", "diag_embed", "diagflat", "diagonal", "diagonal_copy", "diagonal_scatter", "diff", "digamma",
    "dist", "div", "divide", "dot", "double", "dsplit", "dstack", "dtype", "e", "einsum", "empty", "empty_cache",
    "empty_like", "enable_grad", "eq", "equal", "erf", "erfc", "erfinv", "exp", "exp2", "expand_copy", "expm1",
    "eye", "fetch", "fetch_async", "fill", "finfo", "fix", "flatten", "flip", "fliplr", "flipud", "float",
    "float16", "float32", "float64", "float_power", "floor", "floor_divide", "flush", "fmax", "fmin", "fmod",
    "frac", "frexp", "from_dlpack", "from_numpy", "from_torch", "frombuffer", "full", "full_like", "gather", "gcd",
    "ge", "geqrf", "ger", "get_autocast_dtype", "get_default_device", "get_default_dtype",
    "get_float32_matmul_precision", "get_num_threads", "get_rng_state",
    "grad", "gradient", "greater", "greater_equal", "group_norm", "gt", "half", "hamming_window", "hann_window",
    "heaviside", "histc", "histogram", "histogramdd", "hsplit", "hstack", "hypot", "i0", "igamma", "igammac",
    "iinfo", "imag", "index_add", "index_copy", "index_fill", "index_put", "index_reduce", "index_select", "inf",
    "inference_mode", "initial_seed", "inner", "int", "int16", "int32", "int64", "int8", "inverse",
    "is_anomaly_check_nan_enabled", "is_anomaly_enabled", "is_autocast_enabled", "is_complex", "is_floating_point",
    "is_grad_enabled", "is_nonzero", "is_tensor", "isclose", "isfinite", "isin", "isinf", "isnan", "isneginf",
    "isposinf", "isreal", "istft", "kaiser_window", "kernel", "kron", "kthvalue", "lang", "layer_norm", "lcm",
    "ldexp", "le", "lerp", "less", "less_equal", "lgamma", "linspace", "load", "log", "log10", "log1p", "log2",
    "log_softmax", "logaddexp", "logaddexp2", "logcumsumexp", "logdet", "logical_and", "logical_not", "logical_or",
    "logical_xor", "logit", "logspace", "logsumexp", "long", "lt", "lu", "lu_solve", "lu_unpack", "manual_seed",
    "masked_fill", "masked_scatter", "masked_select", "matmul", "matrix_exp", "matrix_power", "max", "maximum",
    "mean", "median", "meshgrid", "min", "minimum", "mm", "mode", "moveaxis", "movedim", "msort", "mul",
    "multinomial", "multiply", "mv", "mvlgamma", "nan", "nan_to_num", "nanmean", "nanmedian", "nanquantile",
    "nansum", "narrow", "narrow_copy", "ne", "neg", "negative", "newaxis", "nextafter", "nn", "no_grad", "nonzero",
    "nonzero_static", "norm", "normal", "not_equal", "numel", "ones", "ones_like", "optim", "orgqr", "ormqr",
    "outer", "pairwise_distance", "permute", "permute_copy", "pi", "pinverse", "pixel_shuffle", "pixel_unshuffle",
    "poisson", "polar", "polygamma", "positive", "pow", "preserve_format", "prod", "promote_types", "put", "qr",
    "quantile", "rad2deg", "rand", "rand_like", "randint", "randint_like", "randn", "randn_like", "randperm",
    "ravel", "real", "reciprocal", "relu", "remainder", "renorm", "repeat_interleave", "reshape", "resolve_conj",
    "resolve_neg", "result_type", "rms_norm", "roll", "rot90", "round", "row_stack", "rsqrt", "rsub", "save",
    "scalar_tensor", "scatter", "scatter_add", "scatter_reduce", "searchsorted", "seed", "select", "select_copy",
    "select_scatter", "serve", "set_default_device", "set_default_dtype", "set_float32_matmul_precision",
    "set_grad_enabled", "set_num_threads",
    "set_printoptions", "set_rng_state", "sgn", "short", "sigmoid", "sign", "signbit", "sin", "sinc", "sinh",
    "slice_scatter", "slogdet", "softmax", "sort", "split", "split_with_sizes", "split_with_sizes_copy", "sqrt",
    "square", "squeeze", "squeeze_copy", "stack", "stats", "std", "std_mean", "stft", "sub", "subtract", "sum",
    "svd", "swapaxes", "swapdims", "synchronize", "t", "t_copy", "take", "take_along_dim", "tan", "tanh", "tensor",
    "tensor_split", "tensordot", "tile", "to_torch", "topk", "trace", "transpose", "transpose_copy", "trapezoid",
    "trapz", "triangular_solve", "tril", "tril_indices", "triu", "triu_indices", "true_divide", "trunc", "uint16",
    "uint32", "uint64", "uint8", "unbind", "unbind_copy", "unflatten", "unfold_copy", "unique", "unique_consecutive",
    "unravel_index", "unsafe_chunk", "unsafe_split", "unsqueeze", "unsqueeze_copy", "value_and_grad", "var",
    "var_mean", "vdot", "view_as_complex", "view_as_real", "view_copy", "vsplit", "vstack", "where", "xlogy",
    "zeros", "zeros_like", "_assert",
]
# fmt: on

#: Subpackages that are imported on first use, to keep `import brazier` quick.
_LAZY = (
    "amp",
    "array_api",
    "audio",
    "data",
    "distributed",
    "distributions",
    "export",
    "fft",
    "jit",
    "linalg",
    "masked",
    "named",
    "onnx",
    "profiler",
    "quantization",
    "random",
    "rl",
    "signal",
    "special",
    "store",
    "testing",
    "train",
    "utils",
    "vision",
)
#: The modules whose public functions are also ours, and are imported on first use.
_LAZY_FUNCTIONS = ("_linalg.top_level", "_signal.top_level")


def __dir__() -> "list[str]":
    """Lets a prompt complete the names that are not imported yet."""
    return sorted({*__all__, *_LAZY, *[name for name in globals() if name.startswith("__")]})


if not TYPE_CHECKING:  # A type checker that saw it would accept any misspelt name.

    def __getattr__(name: str) -> Any:
        if name in _LAZY:
            return importlib.import_module(f"brazier.{name}")
        for path in _LAZY_FUNCTIONS if name in __all__ else ():
            module = importlib.import_module(f"brazier.{path}")
            if name in module.__all__:
                return globals().setdefault(name, getattr(module, name))
        raise AttributeError(f"module 'brazier' has no attribute {name!r}")
