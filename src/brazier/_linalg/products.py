"""Products and powers. All but the inverse of a negative power run on the device."""

# ruff: noqa: N803  (PyTorch names matrices with capitals, and callers may pass them by keyword.)

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence

from brazier._core.errors import ShapeError
from brazier._core.shapes import wrap_dim
from brazier._linalg.matrices import identity, require_matrices, scale_matrices
from brazier._linalg.solving import inv
from brazier._ops.promotion import require_same_dtype
from brazier._tensor import shaping
from brazier._tensor.autocasting import exempt, narrowed
from brazier._tensor.base import require_tensor
from brazier._tensor.keywords import common_keywords
from brazier._tensor.tensor import Tensor

#: How many terms of the exponential's series reach full precision at a norm of 1, by the bits of a real number.
_SERIES_TERMS = {32: 12, 64: 20}
#: The series is summed in blocks of this many terms, each of which costs one matrix product.
_BLOCK = 4


@common_keywords
def cross(input: Tensor, other: Tensor, *, dim: int = -1) -> Tensor:
    """The cross product of the vectors of length 3 along `dim`. The other dimensions broadcast."""
    op = "linalg.cross"
    require_tensor(op, input)
    require_tensor(op, other)
    require_same_dtype(op, input=input, other=other)
    if input.ndim != other.ndim or not input.ndim or (input.size(dim), other.size(dim)) != (3, 3):
        raise ShapeError(
            f"{op}: the operands are {tuple(input.shape)} and {tuple(other.shape)}. Give them the same number of "
            f"dimensions, and size 3 in dimension {dim}."
        )
    a, b = (x.to(x.dtype.widened).unbind(dim) for x in (input, other))
    return shaping.stack([a[i] * b[j] - a[j] * b[i] for i, j in ((1, 2), (2, 0), (0, 1))], dim).to(input.dtype)


@common_keywords
def vecdot(x: Tensor, y: Tensor, *, dim: int = -1) -> Tensor:
    """The dot products of the vectors along `dim`, with `x` conjugated."""
    require_tensor("linalg.vecdot", x)
    require_tensor("linalg.vecdot", y)
    x, y = narrowed(x), narrowed(y)
    dtype = require_same_dtype("linalg.vecdot", x=x, y=y)
    products = x.conj().to(dtype.widened) * y.to(dtype.widened)
    return products.sum(wrap_dim("linalg.vecdot", dim, products.ndim)).to(dtype)


def diagonal(A: Tensor, *, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    """`brazier.diagonal`, by default of the last two dimensions."""
    require_tensor("linalg.diagonal", A)
    return A.diagonal(offset, dim1, dim2)


def vander(x: Tensor, *, N: int | None = None) -> Tensor:
    """The powers of `x` from 0 to `N - 1`, along a new last dimension."""
    require_tensor("linalg.vander", x)
    column = (x if x.ndim else x.unsqueeze(0)).unsqueeze(-1)
    count = column.shape[-2] if N is None else N
    if count < 1:
        raise ShapeError(f"linalg.vander: N must be at least 1, not {count}.")
    column = column if x.dtype.is_inexact else column.long()
    powers = column.new_ones(column.shape)
    while powers.shape[-1] < count:
        powers = shaping.cat([powers, powers[..., : count - powers.shape[-1]] * (powers[..., -1:] * column)], -1)
    return powers


@common_keywords
def multi_dot(tensors: Sequence[Tensor]) -> Tensor:
    """The product of matrices, bracketed for the fewest multiplications. The first and the last may be vectors."""
    for x in tensors:
        require_tensor("linalg.multi_dot", x)
    shapes = [tuple(x.shape) for x in tensors]
    if len(shapes) < 2 or {len(shapes[0]), len(shapes[-1])} - {1, 2} or any(len(each) != 2 for each in shapes[1:-1]):
        raise ShapeError(f"linalg.multi_dot: needs two or more matrices, with vectors only at the ends, not {shapes}.")
    sizes = [math.prod(shapes[0][:-1]), *[shape[0] for shape in shapes[1:]], math.prod(shapes[-1][1:])]
    # For each run of matrices: the least cost of their product, and where that product is split.
    best = {(start, start + 1): (0, start) for start in range(len(shapes))}
    for length in range(2, len(sizes)):
        for start in range(len(sizes) - length):
            stop = start + length
            best[start, stop] = min(
                (best[start, cut][0] + best[cut, stop][0] + sizes[start] * sizes[cut] * sizes[stop], cut)
                for cut in range(start + 1, stop)
            )
    return _bracketed(tensors, best, 0, len(shapes))


def _bracketed(
    tensors: Sequence[Tensor], best: dict[tuple[int, int], tuple[int, int]], start: int, stop: int
) -> Tensor:
    _, cut = best[start, stop]
    if cut == start:
        return tensors[start]
    return _bracketed(tensors, best, start, cut) @ _bracketed(tensors, best, cut, stop)


@common_keywords
def matrix_power(input: Tensor, n: int) -> Tensor:
    """`input` multiplied by itself `n` times. For a negative `n`, its inverse is."""
    n = operator.index(n)
    require_matrices("linalg.matrix_power", input, square=True, inexact=n < 0)
    if n in (0, 1):
        return (input if n else identity(input).where(input.new_ones(()).bool(), input)).clone()
    squares = [inv(input) if n < 0 else input]
    while len(squares) < abs(n).bit_length():
        squares.append(squares[-1] @ squares[-1])
    return functools.reduce(operator.matmul, [square for bit, square in enumerate(squares) if abs(n) >> bit & 1])


def _exponential_series(x: Tensor) -> Tensor:
    powers = [identity(x), x]
    while len(powers) <= _BLOCK:
        powers.append(powers[-1] @ x)
    total = None
    for start in reversed(range(0, _SERIES_TERMS[x.dtype.real.bits], _BLOCK)):
        terms = [powers[k] * (1 / math.factorial(start + k)) for k in reversed(range(_BLOCK))]
        total = functools.reduce(operator.add, terms if total is None else [total @ powers[_BLOCK], *terms])
    assert total is not None
    return total


@exempt()
def matrix_exp(input: Tensor) -> Tensor:
    """The sum of `input ** k / k!` in matrix powers. It waits for the device, to learn how often to square."""
    require_matrices("linalg.matrix_exp", input, square=True)
    if 0 in input.shape or input.shape[-1] == 1:
        return input.exp()
    x = input.to(input.dtype.widened)
    size = x.detach().abs().sum(-2).amax(-1)
    halvings = (size.where(size.isfinite(), 1).clamp_min(1).log() / math.log(2)).ceil()
    result = _exponential_series(scale_matrices(0.5**halvings, x))
    for done in range(int(halvings.amax())):
        unfinished = (halvings > done)[..., None, None]
        factor = result.where(unfinished, 0)  # A finished matrix might overflow if squared, and spoil its gradient.
        result = (factor @ factor).where(unfinished, result)
    return result.to(input.dtype)
