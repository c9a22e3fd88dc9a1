"""Which dtype a mix of tensors and Python numbers computes in."""

from typing import Any

from brazier._core import dtypes
from brazier._core.dtypes import DType
from brazier._core.errors import DTypeError


def result_type(*operands: Any) -> DType:
    """PyTorch's rule: a 0-d tensor widens a tensor, and a number widens either, only to a higher category."""
    by_rank: dict[int, DType] = {}
    for x in operands:
        rank = 2 if x.weak else 0 if x.shape else 1
        by_rank[rank] = dtypes.promote_types(by_rank.get(rank, x.dtype), x.dtype)
    first, *others = sorted(by_rank)
    result = by_rank[first]
    for rank in others:
        if by_rank[rank].is_complex and (result.is_inexact or rank == 2):
            result = dtypes.complex_of(result if result.is_inexact else dtypes.default)
        elif by_rank[rank].category > result.category:
            result = dtypes.default if rank == 2 and by_rank[rank].is_floating_point else by_rank[rank]
    return result


def require_floating(op: str, x: Any) -> None:
    if not x.dtype.is_floating_point:
        raise DTypeError(f"{op}: needs a floating-point tensor, but {tuple(x.shape)} is {x.dtype}. Use `.float()`.")


def require_same_dtype(op: str, **operands: Any) -> DType:
    """The dtype that all the operands have."""
    first, *others = operands.values()
    if any(x.dtype is not first.dtype for x in others):
        listed = ", ".join(f"{name} {tuple(x.shape)} is {x.dtype}" for name, x in operands.items())
        # The likeliest intent: a floating-point dtype, that of most operands, or else the default.
        given = [x.dtype for x in operands.values()]
        best = max(given, key=lambda dtype: (dtype.is_floating_point, given.count(dtype), dtype is dtypes.float32))
        odd = " and ".join(name for name, x in operands.items() if x.dtype is not best)
        raise DTypeError(f"{op}: the dtypes must match, but {listed}. Convert {odd} with `.to({best})`.")
    return first.dtype


def require_index(op: str, index: Any) -> None:
    if not index.dtype.is_integer:
        raise DTypeError(f"{op}: indices must be integers, but {tuple(index.shape)} is {index.dtype}. Use `.long()`.")
