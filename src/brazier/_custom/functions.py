"""The numeric functions that users' kernels have beyond those of the built-in ones."""

from brazier import _lang as lang
from brazier._core.dtypes import DType
from brazier._core.errors import KernelError
from brazier._lang import Expr, Value


def cast(x: Expr, dtype: DType) -> Value:
    """`x` in another type. It also gives a Python number a type."""
    if not isinstance(dtype, DType):
        raise KernelError(f"`cast` takes a dtype such as `brazier.float32`, not {dtype!r}.")
    return lang.convert(x, dtype)


def ceil(x: Expr) -> Value:
    return lang.intrinsic("ceil", x)


def rsqrt(x: Expr) -> Value:
    return 1.0 / lang.sqrt(x)


def log1p(x: Expr) -> Value:
    return lang.intrinsic("log1p", x)


def expm1(x: Expr) -> Value:
    return lang.intrinsic("expm1", x)


def pow(base: Expr, exponent: Expr) -> Value:
    return lang.intrinsic("pow", base, exponent)


def ceil_div(size: Expr, piece: Expr) -> Expr:
    """How many pieces cover `size`. It works outside kernels too, to count the blocks of a launch."""
    return (size + piece - 1) // piece
