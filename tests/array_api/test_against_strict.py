"""Each line is evaluated with `brazier.array_api` and with the standard's reference, `array_api_strict`, as `xp`."""

import inspect
import math
import re

import numpy as np
import pytest

import brazier as bz
from brazier import array_api
from tests.linalg.twins import rows

strict = pytest.importorskip("array_api_strict", reason="array-api-strict, the oracle of these tests, is not installed")

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

SPECIAL = [0.0, -0.0, 0.5, -0.5, 1.0, -1.0, 2.5, -3.0, 1e-9, math.inf, -math.inf, math.nan]
#: With both sides of each branch cut.
PLANE = [complex(x, y) for x in (0.0, -0.0, 1e-9, 0.6, -0.999, 2.5, -3.0) for y in (0.0, -0.0, 1e-9, -0.7, 2.0, -4.0)]

OF_REALS = ["ceil", "floor", "signbit", "trunc"]
OF_NUMBERS = [
    "abs",
    "acos",
    "acosh",
    "asin",
    "asinh",
    "atan",
    "atanh",
    "conj",
    "cos",
    "cosh",
    "exp",
    "expm1",
    "isfinite",
    "isinf",
    "isnan",
    "log",
    "log10",
    "log1p",
    "log2",
    "negative",
    "positive",
    "real",
    "reciprocal",
    "round",
    "sign",
    "sin",
    "sinh",
    "sqrt",
    "square",
    "tan",
    "tanh",
]
OF_TWO_FLOATS = ["atan2", "copysign", "divide", "hypot", "logaddexp", "nextafter"]
OF_TWO_REALS = [
    "add",
    "equal",
    "floor_divide",
    "greater",
    "greater_equal",
    "less",
    "less_equal",
    "maximum",
    "minimum",
    "multiply",
    "not_equal",
    "pow",
    "remainder",
    "subtract",
]
OF_TWO_INTEGERS = ["bitwise_and", "bitwise_left_shift", "bitwise_or", "bitwise_right_shift", "bitwise_xor"]
OF_TWO_BOOLS = ["logical_and", "logical_or", "logical_xor"]
REDUCTIONS = ["all", "any", "count_nonzero", "max", "mean", "min", "prod", "std", "sum", "var"]

ELEMENTWISE = [
    *[f"xp.{name}(A(SPECIAL))" for name in OF_REALS + OF_NUMBERS],
    *[f"xp.{name}(A([z for z in PLANE if z]))" for name in [*OF_NUMBERS, "imag"]],
    *[
        f"parts(xp.{name}(A([complex(x, y) for x in SPECIAL for y in SPECIAL])))"
        for name in OF_NUMBERS
        if name not in ("expm1", "reciprocal", "sign", "square")  # The standard has no such cases, or NumPy lacks them.
    ],
    *[
        f"xp.{name}(i(5) - 3)"
        for name in [
            "abs",
            "ceil",
            "floor",
            "isfinite",
            "isinf",
            "isnan",
            "negative",
            "round",
            "sign",
            "square",
            "trunc",
        ]
    ],
    *[f"xp.{name}(A(SPECIAL)[:, None], A(SPECIAL))" for name in OF_TWO_FLOATS + OF_TWO_REALS],
    *[
        f"xp.{name}(abs(r(3, of=f32)), r()), xp.{name}(2, r(3)), xp.{name}(r(3, of=f32), 2.0)"
        for name in OF_TWO_FLOATS + OF_TWO_REALS
    ],
    *[
        f"xp.{name}(i(3, of=xp.uint8), i(of=xp.int8)), xp.{name}(2, i(3)), xp.{name}(i(3), 2)"
        for name in OF_TWO_REALS + OF_TWO_INTEGERS
    ],
    *[
        f"xp.{name}(r(4, 1) > 0, r(4) > 0), xp.{name}(True, r(4) > 0), xp.{name}(r(4) > 0, False)"
        for name in OF_TWO_BOOLS
    ],
    *[f"xp.{name}(c(3), r(3)), xp.{name}(r(3, of=f32), 1j)" for name in ["add", "divide", "equal", "multiply", "pow"]],
]
REDUCING = [
    f"[xp.{name}(r(2, 3, 4), axis=axis, keepdims=keep) for axis in (None, -1, (0, 2), ()) for keep in (True, False)]"
    for name in [*REDUCTIONS, "linalg.vector_norm"]
]
LINES = rows("""
    xp.e, xp.pi, xp.inf, xp.nan, r(3)[xp.newaxis, :], xp.__array_api_version__
    [xp.ones(2, dtype=dtype) for dtype in (xp.bool, xp.int8, xp.int16, xp.int32, xp.int64, xp.float32, xp.float64)]
    [xp.ones(2, dtype=dtype) for dtype in (xp.uint8, xp.uint16, xp.uint32, xp.uint64, xp.complex64, xp.complex128)]
    xp.asarray([[1, 2.5]]), xp.asarray(True), xp.asarray(1j), xp.asarray(r(2), dtype=f32), xp.asarray(np.arange(3))
    xp.arange(4), xp.arange(5, 1, -2), xp.arange(0, 1, 0.3), xp.arange(3, 0), xp.arange(-2.0), xp.arange(3, dtype=f32)
    xp.linspace(0, 1, 5), xp.linspace(1, 2, 4, endpoint=False), xp.linspace(1j, 2, 3), xp.linspace(0, 1, 0)
    xp.linspace(3, 4, 1), xp.linspace(3, 4, 1, endpoint=False), xp.linspace(0, 1, 3, dtype=xp.complex64)
    xp.eye(3), xp.eye(2, 4, k=1, dtype=xp.int8), xp.eye(3, k=-2), xp.from_dlpack(np.arange(3.0))
    xp.zeros(3), xp.ones((2, 1)), xp.zeros(shape=())
    xp.empty((2, 0)), xp.full(2, 7), xp.full((2, 1), True), xp.full((), 1j)
    xp.zeros_like(i(2)), xp.ones_like(r(2), dtype=f32), xp.full_like(r(2), fill_value=3), xp.empty_like(i(0, 2))
    xp.meshgrid(r(2), r(3), r(4)), xp.meshgrid(i(2), i(3), indexing="ij"), xp.meshgrid(r(2)), xp.meshgrid()
    xp.tril(r(2, 3, 4), k=-1), xp.triu(i(3, 3), k=1), xp.tril(c(2, 2))
    xp.astype(r(3) * 5, xp.int32), xp.astype(i(2), xp.bool), xp.astype(x := r(2), x.dtype, copy=False) is x
    xp.astype(x := r(2), x.dtype) is x, xp.asarray(x, copy=True) is x
    [xp.can_cast(a, b) for a in DTYPES for b in DTYPES], xp.can_cast(r(2), f32)
    [xp.isdtype(dtype, kind) for dtype in DTYPES for kind in (*KINDS, f32, ("bool", xp.int8))]
    [xp.result_type(a, b) for a in DTYPES for b in DTYPES if xp.can_cast(b, a)]
    xp.result_type(xp.uint16, i(of=xp.int8))
    xp.result_type(f32, r()), xp.result_type(1, f32, 2.0), xp.result_type(f32, 1j), xp.result_type(xp.int8, 1)
    [(f.bits, f.eps, f.max, f.min, f.smallest_normal, f.dtype) for f in map(xp.finfo, (f32, xp.complex128, r(1)))]
    [(n.bits, n.max, n.min, n.dtype) for n in map(xp.iinfo, (xp.int8, xp.uint64, i(1)))]
    xp.bitwise_invert(i(3)), xp.bitwise_invert(r(3) > 0), xp.logical_not(r(3) > 0)
    xp.clip(r(5), -0.5, 0.5), xp.clip(r(5), max=r(2, 1))
    xp.clip(i(5), min=3), xp.clip(r(2)), xp.clip(A(SPECIAL), 0.0, 1.0)
    xp.clip(r(3), A([0, nan, 1]), 2.0), xp.clip(r(3, of=f32), min=r(3, of=f32))
    xp.broadcast_arrays(r(2, 1), i(3)), xp.broadcast_arrays(), xp.broadcast_to(r(3), shape=(2, 3))
    xp.broadcast_shapes((2, 1), (3,), ()), xp.broadcast_shapes()
    xp.concat([r(2, 3), r(1, 3, of=f32)]), xp.concat((r(2, 3), r()), axis=None), xp.concat([i(2, 1), i(2, 2)], axis=-1)
    xp.expand_dims(r(2, 3), axis=-1), xp.expand_dims(r(2, 3), (0, -2)), xp.expand_dims(r(), 0), xp.expand_dims(r(2), ())
    xp.flip(r(2, 3)), xp.flip(r(2, 3), axis=-1), xp.flip(r(2, 3), axis=()), xp.flip(r())
    xp.moveaxis(r(2, 3, 4), 0, -1)
    xp.moveaxis(r(2, 3, 4), (0, 1), (2, 0)), xp.permute_dims(r(2, 3, 4), axes=(1, -1, 0))
    xp.repeat(r(2, 3), 2), xp.repeat(r(2, 3), i(3), axis=1)
    xp.repeat(r(2), i(1)), xp.tile(r(2, 3), (2,)), xp.tile(r(2), (2, 1, 2))
    xp.reshape(r(2, 3), (-1,)), xp.reshape(r(2, 3).T, shape=(2, 3), copy=True), xp.reshape(r(1), (), copy=False)
    xp.roll(r(2, 3), 1), xp.roll(r(2, 3), 1, axis=(0, 1))
    xp.roll(r(2, 3), (1, -4), axis=(0, 1)), xp.roll(r(3), shift=2, axis=0)
    xp.squeeze(r(1, 2, 1), 0), xp.squeeze(r(1, 2, 1), axis=(0, -1)), xp.squeeze(r(1), ())
    xp.stack([r(2), r(2, of=f32)], axis=-1), xp.unstack(r(2, 3)), xp.unstack(r(2, 3), axis=1)
    xp.sum(i(3, of=xp.uint8)), xp.sum(i(3, of=xp.int8))
    xp.prod(i(3, of=xp.uint16)), xp.sum(r(3), dtype=f32), xp.mean(c(3))
    xp.sum(r(0)), xp.prod(c(3)), xp.any(i(3, of=xp.uint8)), xp.all(r(0)), xp.max(A(SPECIAL)), xp.count_nonzero(r(5) > 0)
    xp.var(r(3, 4), correction=1), xp.std(r(3, 4), axis=0, correction=1.5)
    *xp.argmax(r(3, 4)), xp.argmin(r(3, 4), axis=0, keepdims=True), xp.argmax(i(9), keepdims=True)
    xp.cumulative_sum(r(4))
    xp.cumulative_sum(i(2, 3, of=xp.uint8), axis=-1, include_initial=True), xp.cumulative_sum(r(0))
    xp.cumulative_prod(r(4), dtype=f32), xp.cumulative_prod(c(3, 2), axis=0, include_initial=True)
    xp.diff(r(2, 5)), xp.diff(r(4, 2), axis=0, n=2, prepend=r(1, 2), append=r(2, 2))
    xp.take(r(6), i(3, of=xp.uint8)), xp.take(r(2, 6, 2), -i(3), axis=-2), xp.take_along_axis(r(2, 6), -i(1, 3))
    xp.where(r(3) > 0, r(3, of=f32), r()), xp.where(r(3) > 0, 1, r(3)), xp.nonzero(r(3, 4) > 0), xp.nonzero(c(2))
    xp.searchsorted(xp.sort(i(9)), i(2, 3), side="right"), xp.searchsorted(x := r(5), 0.1, sorter=xp.argsort(x))
    xp.isin(i(2, 3), i(2)), xp.isin(3, i(50)), xp.isin(i(4), 3)
    *xp.sort(r(3, 4), axis=0), xp.argsort(i(20), descending=True)
    xp.sort(A(SPECIAL[1:]), descending=True), xp.argsort(i(2, 9)), xp.sort(i(9), stable=False)
    *xp.unique_all(i(3, 4))
    xp.unique_all(i(9, of=xp.int8)), xp.unique_all(A([2j, 1, 2j, 1 + 1j])), xp.unique_all(r(0)), xp.unique_all(r())
    xp.unique_counts(A([1, nan, 1, nan])), xp.unique_inverse(r(2, 3) > 0), xp.sort(xp.unique_values(i(9)))
    xp.matmul(r(2, 3, of=f32), r(3)), xp.matmul(i(2, 3), i(3, 2))
    xp.matrix_transpose(c(2, 3, 4)), la.matmul(r(2), r(2))
    xp.tensordot(r(2, 3, 4), r(3, 4, of=f32))
    la.tensordot(r(2, 3), r(3, 2), axes=([0], [-1])), la.matrix_transpose(r(1, 2))
    xp.vecdot(c(2, 3), r(3)), xp.vecdot(r(3, 2), r(4, 3, 1), axis=-2), la.vecdot(i(3), i(3))
    la.cholesky(pd(3)), la.cholesky(pd(3), upper=True), la.det(r(2, 3, 3)), la.slogdet(c(3, 3)), la.inv(r(2, 2))
    la.cross(r(2, 3), r(3, of=f32)), la.cross(r(3, 1), r(2, 3, 4), axis=-2), la.outer(r(2), r(3, of=f32))
    la.diagonal(r(2, 3, 4), offset=1), la.trace(r(2, 3, 4), offset=-1)
    la.trace(i(2, 2, of=xp.uint8)), la.trace(r(2, 2), dtype=f32)
    (e := la.eigh(pd(3))).eigenvalues, abs(e.eigenvectors), la.eigvalsh(pd(3))
    (e := la.eig(r(3, 3))).eigenvalues, abs(e.eigenvectors), la.eigvals(pd(2))
    la.qr(r(4, 3)), la.qr(r(4, 3), mode="complete")
    la.svd(r(4, 3)), la.svd(r(4, 3), full_matrices=False), la.svdvals(c(2, 3))
    [la.matrix_norm(r(2, 3, 4), ord=order, keepdims=True) for order in ("fro", "nuc", 1, -2, inf)]
    la.matrix_norm(c(2, 2))
    [la.vector_norm(c(3, 4), ord=order, axis=0) for order in (0, 1, 3, -inf)], la.matrix_power(r(2, 2), -2)
    la.matrix_rank(r(4, 2) @ r(2, 4)), la.matrix_rank(r(2, 4, 4), rtol=A([0.1, 0.6]))
    la.pinv(r(3, 2)), la.pinv(r(4, 4), rtol=0.4)
    *la.solve(r(3, 3, 3), r(3, 3)), la.solve(r(2, 3, 3), r(3, of=f32))
    fft.fft(c(2, 5), n=4), fft.ifft(c(5, 2), axis=0, norm="ortho"), fft.rfft(r(6, of=f32)), fft.irfft(c(4), n=7)
    fft.hfft(c(4), norm="forward"), fft.ihfft(r(5)), fft.fftn(c(2, 3)), fft.ifftn(c(2, 3), s=(4,), axes=(0,))
    fft.rfftn(r(3, 4)), fft.irfftn(c(3, 4), s=(5, 4), axes=(1, 0))
    fft.fftshift(r(3, 4)), fft.ifftshift(r(3, 5), axes=1)
    fft.fftfreq(5, d=0.1), fft.rfftfreq(4, dtype=f32)
    [xp.__array_namespace_info__().dtypes(kind=kind) for kind in (None, *KINDS, KINDS[:2])]
    xp.__array_namespace_info__().default_dtypes(), xp.__array_namespace_info__().capabilities()
    xp.clip(i(3, of=xp.uint8), 0, 258), xp.clip(i(3, of=xp.int8), -1000), fft.fftshift(r(2, 3), axes=())
    xp.tan(A([1 + 1000j])), xp.tanh(A([-1000 + 1j])), xp.sqrt(A([1.5e308 + 1.5e308j])), xp.atanh(A([1e200 + 1e200j]))
    r(3, 4)[..., None, 1::2], r(3, 4)[i(2) % 3, i(2) % 4], r(3, 4)[A([True, False, True])], r(3)[A(True)], r(2, 3).mT
    complex(c()), float(r()), int(r()), bool(c()), range(9)[i()], list(r(3)), r(2, 3).T, r(2, 3).ndim
    +r(2), ~i(2), abs(c(2)), i(2) << i(2), 3 >> i(2), 2 ** i(2), 7 // r(2), 7 % i(2), True ^ (r(2) > 0), 1j * r(2)
""")
KINDS = ("bool", "signed integer", "unsigned integer", "integral", "real floating", "complex floating", "numeric")
DTYPES = list(strict.__array_namespace_info__().dtypes())


def evaluate(xp, code):
    """`r`, `c`, `i` and `pd` make random real, complex, small positive and positive-definite arrays of a shape."""
    rng = np.random.default_rng(0)
    scope = {"xp": xp, "la": xp.linalg, "fft": xp.fft, "np": np, "inf": math.inf, "nan": math.nan, "f32": xp.float32}
    scope |= {"SPECIAL": SPECIAL, "PLANE": PLANE, "KINDS": KINDS, "DTYPES": [getattr(xp, name) for name in DTYPES]}
    scope["A"] = xp.asarray
    # Compared whole, a complex number with one NaN would match any other.
    scope["parts"] = lambda z: (xp.real(z), xp.imag(z)) if xp.isdtype(z.dtype, "complex floating") else z
    scope["r"] = lambda *shape, of=xp.float64: xp.asarray(rng.standard_normal(shape), dtype=of)
    scope["c"] = lambda *shape: xp.asarray(rng.standard_normal(shape) + 1j * rng.standard_normal(shape))
    scope["i"] = lambda *shape, of=xp.int64: xp.asarray(rng.integers(1, 6, shape), dtype=of)
    scope["pd"] = lambda size: xp.asarray(np.cov(rng.standard_normal((size, 20))))
    return eval(code, scope)


def assert_same(ours, theirs, tolerance):
    if hasattr(theirs, "__array_namespace__"):
        assert isinstance(ours, bz.Tensor)
        np.testing.assert_allclose(ours.numpy(), np.from_dlpack(theirs), rtol=tolerance, atol=1e-14, strict=True)
    elif isinstance(theirs, tuple | list):
        assert isinstance(ours, list if isinstance(theirs, list) else tuple)
        assert getattr(ours, "_fields", None) == getattr(theirs, "_fields", None)
        for pair in zip(ours, theirs, strict=True):
            assert_same(*pair, tolerance)
    elif isinstance(theirs, dict):
        assert_same(sorted(ours.items()), sorted(theirs.items()), tolerance)
    elif isinstance(ours, bz.dtype):
        assert getattr(strict, ours.name) == theirs
    else:
        np.testing.assert_equal(ours, theirs)


def check(code, device):
    before = bz.get_default_device(), bz.get_default_dtype()
    bz.set_default_device(device)
    bz.set_default_dtype(bz.float64)  # The oracle's.
    try:
        assert_same(evaluate(array_api, code), evaluate(strict, code), 1e-5 if "f32" in code else 1e-10)
    finally:
        bz.set_default_device(before[0])
        bz.set_default_dtype(before[1])


EVERY_LINE = [*ELEMENTWISE, *REDUCING, *LINES]


@pytest.mark.parametrize("code", [line.lstrip("*") for line in EVERY_LINE])
def test_reference(code):
    check(code, "numpy")


@pytest.mark.parametrize(
    "code", [line[1:] if line[0] == "*" else pytest.param(line, marks=pytest.mark.thorough) for line in EVERY_LINE]
)
def test_compiled(code, jit_device):
    check(code, jit_device)


def standard_names(module):
    """The oracle also has its own flags and devices, and `linalg.__all__` misses the newest functions."""
    names = {name for name in module.__all__ if not re.search("(?i)flags|Device|^__version", name)}
    return names | {"eig", "eigvals"} if module is strict.linalg else names


NAMESPACES = [(array_api, strict), (array_api.linalg, strict.linalg), (array_api.fft, strict.fft)]


@pytest.mark.parametrize(("ours", "theirs"), NAMESPACES, ids=["main", "linalg", "fft"])
def test_the_names_are_the_standards_and_each_is_tested(ours, theirs):
    assert set(ours.__all__) == standard_names(theirs)
    assert set(ours.__all__) - {"fft", "linalg"} <= set(re.findall(r"\.(\w+)", " ".join(EVERY_LINE)))


@pytest.mark.parametrize(("ours", "theirs"), NAMESPACES, ids=["main", "linalg", "fft"])
def test_every_keyword_of_the_standard_is_taken(ours, theirs):
    for name in ours.__all__:
        if inspect.isfunction(function := getattr(theirs, name)):
            parameters = inspect.signature(function).parameters.values()
            positional = [None for each in parameters if each.kind is each.POSITIONAL_ONLY]
            named = {
                each.name: None for each in parameters if each.kind in (each.KEYWORD_ONLY, each.POSITIONAL_OR_KEYWORD)
            }
            assert inspect.signature(getattr(ours, name)).bind(*positional, **named), name
