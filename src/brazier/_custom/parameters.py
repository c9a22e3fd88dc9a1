"""Reads what kind each of a kernel's parameters is from its annotation, and checks arguments against that."""

from __future__ import annotations

import inspect
import numbers
import typing
from collections.abc import Callable
from typing import Annotated, Any, Literal, NamedTuple, TypeAlias

import numpy as np

from brazier._core import dtypes
from brazier._core.dtypes import DType
from brazier._core.errors import DTypeError, KernelError, ShapeError
from brazier._custom.arrays import Array
from brazier._lang import syntax
from brazier._tensor.base import TensorBase

#: The annotation of a compile-time parameter: any hashable value, such as a number, a dtype or a function.
Constant: TypeAlias = Annotated[Any, "known at compile time"]

_NUMBERS = {bool: dtypes.bool_, int: dtypes.int64, float: dtypes.float32}
_ANNOTATIONS = "`lang.Array`, `int`, `float`, `bool`, a dtype or `lang.Constant`"


class Parameter(NamedTuple):
    name: str
    kind: Literal["array", "number", "constant"]
    #: For an array, None allows any.
    dtype: DType | None = None
    ndim: int | None = None

    def accept(self, kernel: str, x: Any) -> Any:
        """The argument as a launch records it."""
        what = f"{kernel}: `{self.name}`"
        if self.kind == "array":
            self._check_tensor(what, x)
            return x
        if self.kind == "number":
            return self._number(what, x)
        if isinstance(x, TensorBase) or not _is_hashable(x):
            raise TypeError(
                f"{what} is compiled in, so it cannot be a {type(x).__name__}. Pass an immutable value, such as a "
                "number, a tuple or a function."
            )
        return x.item() if isinstance(x, np.generic) else x

    def _check_tensor(self, what: str, x: Any) -> None:
        if not isinstance(x, TensorBase):
            raise TypeError(f"{what} must be a tensor, not {type(x).__name__}. Convert it with `brazier.tensor`.")
        if self.dtype not in (None, x.dtype):
            raise DTypeError(f"{what} must be {self.dtype}, but is {x.dtype}. Convert it with `.to({self.dtype})`.")
        if self.ndim not in (None, len(x.shape)):
            raise ShapeError(f"{what} must have {self.ndim} dimensions, but is {tuple(x.shape)}. Reshape it.")

    def _number(self, what: str, x: Any) -> Any:
        dtype = self.dtype
        assert dtype is not None
        if dtype.is_floating_point and isinstance(x, numbers.Real):
            return float(x)
        if dtype is dtypes.bool_ and isinstance(x, bool | np.bool_):
            return bool(x)
        if not (dtype.is_integer and isinstance(x, numbers.Integral)):
            raise TypeError(f"{what} must be a Python number that {dtype} can hold, not {type(x).__name__}.")
        if not dtype.lowest <= int(x) <= dtype.highest:
            raise OverflowError(f"{what} is {x}, which does not fit in {dtype}. Annotate it with a wider dtype.")
        return int(x) - (1 << 64 if int(x) > dtypes.int64.highest else 0)  # It travels as the bits of an int64.


def _is_hashable(x: Any) -> bool:
    try:
        hash(x)
    except TypeError:
        return False
    return True


def parameters_of(function: Callable[..., None]) -> list[Parameter]:
    """A function's parameters. One that a kernel cannot have is refused at the function's line."""
    code = function.__code__
    try:
        annotations = inspect.get_annotations(function, eval_str=True)
        parameters = [
            _parameter(each, annotations.get(name)) for name, each in inspect.signature(function).parameters.items()
        ]
        if not any(parameter.kind == "array" for parameter in parameters):
            raise KernelError("A kernel needs an array to write to. Annotate a parameter with `lang.Array`.")
    except (KernelError, NameError) as error:
        raise syntax.located(str(error), code.co_filename, syntax.parse(function).lineno) from None
    return parameters


def _parameter(declared: inspect.Parameter, annotation: Any) -> Parameter:
    name = declared.name
    if declared.kind in (declared.VAR_POSITIONAL, declared.VAR_KEYWORD):
        raise KernelError(f"A kernel takes a fixed number of arguments. List them in place of `{name}`.")
    if annotation == Constant:
        return Parameter(name, "constant")
    if isinstance(annotation, DType) or annotation in list(_NUMBERS):
        return Parameter(name, "number", _NUMBERS.get(annotation, annotation))
    base, *limits = typing.get_args(annotation) or (annotation,)
    if base is not Array:
        raise KernelError(f"Annotate `{name}` with {_ANNOTATIONS}.")
    by_type = {type(limit): limit for limit in limits}
    if len(by_type) < len(limits) or by_type.keys() - {DType, int}:
        raise KernelError(f"The array `{name}` takes a dtype and a number of dimensions, as in `Array[float32, 2]`.")
    return Parameter(name, "array", by_type.get(DType), by_type.get(int))
