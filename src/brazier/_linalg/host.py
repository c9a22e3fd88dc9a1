"""Runs a routine on NumPy arrays for tensors on any device, and turns its failures into errors."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from brazier._core import dtypes
from brazier._ops.op import Array
from brazier._tensor.conversion import converted, download, plain_array, upload
from brazier._tensor.tensor import Tensor


class LinAlgError(RuntimeError):
    """A matrix lacks a property that the function needs, such as being invertible."""


def on_host(op: str, routine: Callable[..., Any], *operands: Tensor) -> Any:
    """The array or tuple of arrays that `routine` gives, with the precision and device of the first operand.

    It computes in double precision, as NumPy's LAPACK does anyway. Nothing is put on the tape.
    """
    first = operands[0]

    def widest(x: Tensor) -> Array:
        array = plain_array(x)
        return array.astype(np.promote_types(array.dtype, np.float64), copy=False) if x.dtype.is_inexact else array

    def returned(result: Array) -> Tensor:
        array = np.asarray(result)
        dtype = {"f": first.dtype.real, "c": dtypes.complex_of(first.dtype)}.get(array.dtype.kind)
        return converted(upload(array.astype(dtype.widened.numpy) if dtype else array, first.device), dtype)

    with np.errstate(all="ignore"):
        try:
            results = routine(*map(widest, operands))
        except np.linalg.LinAlgError as error:
            raise LinAlgError(f"{op}: failed on {tuple(first.shape)} ({error}). Look for NaN and infinity.") from None
        return tuple(map(returned, results)) if isinstance(results, tuple) else returned(results)


def raise_on_failure(op: str, info: Tensor, problem: str) -> None:
    """Raises for the first matrix whose `info` is not zero. `problem` has a place for that number."""
    codes = download(info)
    if codes.any():
        index = tuple(np.argwhere(codes)[0].tolist())
        which = f"matrix {list(index)} of the batch" if index else "the matrix"
        raise LinAlgError(f"{op}: {which} {problem.format(codes[index])}")
