"""Checks for tests, with the names of `torch.testing`."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from brazier._core import dtypes
from brazier._tensor.conversion import plain_array
from brazier._tensor.tensor import Tensor

__all__ = ["assert_close"]

#: The default (rtol, atol), by the name of a real dtype. All others must be equal.
_TOLERANCES = {"float16": (1e-3, 1e-5), "bfloat16": (1.6e-2, 1e-5), "float32": (1.3e-6, 1e-5), "float64": (1e-7, 1e-7)}
_NUMBERS = (numbers.Number, np.bool_)


def _pairs(actual: Any, expected: Any, path: str) -> Iterator[tuple[Any, Any, str]]:
    """The leaves of two nested containers, side by side, with the way to them."""
    both = actual, expected
    if all(isinstance(x, Mapping) for x in both):
        if actual.keys() != expected.keys():
            raise AssertionError(f"The keys of item{path} differ: {list(actual)} and {list(expected)}.")
        keys = list(actual)
    elif all(isinstance(x, Sequence) and not isinstance(x, str) for x in both):
        if len(actual) != len(expected):
            raise AssertionError(f"The lengths of item{path} differ: {len(actual)} and {len(expected)}.")
        keys = list(range(len(actual)))
    else:
        if actual is not None or expected is not None:
            yield actual, expected, path
        return
    for key in keys:
        yield from _pairs(actual[key], expected[key], f"{path}[{key!r}]")


def _difference(actual: Any, expected: Any, tolerance: Sequence[float] | None, equal_nan: bool) -> str | None:
    """What is wrong with the elements, if anything."""
    both = actual, expected
    a, b = (plain_array(x) if isinstance(x, Tensor) else np.asarray(x) for x in both)
    kinds = [x.dtype if isinstance(x, Tensor) else dtypes.named(np.asarray(x).dtype.name) for x in both]
    rtol, atol = tolerance or np.max([_TOLERANCES.get(kind.real.name, (0, 0)) for kind in kinds], 0)
    wide = np.result_type(a, b, np.float64)
    with np.errstate(all="ignore"):
        is_close = np.isclose(a.astype(wide), b.astype(wide), rtol, atol, equal_nan)
        if rtol == atol == 0:  # Large integers differ by less than float64 can tell.
            is_close &= (a == b) | (a != a)
        gaps = np.where(is_close, 0, np.abs(a.astype(wide) - b))
    if is_close.all():
        return None
    worst = tuple(map(int, np.unravel_index(np.where(is_close, -1, gaps).argmax(), gaps.shape)))
    return (
        f"{np.sum(~is_close)} of {a.size} elements are not within rtol={rtol:g} and atol={atol:g}. "
        f"The worst is at {worst}: {a[worst]}, where {b[worst]} was expected."
    )


def assert_close(
    actual: Any,
    expected: Any,
    *,
    allow_subclasses: bool = True,
    rtol: float | None = None,
    atol: float | None = None,
    equal_nan: bool = False,
    check_device: bool = True,
    check_dtype: bool = True,
    check_layout: bool = True,
    check_stride: bool = False,
    msg: str | Callable[[str], str] | None = None,
) -> None:
    """Raises AssertionError unless `abs(actual - expected) <= atol + rtol * abs(expected)` everywhere.

    It takes tensors, arrays and numbers, also in nested sequences and mappings. The tolerances default by dtype.
    """
    if (rtol is None) != (atol is None):
        raise ValueError("assert_close: give both rtol and atol, or neither.")
    tolerance = None if rtol is None or atol is None else (rtol, atol)
    asked = {"shape": True, "dtype": check_dtype, "device": check_device, "stride": check_stride}

    def problem(a: Any, b: Any) -> str | None:
        kind = next((kind for kind in (Tensor, np.ndarray, _NUMBERS) if isinstance(a, kind)), ())
        if not isinstance(b, kind) or not (allow_subclasses or type(a) is type(b)):
            raise TypeError(f"assert_close: cannot compare {type(a).__name__} with {type(b).__name__}.")
        for name in [name for name, is_asked in asked.items() if is_asked and kind is not _NUMBERS]:
            ours, theirs = (getattr(x, name, None) for x in (a, b))
            ours, theirs = (ours(), theirs()) if callable(ours) and callable(theirs) else (ours, theirs)
            if ours != theirs:
                return f"The {name} is {ours}, where {theirs} was expected."
        return _difference(a, b, tolerance, equal_nan)

    for a, b, path in _pairs(actual, expected, ""):
        if text := problem(a, b):
            text = f"Item {path}: {text}" if path else text
            raise AssertionError(msg(text) if callable(msg) else msg or text)
