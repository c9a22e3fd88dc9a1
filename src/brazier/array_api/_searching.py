"""Selecting, searching and sorting, and the distinct elements."""

from __future__ import annotations

from typing import Any, NamedTuple

from brazier._core.errors import ShapeError
from brazier._ops.promotion import require_index
from brazier._tensor import counting, indexing, pointwise, scattering, sorting
from brazier._tensor.base import require_tensor
from brazier._tensor.complex import view_as_complex, view_as_real
from brazier._tensor.tensor import Tensor
from brazier.array_api._dtypes import Scalar, promoted
from brazier.array_api._reductions import only_axis


class UniqueAll(NamedTuple):
    values: Tensor
    indices: Tensor
    inverse_indices: Tensor
    counts: Tensor


class UniqueCounts(NamedTuple):
    values: Tensor
    counts: Tensor


class UniqueInverse(NamedTuple):
    values: Tensor
    inverse_indices: Tensor


def take(x: Tensor, indices: Tensor, /, *, axis: int | None = None) -> Tensor:
    axis = only_axis("take", x, axis)
    require_tensor("take", indices)
    require_index("take", indices)
    return x[(*[slice(None)] * axis, indices.long())]  # Indexing takes uint8 for a mask.


def take_along_axis(x: Tensor, indices: Tensor, /, *, axis: int = -1) -> Tensor:
    require_tensor("take_along_axis", x)
    require_tensor("take_along_axis", indices)
    return scattering.take_along_dim(x, indices, axis)


def where(condition: Tensor, x1: Tensor | Scalar, x2: Tensor | Scalar, /) -> Tensor:
    has_tensor = isinstance(x1, Tensor) or isinstance(x2, Tensor)
    choices: tuple[Any, Any] = promoted("where", x1, x2) if has_tensor else (x1, x2)
    return pointwise.where(condition, *choices)


def nonzero(x: Tensor, /) -> tuple[Tensor, ...]:
    require_tensor("nonzero", x)
    if not x.ndim:
        raise ShapeError("nonzero: a tensor of rank 0 has no coordinates. Use `bool(x)`.")
    return indexing.nonzero(x, as_tuple=True)


def searchsorted(x1: Tensor, x2: Tensor | float, /, *, side: str = "left", sorter: Tensor | None = None) -> Tensor:
    return sorting.searchsorted(*promoted("searchsorted", x1, x2), side=side, sorter=sorter)


def isin(x1: Tensor | Scalar, x2: Tensor | Scalar, /, *, invert: bool = False) -> Tensor:
    return counting.isin(*promoted("isin", x1, x2), invert=invert)


def argsort(x: Tensor, /, *, axis: int = -1, descending: bool = False, stable: bool = True) -> Tensor:
    require_tensor("argsort", x)
    return sorting.argsort(x, axis, descending, stable)


def sort(x: Tensor, /, *, axis: int = -1, descending: bool = False, stable: bool = True) -> Tensor:
    require_tensor("sort", x)
    return sorting.sort(x, axis, descending, stable).values


def _distinct(op: str, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The values in order, which of them each element is, and their counts. What goes unused is never computed."""
    require_tensor(op, x)
    if not x.is_complex():
        return counting.unique(x, return_inverse=True, return_counts=True)
    pairs, inverse, counts = counting.unique(view_as_real(x.flatten()), return_inverse=True, return_counts=True, dim=0)
    return view_as_complex(pairs), inverse.view(x.shape), counts


def unique_all(x: Tensor, /) -> UniqueAll:
    values, inverse, counts = _distinct("unique_all", x)
    grouped = sorting.argsort(inverse.flatten(), stable=True)
    return UniqueAll(values, grouped[counts.cumsum(0) - counts], inverse, counts)


def unique_counts(x: Tensor, /) -> UniqueCounts:
    values, _, counts = _distinct("unique_counts", x)
    return UniqueCounts(values, counts)


def unique_inverse(x: Tensor, /) -> UniqueInverse:
    return UniqueInverse(*_distinct("unique_inverse", x)[:2])


def unique_values(x: Tensor, /) -> Tensor:
    return _distinct("unique_values", x)[0]
