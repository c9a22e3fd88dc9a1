"""`x[key]`, `x[key] = value`, and the functions that select by a tensor of indices."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from types import EllipsisType, NoneType
from typing import TYPE_CHECKING, Any

import numpy as np

from brazier._core import dtypes
from brazier._core.errors import DTypeError, ShapeError, index_error
from brazier._core.native import native
from brazier._core.shapes import Shape, Size, broadcast_shapes, with_size, wrap_dim
from brazier._ops.chains import Chain
from brazier._ops.elementwise import where
from brazier._ops.indexing import PUT, TAKE, Lookup, along
from brazier._ops.promotion import require_same_dtype
from brazier._tensor import conversion, creation, reductions, shaping, writes
from brazier._tensor.aliases import derive
from brazier._tensor.base import TensorBase, TensorOrNumber, apply, require_tensor
from brazier._tensor.keywords import common_keywords

if TYPE_CHECKING:
    from brazier._tensor.tensor import Tensor

_BASIC = (int, NoneType, EllipsisType)


@native
def check_range(op: str, index: Tensor, size: int, *, wraps: bool = False, ignored: int | None = None) -> None:
    """Raises for a bad index now, at the user's line, if the device has reason to suspect one.

    Otherwise the kernel that uses the index checks it, and the error is raised when its result is read.
    """
    bounds = index._spec.device._backend.bounds(index._cell.value)
    lowest = -size if wraps else 0
    if bounds is None or (lowest <= bounds[0] and bounds[1] < size):
        return
    if any(bound != ignored and not lowest <= bound < size for bound in bounds):
        found = conversion.download(index).astype(np.int64)
        outside = found[((found < lowest) | (found >= size)) & (found != ignored)]
        if outside.size:
            raise index_error(op, size, int(outside[0]))


def _checked(x: Tensor, indices: Sequence[Tensor], lookup: Lookup) -> Lookup:
    if 0 not in lookup.shape:
        for index, size in zip(indices, lookup.indexed_sizes(x.shape), strict=True):
            check_range(lookup.name, index, size, wraps=lookup.wraps)
    return lookup


def _basic(shape: Shape, *items: Any) -> Chain:
    """Each item is an integer, None, an ellipsis, or a slice as (start, stop, step)."""
    spare = len(shape) - sum(item is not None and item is not ... for item in items)
    if spare < 0 or sum(item is ... for item in items) > 1:
        raise IndexError(f"index: too many indices for a tensor of shape {tuple(shape)}.")
    chain: Chain = ()
    result: list[int] = []
    dim = 0
    for item in items:
        if item is None:
            result.append(1)
        elif item is ...:
            result += shape[dim : dim + spare]
            dim += spare
        elif type(item) is tuple:
            chosen = range(*slice(*item).indices(shape[dim]))
            if chosen != range(shape[dim]):
                chain += shaping.slicing(dim, chosen.start, len(chosen), chosen.step)
            result.append(len(chosen))
            dim += 1
        elif -shape[dim] <= item < shape[dim]:
            chain += shaping.slicing(dim, item % shape[dim], 1)
            dim += 1
        else:
            raise IndexError(f"index: {item} is out of range for dimension {dim} of {tuple(shape)}.")
    only_slices = chain and all(type(item) is tuple or item is ... for item in items)
    return chain if only_slices else chain + shaping.reshaping((*result, *shape[dim:]))


def _as_item(x: Tensor, item: Any) -> Any:
    """One part of a key as a basic item, or as a tensor on the device of `x`."""
    if type(item) in _BASIC:
        return item
    if isinstance(item, slice):
        return tuple(None if bound is None else operator.index(bound) for bound in (item.start, item.stop, item.step))
    if not isinstance(item, TensorBase):
        if isinstance(item, int | np.integer) and not isinstance(item, bool):
            return int(item)
        array = np.asarray(item)
        if array.size and array.dtype.kind not in "iub":
            raise IndexError(
                f"index: {item!r} is not an integer, a slice, None, `...`, or a list or tensor of indices."
            )
        item = conversion.upload(array if array.size else array.astype(np.int64), x.device)
    if item.dtype.is_floating_point:
        raise IndexError(f"index: a tensor of indices must hold integers or bools, not {item.dtype}. Use `.long()`.")
    if not item.shape and item.dtype.is_integer:
        return conversion.item(item)
    return conversion.converted(conversion.moved(item, x.device), dtypes.bool_ if item.dtype is dtypes.uint8 else None)


def _stands_for_a_tuple(key: list[Any]) -> bool:
    """PyTorch's older rule: a short list that holds more than numbers has an item for each dimension."""
    kinds = (TensorBase, np.ndarray, Sequence, slice, NoneType, EllipsisType)
    return len(key) < 32 and any(isinstance(item, kinds) for item in key)


@native
def _parse(x: Tensor, key: Any) -> tuple[Tensor, dict[int, Tensor]]:
    """The view that a key's basic parts give, and its index tensors and masks by the dimension that they start at."""
    items: list[Any] = []
    parts = key if isinstance(key, tuple) or (type(key) is list and _stands_for_a_tuple(key)) else (key,)
    for item in parts:
        if type(item) in _BASIC:
            items.append(item)
        elif type(item) is slice:
            items.append((item.start, item.stop, item.step))
        else:
            return _parse_advanced(x, [_as_item(x, item) for item in parts])
    return derive(x, _basic, *items), {}


def _parse_advanced(x: Tensor, items: list[Any]) -> tuple[Tensor, dict[int, Tensor]]:
    def width(item: Any) -> int:
        if isinstance(item, TensorBase) and item.dtype is dtypes.bool_:
            return len(item.shape)
        return item is not None and item is not ...

    spare = len(x.shape) - sum(map(width, items))
    basic: list[Any] = []
    indices: dict[int, Any] = {}
    dim = 0
    for item in items:
        if isinstance(item, TensorBase):
            basic += [(None, None, None)] * width(item) or [None]
            indices[dim] = item if item.shape else shaping.unsqueeze(item, 0)  # type: ignore[arg-type]
            dim += width(item) or 1
        else:
            basic.append(item)
            dim += spare if item is ... else type(item) is not int
    view = derive(x, _basic, *basic)
    for dim, mask in indices.items():
        if mask.dtype is dtypes.bool_ and mask.shape != view.shape[dim : dim + len(mask.shape)]:
            raise IndexError(
                f"index: the mask {tuple(mask.shape)} does not match {tuple(view.shape)} from dimension {dim}."
            )
    return view, indices


def _selection(x: Tensor, given: dict[int, Tensor]) -> tuple[list[Tensor], Lookup]:
    """NumPy's rule: the indices' common shape takes their place if they are adjacent, and otherwise comes first."""
    by_dim: dict[int, Tensor] = {}
    for dim, index in given.items():
        by_dim.update(enumerate(nonzero(index, as_tuple=True) if index.dtype is dtypes.bool_ else [index], dim))
    try:
        common = broadcast_shapes("index", *[index.shape for index in by_dim.values()])
    except ShapeError as error:
        raise IndexError(str(error)) from None
    others = [dim for dim in range(len(x.shape)) if dim not in by_dim]
    lead = min(by_dim) if max(by_dim) - min(by_dim) < len(by_dim) else 0
    shape = [x.shape[dim] for dim in others]
    shape[lead:lead] = common
    places = {dim: place + len(common) * (place >= lead) for place, dim in enumerate(others)}
    indices = [shaping.view(index, (*index.shape, *[1] * (len(others) - lead))) for index in by_dim.values()]
    return indices, _checked(
        x, indices, Lookup(Size(shape), tuple(map(places.get, range(len(x.shape)))), "index", True)
    )


@native
def getitem(self: Tensor, key: Any) -> Tensor:
    view, given = _parse(self, key)
    if not given:
        return view
    indices, lookup = _selection(view, given)
    return apply(TAKE, (lookup,), view, *indices)


def _fitted(op: str, value: Tensor, shape: Shape) -> Tensor:
    """`value` without the leading dimensions of size 1 that `shape` lacks."""
    extra = max(len(value.shape) - len(shape), 0)
    pairs = zip(reversed(value.shape), (*reversed(shape), *[1] * extra), strict=False)
    if any(size not in (1, room) for size, room in pairs):
        raise ShapeError(
            f"{op}: cannot write {tuple(value.shape)} to a selection of {tuple(shape)}. Give it that shape."
        )
    return shaping.view(value, value.shape[extra:]) if extra else value


def _put(x: Tensor, given: dict[int, Tensor], value: Tensor, accumulate: bool = False) -> Tensor:
    (dim, first), *others = given.items()
    if not others and first.dtype is dtypes.bool_ and not value.shape:  # No need to wait for the mask's count.
        mask = shaping.view(first, (*first.shape, *[1] * (len(x.shape) - dim - len(first.shape))))
        return where(mask, x + value if accumulate else value, x)
    indices, lookup = _selection(x, given)
    return apply(PUT, (lookup, accumulate), x, _fitted("index_put", value, lookup.shape), *indices)


def setitem(self: Tensor, key: Any, value: Any) -> None:
    view, given = _parse(self, key)
    if isinstance(value, bool | int | float):
        source = creation.full((), value, dtype=self.dtype, device=self.device)
    else:
        source = creation.as_tensor(value, self.dtype, self.device)
    writes.copy_(view, _put(view, given, source) if given else _fitted("index", source, view.shape))


def index_put(input: Tensor, indices: Sequence[Tensor], values: Tensor, accumulate: bool = False) -> Tensor:
    """A copy in which `input[indices]` is `values` or, with `accumulate`, has grown by them."""
    require_same_dtype("index_put", input=input, values=values)
    view, given = _parse(input, tuple(index if index.shape else shaping.unsqueeze(index, 0) for index in indices))
    return _put(view, given, values, accumulate)


def nonzero(input: Tensor, *, as_tuple: bool = False) -> Any:
    """The coordinates of the elements that are not zero. It waits for the device, as their number is the shape."""
    mask = shaping.flatten(conversion.converted(conversion.detach(input), dtypes.bool_))
    ranks = reductions.cumsum(mask, 0)
    count = int(conversion.item(getitem(ranks, -1))) if mask.shape[0] else 0
    # Each hit sends its position to the slot of its rank, and every miss to a spare slot at the end.
    slots = creation.zeros(count + 1, dtype=dtypes.int64, device=input.device)
    places = creation.arange(mask.shape[0], device=input.device)
    flat = put_along("nonzero", slots, 0, where(mask, ranks - 1, count), places, accumulate=False)
    rest = shaping.narrow(flat, 0, 0, count)
    coordinates: list[Tensor] = []
    for size in reversed(input.shape or (1,)):
        coordinates.insert(0, rest % max(size, 1))
        rest = rest // max(size, 1)
    return tuple(coordinates) if as_tuple else shaping.narrow(shaping.stack(coordinates, 1), 1, 0, len(input.shape))


@common_keywords
def masked_select(input: Tensor, mask: Tensor) -> Tensor:
    if mask.dtype is not dtypes.bool_:
        raise DTypeError(f"masked_select: the mask must be bool, not {mask.dtype}. Compare it, as in `mask != 0`.")
    values, stretched = shaping.broadcast_tensors(input, mask)
    return getitem(values, stretched)


def _ranked(x: Tensor) -> Tensor:
    return x if x.shape else shaping.unsqueeze(x, 0)


def _along(op: str, x: Tensor, dim: int, index: Tensor) -> Lookup:
    dim = wrap_dim(op, dim, len(x.shape))
    if len(index.shape) != len(x.shape) or any(n > x.shape[d] for d, n in enumerate(index.shape) if d != dim):
        raise ShapeError(
            f"{op}: the index {tuple(index.shape)} does not fit {tuple(x.shape)}. Give it the same number of "
            f"dimensions, and no larger sizes apart from dimension {dim}."
        )
    return _checked(x, [index], along(index.shape, dim, op))


def take_along(op: str, input: Tensor, dim: int, index: Tensor) -> Tensor:
    require_tensor(op, index)
    if 0 in index.shape:  # As in PyTorch, an empty index fits every input.
        return shaping.view(getitem(shaping.flatten(input), slice(0)), index.shape)
    x, ranked = _ranked(input), _ranked(index)
    result = apply(TAKE, (_along(op, x, dim, ranked),), x, ranked)
    return result if index.shape else shaping.view(result, ())


@common_keywords
def gather(input: Tensor, dim: int, index: Tensor, *, sparse_grad: bool = False) -> Tensor:
    if sparse_grad:
        raise NotImplementedError("gather: there are no sparse gradients. Leave `sparse_grad` False.")
    return take_along("gather", input, dim, index)


def cut_to(op: str, src: Tensor, index: Tensor) -> Tensor:
    """The part of a scatter's source that its index covers."""
    values, shape = _ranked(src), index.shape or (1,)
    if len(values.shape) != len(shape) or any(map(operator.lt, values.shape, shape)):
        raise ShapeError(f"{op}: src {tuple(src.shape)} must be at least as large as the index {tuple(index.shape)}.")
    return getitem(values, tuple(map(slice, shape)))


def put_along(op: str, input: Tensor, dim: int, index: Tensor, src: TensorOrNumber, accumulate: bool) -> Tensor:
    if 0 in index.shape and len(index.shape) != len(input.shape):
        return conversion.clone(input)
    x, index = _ranked(input), _ranked(index)
    if isinstance(src, TensorBase):
        require_same_dtype(op, input=input, src=src)
        values = cut_to(op, src, index)
    else:
        values = creation.full((), src, dtype=x.dtype, device=x.device)
    result = apply(PUT, (_along(op, x, dim, index), accumulate), x, values, index)
    return result if input.shape else shaping.view(result, ())


@common_keywords
def scatter_add(input: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
    return put_along("scatter_add", input, dim, index, src, accumulate=True)


def _rows(op: str, x: Tensor, dim: int, index: Tensor) -> tuple[Tensor, Lookup]:
    if len(index.shape) > 1:
        raise ShapeError(f"{op}: the index is {tuple(index.shape)}, but must have one dimension. Use `flatten`.")
    dim = wrap_dim(op, dim, len(x.shape))
    column = shaping.view(index, (index.shape.numel(), *[1] * (len(x.shape) - dim - 1)))
    return column, _checked(x, [column], along(with_size(x.shape, dim, column.shape[0]), dim, op))


def take_rows(op: str, input: Tensor, dim: int, index: Tensor) -> Tensor:
    x = _ranked(input)
    column, lookup = _rows(op, x, dim, index)
    result = apply(TAKE, (lookup,), x, column)
    return result if input.shape else shaping.view(result, ())


@common_keywords
def index_select(input: Tensor, dim: int, index: Tensor) -> Tensor:
    return take_rows("index_select", input, dim, index)


def put_rows(op: str, input: Tensor, dim: int, index: Tensor, source: Tensor, accumulate: bool) -> Tensor:
    require_same_dtype(op, input=input, source=source)
    x = _ranked(input)
    column, lookup = _rows(op, x, dim, index)
    if _ranked(source).shape != lookup.shape:
        raise ShapeError(f"{op}: the source is {tuple(source.shape)}, but the selection is {tuple(lookup.shape)}.")
    result = apply(PUT, (lookup, accumulate), x, source, column)
    return result if input.shape else shaping.view(result, ())


@common_keywords
def index_add(input: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: float = 1) -> Tensor:
    scaled = source if alpha == 1 else conversion.converted(source * alpha, source.dtype)
    return put_rows("index_add", input, dim, index, scaled, accumulate=True)
