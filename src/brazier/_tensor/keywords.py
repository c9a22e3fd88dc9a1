"""The keywords that most of PyTorch's functions take: `out`, and NumPy's spellings `axis` and `keepdims`."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

from brazier._core.errors import DeviceError, DTypeError
from brazier._core.mode import MODE
from brazier._tensor.autocasting import suspended
from brazier._tensor.base import TensorBase, require_tensor

if TYPE_CHECKING:
    from brazier._tensor.tensor import Tensor

P = ParamSpec("P")
R = TypeVar("R")
_SPELLINGS = {"axis": "dim", "keepdims": "keepdim"}
_COMMON = frozenset({"out", *_SPELLINGS})


def written_to(out: Tensor, result: Tensor, op: str) -> Tensor:
    """`out`, which now holds the result. It takes the result's shape if it had another."""
    require_tensor(op, out)
    if MODE.enabled and (result.requires_grad or out.requires_grad):
        raise RuntimeError(f"{op}: no gradient passes through `out=`. Drop it, or call inside `no_grad()`.")
    if result.dtype.category > out.dtype.category:
        raise DTypeError(f"{op}: the result is {result.dtype}, which `out` of {out.dtype} cannot hold.")
    if result.device is not out.device:
        raise DeviceError(f"{op}: the result is on {result.device}, but `out` is on {out.device}. Move one of them.")
    if out.shape != result.shape:
        out.data = out.new_empty(result.shape)
    return out.copy_(result)


def common_keywords(function: Callable[P, R]) -> Callable[P, R]:
    """Lets a function take them. The hottest functions name them in their signatures instead, to save this call."""
    name = function.__name__

    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if not kwargs or _COMMON.isdisjoint(kwargs):
            return function(*args, **kwargs)
        out = kwargs.pop("out", None)
        renamed = {_SPELLINGS.get(key, key): value for key, value in kwargs.items()}
        if len(renamed) < len(kwargs):
            raise TypeError(f"{name}: `axis` means `dim` and `keepdims` means `keepdim`. Give only one of each pair.")
        if out is None:
            return function(*args, **renamed)
        with suspended():  # As in PyTorch, autocast leaves alone a call that names its destination.
            result: Any = function(*args, **renamed)
        if isinstance(result, TensorBase):
            return written_to(out, result, name)  # type: ignore[arg-type]
        return tuple.__new__(type(result), [written_to(*pair, name) for pair in zip(out, result, strict=True)])

    return wrapper
