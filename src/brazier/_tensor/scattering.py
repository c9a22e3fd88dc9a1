"""More ways to read and write by index, made of those in `indexing`. Each write here gives a new tensor."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from brazier._core import dtypes
from brazier._core.errors import DTypeError, ShapeError
from brazier._core.shapes import broadcast_shapes, with_size, wrap_dim
from brazier._ops import arithmetic, views
from brazier._ops.elementwise import where
from brazier._ops.promotion import require_index, require_same_dtype
from brazier._tensor import creation, indexing
from brazier._tensor.base import TensorBase, TensorOrNumber, as_number
from brazier._tensor.conversion import check_fits, converted, widened
from brazier._tensor.keywords import common_keywords
from brazier._tensor.pointwise import with_gradient_of
from brazier._tensor.scans import scan
from brazier._tensor.sorting import searchsorted

if TYPE_CHECKING:
    from brazier._tensor.tensor import Tensor

_COMBINERS = {"prod": arithmetic.mul, "amax": arithmetic.maximum, "amin": arithmetic.minimum}


@common_keywords
def take(input: Tensor, index: Tensor) -> Tensor:
    """The elements at row-major positions."""
    require_index("take", index)
    return input.flatten()[index.flatten()].view(index.shape)


def put(input: Tensor, index: Tensor, source: Tensor, accumulate: bool = False) -> Tensor:
    """The counterpart of `take`."""
    require_index("put", index)
    if index.numel() != source.numel():
        raise ShapeError(f"put: the index {tuple(index.shape)} and the source {tuple(source.shape)} differ in length.")
    return input.flatten().index_put((index.flatten(),), source.flatten(), accumulate).view(input.shape)


@common_keywords
def take_along_dim(input: Tensor, indices: Tensor, dim: int | None = None) -> Tensor:
    """`gather`, where the other dimensions broadcast."""
    if dim is None:
        return take(input, indices.flatten())
    if input.ndim != indices.ndim:
        raise ShapeError(f"take_along_dim: {tuple(input.shape)} and {tuple(indices.shape)} need the same rank.")
    dim = wrap_dim("take_along_dim", dim, input.ndim)
    common = broadcast_shapes("take_along_dim", *[with_size(x.shape, dim, 1) for x in (input, indices)])
    x, index = (each.expand(with_size(common, dim, -1)) for each in (input, indices))
    return x.gather(dim, where(index < 0, index + x.shape[dim], index))


def argwhere(input: Tensor) -> Tensor:
    return input.nonzero()


@common_keywords
def nonzero_static(input: Tensor, *, size: int, fill_value: int = -1) -> Tensor:
    """The first `size` rows of `nonzero`, padded with `fill_value`. It does not wait for the device."""
    mask = input.bool().flatten()
    found = searchsorted(mask.cumsum(0), creation.arange(1, size + 1, device=input.device)).unsqueeze(1)
    sizes, strides = (
        creation.tensor(each, dtype=dtypes.int64, device=input.device) for each in (input.shape, input.clone().stride())
    )
    return where(found < len(mask), found // strides % sizes, fill_value)


def index_copy(input: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    return indexing.put_rows("index_copy", input, dim, index, source, accumulate=False)


def index_fill(input: Tensor, dim: int, index: Tensor, value: TensorOrNumber) -> Tensor:
    require_index("index_fill", index)
    dim = wrap_dim("index_fill", dim, input.ndim)
    chosen = input.new_zeros(input.shape[dim : dim + 1] or (1,), dtype=dtypes.bool_)
    chosen[index.flatten()] = True
    return input.masked_fill(chosen.view([-1] + [1] * (input.ndim - dim - 1) if input.shape else []), value)


def masked_scatter(input: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    """The elements of `source`, in order, in the places where the mask is true."""
    require_same_dtype("masked_scatter", input=input, source=source)
    if mask.dtype is not dtypes.bool_:
        raise DTypeError(f"masked_scatter: the mask must be bool, not {mask.dtype}. Compare it, as in `mask != 0`.")
    shape = broadcast_shapes("masked_scatter", input.shape, mask.shape)
    flat = mask.expand(shape).flatten()
    # Unmasked places read a spare element in front, so that only a source that is too short is out of range.
    spared = views.pad(source.flatten(), {0: (1, 0)})
    return where(mask, indexing.take_rows("masked_scatter", spared, 0, flat.cumsum(0) * flat).view(shape), input)


def fill(input: Tensor, value: TensorOrNumber) -> Tensor:
    return input.clone().fill_(value)


def _with_part(op: str, x: Tensor, src: Tensor, part_of: Callable[[Tensor], Tensor]) -> Tensor:
    result = x.clone()
    part = part_of(result)
    if part.shape != src.shape:
        raise ShapeError(f"{op}: src is {tuple(src.shape)}, but the part that it replaces is {tuple(part.shape)}.")
    part.copy_(src)
    return result


def slice_scatter(
    input: Tensor, src: Tensor, dim: int = 0, start: int | None = None, end: int | None = None, step: int = 1
) -> Tensor:
    key = (*[slice(None)] * wrap_dim("slice_scatter", dim, input.ndim), slice(start, end, step))
    return _with_part("slice_scatter", input, src, lambda x: x[key])


def select_scatter(input: Tensor, src: Tensor, dim: int, index: int) -> Tensor:
    return _with_part("select_scatter", input, src, lambda x: x.select(dim, index))


def diagonal_scatter(input: Tensor, src: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    return _with_part("diagonal_scatter", input, src, lambda x: x.diagonal(offset, dim1, dim2))


def _combined(base: Tensor, homes: Tensor, values: Tensor, reduce: str, include_self: bool) -> Tensor:
    """Devices can only add at an index. So the values are sorted by their home, and each home's run is scanned."""
    combine, places = _COMBINERS[reduce], creation.arange(len(base), device=base.device)
    segments, order = homes.sort()
    last = (searchsorted(segments, places, right=True) - 1).clamp_min(0)
    is_reached = segments[last] == places
    runs = where(is_reached, scan(values[order], 0, combine, segments)[last], 0)
    return where(is_reached, combine(base, runs) if include_self else runs, base)


def _reduce_into(op: str, x: Tensor, homes: Tensor, values: Tensor, reduce: str, include_self: bool) -> Tensor:
    """`x` with each value folded into the element at a row-major position."""
    if reduce not in ("sum", "mean", *_COMBINERS):
        raise ValueError(f'{op}: reduce must be "sum", "mean", "prod", "amax" or "amin", not {reduce!r}.')
    require_same_dtype(op, input=x, source=values)
    base, homes, values = widened(x).flatten(), homes.flatten(), widened(values).flatten()
    if len(homes) == 0:
        return x.clone()

    def total(start: Tensor, terms: Tensor) -> Tensor:
        return start.scatter_add(0, homes, terms)

    counts = total(homes.new_zeros(len(base)), creation.ones_like(homes))
    is_kept = (counts == 0) | include_self
    if reduce == "prod":
        result = _combined(base, homes, values, reduce, include_self)
    elif reduce in _COMBINERS:
        result = _combined(base.detach(), homes, values.detach(), reduce, include_self)
        if base.requires_grad or values.requires_grad:  # Ties share the gradient. PyTorch counts `x` among them.
            own, hits = base == result, values == result[homes]
            shares = total(own.long(), hits.long()).clamp_min(1)
            result = with_gradient_of(total(where(own & is_kept, base, 0), where(hits, values, 0)) / shares, result)
    else:
        result = total(where(is_kept, base, False), values)
        if reduce == "mean":
            result = result.div(counts + is_kept, rounding_mode=None if x.dtype.is_inexact else "floor")
    return converted(result, x.dtype).view(x.shape)


def _positions(x: Tensor) -> Tensor:
    return creation.arange(x.numel(), device=x.device).view(x.shape)


@common_keywords
def scatter_reduce(
    input: Tensor, dim: int, index: Tensor, src: Tensor, reduce: str, *, include_self: bool = True
) -> Tensor:
    """Like `scatter_add`, with "sum", "mean", "prod", "amax" or "amin". `include_self` counts the input's element."""
    homes = indexing.take_along("scatter_reduce", _positions(input), dim, index)
    return _reduce_into(
        "scatter_reduce", input, homes, indexing.cut_to("scatter_reduce", src, index), reduce, include_self
    )


@common_keywords
def scatter(
    input: Tensor,
    dim: int,
    index: Tensor,
    src: TensorOrNumber | None = None,
    *,
    value: TensorOrNumber | None = None,
    reduce: str | None = None,
) -> Tensor:
    """The counterpart of `gather`. With `reduce`, "add" or "multiply", it combines instead of replacing."""
    source: Any = value if src is None else src
    if source is None:
        raise TypeError("scatter: give a tensor `src` or a number `value` to write.")
    if not isinstance(source, TensorBase):
        check_fits("scatter", as_number("scatter", source), input.dtype)
    if reduce == "multiply":
        factors = source if isinstance(source, TensorBase) else input.new_full(index.shape, source)
        return scatter_reduce(input, dim, index, factors, "prod")  # type: ignore[arg-type]
    if reduce not in (None, "add"):
        raise ValueError(f'scatter: reduce must be "add" or "multiply", not {reduce!r}. Use `scatter_reduce`.')
    return indexing.put_along("scatter", input, dim, index, source, accumulate=reduce == "add")


@common_keywords
def index_reduce(
    input: Tensor, dim: int, index: Tensor, source: Tensor, reduce: str, *, include_self: bool = True
) -> Tensor:
    """Like `index_add`, with the reductions of `scatter_reduce`."""
    homes = indexing.take_rows("index_reduce", _positions(input), dim, index)
    if (homes.shape or (1,)) != (source.shape or (1,)):
        raise ShapeError(f"index_reduce: the source is {tuple(source.shape)}, but must be {tuple(homes.shape)}.")
    return _reduce_into("index_reduce", input, homes, source, reduce, include_self)
