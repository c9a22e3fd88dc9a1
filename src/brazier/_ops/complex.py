"""Complex numbers, which end above the backends: a complex value is a pair of real ones.

Shape and gradient rules are those of the real ops. A rule of a holomorphic op serves unchanged, on the conjugate of
the gradient. Only the arithmetic on pairs is written here.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from brazier._core import dtypes
from brazier._core.dtypes import DType
from brazier._core.errors import DTypeError
from brazier._core.shapes import Size, broadcast_shapes
from brazier._ops.angles import atan2, hypot
from brazier._ops.arithmetic import absolute, eq, ne
from brazier._ops.creation import FULL
from brazier._ops.elementwise import CAST, COPY, Elementwise, Gradients, cast, where
from brazier._ops.op import Call, Input, Op, Operand, Result
from brazier._ops.promotion import require_same_dtype
from brazier._ops.signature import NUMBERS, Signature, signature_of, spec_of
from brazier._ops.transcendental import cos, exp, expm1, log, log1p, sin, sqrt, tanh
from brazier._ops.value import Value, resolved
from brazier._ops.views import expand, full, narrow, reshape


class _Real(Operand):
    """A backend's value, as rules see it."""

    __slots__ = ("device", "dtype", "shape", "value")

    def __init__(self, value: Value) -> None:
        self.value = value
        self.shape, self.dtype, self.device = value.spec.shape, value.spec.dtype, value.spec.device

    def _apply(self, op: Op, attrs: tuple[Any, ...], *inputs: Input) -> Any:
        return _evaluate(op, attrs, inputs)


class _Pair(Operand):
    __slots__ = ("device", "dtype", "im", "re", "shape")

    def __init__(self, re: Any, im: Any) -> None:
        self.shape = broadcast_shapes("complex", re.shape, im.shape)
        self.re, self.im = expand(re, self.shape), expand(im, self.shape)
        self.dtype, self.device = dtypes.complex_of(re.dtype), re.device

    def _apply(self, op: Op, attrs: tuple[Any, ...], *inputs: Input) -> Any:
        return _evaluate(op, attrs, inputs)


def _operand(x: Any) -> Input:
    if type(x) is not Value:
        return x
    return _Pair(*map(_Real, x.buffer)) if x.spec.dtype.is_complex else _Real(x)


def _value(x: Any) -> Value:
    if isinstance(x, _Pair):
        return Value(spec_of(x.shape, x.dtype, x.device), (x.re.value, x.im.value))
    return x.value


def run_on_pairs(signature: Signature, inputs: Sequence[Any]) -> Any:
    """What `Backend.run` is for a signature that has complex operands or results."""
    result = _by_parts(signature, [_operand(resolved(x)) for x in inputs])
    return list(map(_value, result)) if signature.op.returns_list else _value(result)


def _evaluate(op: Op, attrs: tuple[Any, ...], inputs: Sequence[Input]) -> Any:
    specs = [spec_of(x.shape, x.dtype, x.device) if isinstance(x, Operand) else NUMBERS[type(x)] for x in inputs]
    signature = signature_of(op, attrs, *specs)
    if signature.is_complex:
        return _by_parts(signature, inputs)
    result = signature.run(signature, [x.value if isinstance(x, _Real) else x for x in inputs])
    return list(map(_Real, result)) if op.returns_list else _Real(result)


def _constant(signature: Signature, number: Any, dtype: DType) -> Any:
    return _evaluate(FULL, (Size(()), dtype, signature.device), [number])


def _as_pair(signature: Signature, x: Input, dtype: DType) -> _Pair:
    part = dtype.real
    if not isinstance(x, Operand):
        return _Pair(_constant(signature, x.real, part), _constant(signature, x.imag, part))
    if isinstance(x, _Pair):
        return _Pair(cast(x.re, part), cast(x.im, part))
    return _Pair(cast(x, part), _constant(signature, 0, part))


def _by_parts(signature: Signature, inputs: Sequence[Input]) -> Any:
    op, attrs, (shape, dtype) = signature.op, signature.attrs, (signature.outputs[0].shape, signature.outputs[0].dtype)
    if op is FULL:
        return expand(cast(_as_pair(signature, inputs[0], dtypes.complex128), dtype), shape)
    if op is CAST:
        (x,) = inputs
        if dtype.is_complex:
            return _as_pair(signature, x, dtype)
        return ne(x, 0) if dtype is dtypes.bool_ else COPY(cast(x.re, dtype))
    if op.name in _LINEAR:
        return _each_part(signature, inputs, range(len(inputs))[_LINEAR[op.name]])
    if op.name in _BILINEAR and len(inputs) == 2:
        return _product(lambda a, b: op(a, b, attrs=attrs), *inputs)
    if op.name in _RULES:
        if isinstance(op, Elementwise) and op.name not in ("mul", "div"):
            inputs = [_as_pair(signature, x, op.operand_types(*signature.inputs)[-1]) for x in inputs]
        elif isinstance(op, Elementwise):  # A real factor stays real, which saves work and keeps infinities.
            inputs = [_as_pair(signature, x, dtype) if _is_complex(x) else _as_part(x, dtype) for x in inputs]
        return _RULES[op.name](*inputs, *attrs)
    if not op.is_primitive:
        return op.decompose(*inputs, *attrs)
    raise NotImplementedError(f"{op.public_name(attrs)}: does not take complex tensors. Use `real`, `imag` or `abs`.")


def _is_complex(x: Input) -> bool:
    return isinstance(x, _Pair | complex)


def _as_part(x: Input, dtype: DType) -> Any:
    return cast(x, dtype.real) if isinstance(x, Operand) else x


def _each_part(signature: Signature, inputs: Sequence[Input], data: range) -> _Pair:
    """A linear op, whose operands at the positions `data` are the numbers that it moves or adds."""
    op, attrs, dtype = signature.op, signature.attrs, signature.outputs[0].dtype
    pairs: list[Any] = [_as_pair(signature, x, dtype) if n in data else x for n, x in enumerate(inputs)]
    fills = [(attrs[0], part) for part in (attrs[1].real, attrs[1].imag)] if op.name == "pad" else [attrs, attrs]
    re, im = ([getattr(x, part) if n in data else x for n, x in enumerate(pairs)] for part in ("re", "im"))
    return _Pair(op(*re, attrs=fills[0]), op(*im, attrs=fills[1]))


def _product(times: Callable[[Any, Any], Any], a: Any, b: Any) -> _Pair:
    if not isinstance(a, _Pair):
        return _Pair(times(a, b.re), times(a, b.im))
    if not isinstance(b, _Pair):
        return _Pair(times(a.re, b), times(a.im, b))
    return _Pair(times(a.re, b.re) - times(a.im, b.im), times(a.re, b.im) + times(a.im, b.re))


def _divide(a: Any, b: Any) -> _Pair:
    if not isinstance(b, _Pair):
        return _Pair(a.re / b, a.im / b)
    # Smith's way: by the ratio of the divisor's parts, since their squares may overflow.
    is_real, is_zero = absolute(b.re) >= absolute(b.im), eq(b.re, 0) & eq(b.im, 0)
    large, small = where(is_real, b.re, b.im), where(is_real, b.im, b.re)
    ratio = where(is_zero, 0, small / large)
    size = where(is_zero, 0, large + small * ratio)
    return _Pair(where(is_real, 1, ratio), where(is_real, -ratio, -1)) * a / size


def _exp(z: _Pair) -> _Pair:
    return _Pair(exp(z.re) * cos(z.im), where(eq(z.im, 0), z.im, exp(z.re) * sin(z.im)))


def _log1p(z: _Pair) -> _Pair:
    re, is_small = z.re + 1, absolute(z.re) + absolute(z.im) < 0.5  # There, adding 1 rounds digits away.
    size = where(is_small, 0.5 * log1p(z.re * (z.re + 2) + z.im * z.im), log(hypot(re, z.im)))
    return _Pair(size, atan2(z.im, re))


def _safe_scale(z: _Pair) -> Any:
    """A power of 4 after which the size neither overflows nor loses digits."""
    size = absolute(z.re) + absolute(z.im)
    return where(size > 1e18, 0.25, where(size < 1e-18, 2.0**54, full(size, (), 1)))


def _log(z: _Pair) -> _Pair:
    scale = _safe_scale(z)
    return _Pair(log(hypot(z.re * scale, z.im * scale)) - log(scale), atan2(z.im, z.re))


def _sqrt(z: _Pair) -> _Pair:
    scale = _safe_scale(z)
    large = sqrt((hypot(z.re * scale, z.im * scale) + absolute(z.re) * scale) * 0.5) / sqrt(scale)
    small = where(eq(large, 0), 0, where(eq(absolute(z.im), math.inf), math.inf, absolute(z.im) / (2 * large)))
    re, im = where(z.re < 0, small, large), where(z.re < 0, large, small)
    return _Pair(re, where((z.im < 0) | (1 / z.im < 0), -im, im))


def _cosh_and_sinh(x: Operand) -> tuple[Any, Any]:
    return (exp(x) + exp(-x)) * 0.5, (expm1(x) - expm1(-x)) * 0.5


def _sin(z: _Pair) -> _Pair:
    cosh, sinh = _cosh_and_sinh(z.im)
    return _Pair(sin(z.re) * cosh, cos(z.re) * sinh)


def _cos(z: _Pair) -> _Pair:
    cosh, sinh = _cosh_and_sinh(z.im)
    return _Pair(cos(z.re) * cosh, -sin(z.re) * sinh)


def _tanh(z: _Pair) -> _Pair:
    along, sine, cosine = tanh(z.re), sin(z.im), cos(z.im)
    return _Pair(along * cosine, sine) / _Pair(cosine, along * sine)


def _power(base: _Pair, exponent: _Pair) -> Any:
    return where(eq(exponent, 0), 1, where(eq(base, 0) & (exponent.re > 0), 0, exp(exponent * log(base))))


def _prod(z: Any, dims: tuple[int, ...], keepdim: bool) -> Any:
    shape = [1 if dim in dims else size for dim, size in enumerate(z.shape) if keepdim or dim not in dims]
    if 0 in z.shape:
        return full(z, tuple(shape), 1)
    for dim in dims:
        odd = []
        while (size := z.shape[dim]) > 1:
            odd += [narrow(z, dim, size - 1, 1)] * (size % 2)
            z = narrow(z, dim, 0, size // 2) * narrow(z, dim, size // 2, size // 2)
        for factor in odd:
            z = z * factor
    return reshape(z, shape)


_ALL, _FIRST = slice(None), slice(1)
#: The ops that treat both parts alike, each with the operands that it does so for.
_LINEAR = dict.fromkeys(("add", "sub", "neg", "copy", "fence", "paste", "cat", "write"), _ALL)
_LINEAR |= dict.fromkeys(("reshape", "permute", "expand", "slice", "unfold", "view", "pad", "take"), _FIRST)
_LINEAR |= {"sum": _FIRST, "mean": _FIRST, "cumsum": _FIRST, "put": slice(2), "where": slice(1, 3)}
_BILINEAR = ("matmul", "contract", "convolution", "conv_transpose", "conv_weight")
_RULES: dict[str, Callable[..., Any]] = {
    "mul": lambda a, b: _product(lambda x, y: x * y, a, b),
    "div": _divide,
    "eq": lambda a, b: eq(a.re, b.re) & eq(a.im, b.im),
    "ne": lambda a, b: ne(a.re, b.re) | ne(a.im, b.im),
    "exp": _exp,
    "expm1": lambda z: _Pair(expm1(z.re) * cos(z.im) - 2 * sin(z.im * 0.5) * sin(z.im * 0.5), _exp(z).im),
    "log": _log,
    "log1p": _log1p,
    "log2": lambda z: log(z) / math.log(2),
    "log10": lambda z: log(z) / math.log(10),
    "sqrt": _sqrt,
    "rsqrt": lambda z: 1 / _sqrt(z),
    "sin": _sin,
    "cos": _cos,
    "tanh": _tanh,
    "sigmoid": lambda z: 1 / (1 + _exp(-z)),
    "pow": _power,
    "prod": _prod,
}


class Part(Op):
    """The real or the imaginary part."""

    is_holomorphic = False

    def infer(self, z: Any, imaginary: bool) -> Result:
        return z.shape, z.dtype.real

    def decompose(self, z: Any, imaginary: bool) -> Any:
        return COPY(z.im if imaginary else z.re)  # A value of its own, which a write may mark as replaced.

    def gradient(self, call: Call, grad: Operand, imaginary: bool) -> Gradients:
        zero = full(grad, (), 0)
        return (make_complex(zero, grad) if imaginary else make_complex(grad, zero),)


class Complex(Op):
    """`complex(real, imag)`."""

    is_holomorphic = False

    def infer(self, re: Any, im: Any) -> Result:
        dtype = require_same_dtype(self.name, real=re, imag=im)
        if dtype not in (dtypes.float32, dtypes.float64):
            raise DTypeError(f"complex: the parts must be float32 or float64, not {dtype}. Use `.float()`.")
        return broadcast_shapes(self.name, re.shape, im.shape), dtypes.complex_of(dtype)

    def decompose(self, re: Operand, im: Operand) -> Any:
        return _Pair(re, im)

    def gradient(self, call: Call, grad: Operand) -> Gradients:
        return real(grad), imag(grad)


Signature.run_on_pairs = staticmethod(run_on_pairs)
PART = Part("part")
make_complex = Complex("complex")


def real(z: Operand) -> Any:
    return PART(z, attrs=(False,)) if z.dtype.is_complex else z


def imag(z: Operand) -> Any:
    return PART(z, attrs=(True,))


def conjugate(z: Any) -> Any:
    return make_complex(real(z), -imag(z)) if z is not None and z.dtype.is_complex else z
