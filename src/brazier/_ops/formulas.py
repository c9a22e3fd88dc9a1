"""Elementwise functions that are a formula in other ops, and the few more that need the C math library."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from brazier import _lang as lang
from brazier._core.dtypes import DType
from brazier._ops.angles import atan2, hypot
from brazier._ops.arithmetic import absolute, eq, maximum, ne
from brazier._ops.elementwise import Gradients, cast, where
from brazier._ops.op import Array, Call, Input, Operand, Result
from brazier._ops.signature import NUMBERS
from brazier._ops.transcendental import Transcendental, cos, exp, expm1, log, log1p, power, sigmoid, sin, sqrt, tanh
from brazier._ops.views import full

Rule = Callable[..., Any]
_LN2 = math.log(2)


class Function(Transcendental):
    """An op with one slope for each operand: its partial derivative, as a function of all the operands."""

    def __init__(self, name: str, slopes: Sequence[Rule], *, precise: bool = False) -> None:
        super().__init__(name)
        self.arity = len(slopes)  # type: ignore[misc]
        self._slopes = slopes
        #: Whether its rules cancel so many digits that they must run in float64.
        self._precise = precise

    def _promoted(self, inputs: Sequence[Input]) -> tuple[list[Any], DType]:
        """The operands as tensors of the dtype to compute in, and the result's dtype."""
        specs: list[Any] = [x if isinstance(x, Operand) else NUMBERS[type(x)] for x in inputs]
        dtype, like = self.operand_types(*specs)[-1], next(x for x in inputs if isinstance(x, Operand))
        wide = like.device._widest_float if self._precise else dtype.widened
        tensors = [full(like, (), x, dtype.widened) if spec.weak else x for x, spec in zip(inputs, specs, strict=True)]
        return [cast(x, wide) for x in tensors], dtype

    def saved_for(self, position: int, count: int) -> Sequence[int]:
        return range(count)

    def gradient(self, call: Call, grad: Operand) -> Gradients:
        operands, _ = self._promoted(call.inputs)
        wanted = zip(self._slopes, call.needs, strict=True)
        return [grad * slope(*operands) if needed else None for slope, needed in wanted]


class Library(Function):
    """A primitive: the C math library's function of the same name."""

    def __init__(self, name: str, reference: Rule, *slopes: Rule) -> None:
        super().__init__(name, slopes)
        self._reference = reference

    def reference(self, *operands: Array) -> Array:
        return self._reference(*operands)

    def lower(self, *operands: lang.Value) -> lang.Value:
        return lang.intrinsic(self.name, *operands)


class Formula(Function):
    """Half types are widened for the whole formula, and rounded once. `on_complex` is its complex counterpart."""

    def __init__(
        self, name: str, compute: Rule, *slopes: Rule, precise: bool = False, on_complex: Rule | None = None
    ) -> None:
        super().__init__(name, slopes, precise=precise)
        self._compute, self._on_complex = compute, on_complex

    def infer(self, *args: Any) -> Result:
        shape, dtype = super().infer(*args)
        if dtype.is_complex and self._on_complex is None:
            raise NotImplementedError(f"{self.name}: does not take complex tensors. Use `real`, `imag` or `abs`.")
        return shape, dtype

    def decompose(self, *inputs: Input) -> Any:
        operands, dtype = self._promoted(inputs)
        compute = self._on_complex if dtype.is_complex and self._on_complex else self._compute
        return cast(compute(*operands), dtype)


class Forgiving(Formula):
    """A formula whose slope PyTorch takes from the result, so that a program may write over the operand."""

    def minds_writes(self, inputs: Sequence[Any]) -> bool:
        return False


def polynomial(x: Operand, coefficients: Sequence[float]) -> Any:
    """The coefficients start with the constant term."""
    result: Any = coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        result = result * x + coefficient
    return result


def each_element(function: Callable[[float], float]) -> Rule:
    """The reference of a function that Python has and NumPy lacks. It is infinite where Python raises."""

    def guarded(x: float) -> float:
        try:
            return function(x)
        except (ValueError, OverflowError):
            return math.inf

    return lambda x: np.asarray(np.frompyfunc(guarded, 1, 1)(x), np.float64)


def _tan(x: Operand) -> Any:
    return sin(x) / cos(x)


def _complex_tan(z: Any) -> Any:
    """By `tanh`, since the sine and the cosine overflow far from the real axis."""
    return tanh(z * 1j) * -1j


def _leg(x: Operand) -> Any:
    """sqrt(1 - x**2), without cancellation near 1."""
    return sqrt((1 - x) * (1 + x))


def _half_exp(x: Operand) -> Any:
    """exp(x) / 2, which is still finite a little past where exp(x) is."""
    root = exp(0.5 * x)
    return 0.5 * root * root


def _sinh(x: Operand) -> Any:
    return where(absolute(x) < 1, 0.5 * (expm1(x) - expm1(-x)), _half_exp(x) - _half_exp(-x))


def _cosh(x: Operand) -> Any:
    return _half_exp(x) + _half_exp(-x)


def _asinh(x: Operand) -> Any:
    size = absolute(x)
    return copysign(where(size > 1e9, log(size) + _LN2, log1p(size + size * size / (1 + sqrt(1 + size * size)))), x)


def _acosh(x: Operand) -> Any:
    return where(x > 1e9, log(x) + _LN2, log1p(x - 1 + sqrt(x - 1) * sqrt(x + 1)))


def _atanh(x: Operand) -> Any:
    return copysign(0.5 * log1p(2 * absolute(x) / (1 - absolute(x))), x)


def _gap(a: Operand, b: Operand) -> Any:
    """`a - b`, but zero for equal infinities."""
    return where(eq(a, b) & eq(absolute(a), math.inf), 0, a - b)


def _log_sum(name: str, exponential: Rule, scale: float) -> Formula:
    return Formula(
        name,
        lambda a, b: maximum(a, b) + log1p(exponential(-absolute(_gap(a, b)))) / scale,
        lambda a, b: sigmoid(scale * _gap(a, b)),
        lambda a, b: sigmoid(scale * _gap(b, a)),
    )


def _times_log(name: str, logarithm: Rule, shift: int) -> Formula:
    return Formula(
        name,
        lambda x, y: where(eq(x, 0) & eq(y, y), 0, x * logarithm(y)),
        lambda x, y: where(eq(x, 0) & (y <= -shift), 0, logarithm(y)),
        lambda x, y: x / (y + shift),
    )


def _sinc(x: Operand) -> Any:
    return where(eq(x, 0), 1, sin(math.pi * x) / (math.pi * x))


def _sinc_slope(x: Operand) -> Any:
    near = absolute(x) < 0.01  # Where the closed form cancels.
    far = where(near, 1, x)
    series = [(-(math.pi**2)) ** n * 2 * n / math.factorial(2 * n + 1) for n in range(1, 6)]
    return where(near, x * polynomial(x * x, series), (cos(math.pi * far) - sinc(far)) / far)


def _sign_change(x: Operand, other: Operand) -> Any:
    return where(ne(x, 0), copysign(1, x) * copysign(1, other), 0)


copysign = Library("copysign", np.copysign, _sign_change, lambda x, other: 0)
# A formula would miss the whole numbers that these give for exact powers.
log2 = Library("log2", np.log2, lambda x: 1 / (x * _LN2))
log10 = Library("log10", np.log10, lambda x: 1 / (x * math.log(10)))
cbrt: Library = Library("cbrt", np.cbrt, lambda x: 1 / (3 * cbrt(x) * cbrt(x)))

exp2: Formula = Forgiving("exp2", lambda x: power(2.0, x), lambda x: exp2(x) * _LN2, on_complex=lambda z: exp(z * _LN2))
tan: Formula = Forgiving("tan", _tan, lambda x: 1 + tan(x) * tan(x), on_complex=_complex_tan)
asin = Formula("asin", lambda x: atan2(x, _leg(x)), lambda x: 1 / _leg(x))
acos = Formula("acos", lambda x: atan2(_leg(x), x), lambda x: -1 / _leg(x))
atan = Formula("atan", lambda x: atan2(x, 1.0), lambda x: 1 / (1 + x * x))
sinh = Formula("sinh", _sinh, lambda x: cosh(x), on_complex=lambda z: 0.5 * (expm1(z) - expm1(-z)))
cosh: Formula = Formula("cosh", _cosh, lambda x: sinh(x), on_complex=_cosh)
asinh = Formula("asinh", _asinh, lambda x: 1 / hypot(x, 1.0))
acosh = Formula("acosh", _acosh, lambda x: 1 / sqrt((x - 1) * (x + 1)))
atanh = Formula("atanh", _atanh, lambda x: 1 / ((1 - x) * (1 + x)))
sinc = Formula("sinc", _sinc, _sinc_slope)
logaddexp = _log_sum("logaddexp", exp, 1.0)
logaddexp2 = _log_sum("logaddexp2", exp2, _LN2)
xlogy = _times_log("xlogy", log, 0)
xlog1py = _times_log("xlog1py", log1p, 1)
