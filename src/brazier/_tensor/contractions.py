"""`einsum` and the other products that sum over named dimensions. Each comes down to batched matrix products."""

from __future__ import annotations

import collections
import functools
import math
import re
import string
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from brazier._core import dtypes
from brazier._core.errors import ShapeError
from brazier._core.shapes import Shape, wrap_dim
from brazier._tensor.base import TensorBase, require_tensor
from brazier._tensor.keywords import common_keywords
from brazier._tensor.shaping import spread

if TYPE_CHECKING:
    from brazier._tensor.tensor import Tensor

#: A letter for each dimension. Those under an ellipsis get characters that an equation cannot have.
Labels = str
_TERM = re.compile(r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*")
_LETTERS = string.ascii_uppercase + string.ascii_lowercase


def _spelled_out(term: str, count: int) -> Labels:
    return term.replace("...", "".join(chr(0x100 + n) for n in reversed(range(count))))


@functools.lru_cache(1 << 10)
def _parse(equation: str, *shapes: Shape) -> tuple[list[Labels], Labels]:
    """The labels of each operand, and of the result."""

    def refuse(reason: str) -> ShapeError:
        return ShapeError(f"einsum: {equation!r} does not fit {[tuple(shape) for shape in shapes]}: {reason}.")

    left, arrow, right = equation.replace(" ", "").partition("->")
    terms = left.split(",")
    if len(terms) != len(shapes) or not all(map(_TERM.fullmatch, [*terms, right])):
        raise refuse("write one term for each operand, of letters and at most one `...`")
    hidden = [len(shape) - len(term.replace("...", "")) for term, shape in zip(terms, shapes, strict=True)]
    if any(count < 0 or (count and "..." not in term) for term, count in zip(terms, hidden, strict=True)):
        raise refuse("write one letter for each dimension")
    inputs = list(map(_spelled_out, terms, hidden))
    sizes: dict[str, int] = {}
    for labels, shape in zip(inputs, shapes, strict=True):
        for label, size in zip(labels, shape, strict=True):
            if size != shape[labels.index(label)] or (size != 1 and sizes.setdefault(label, size) != size):
                raise refuse(f"the sizes of {label if label in _LETTERS else '...'} differ")
    if not arrow:
        right = "..." + "".join(sorted(label for label in left if label in _LETTERS and left.count(label) == 1))
    output = _spelled_out(right, max(hidden))
    if len(set(output)) != len(output) or not set(output) <= set("".join(inputs)):
        raise refuse("each letter of the result must appear once there, and in some operand")
    return inputs, output


def _simplified(x: Tensor, labels: Labels, needed: Labels) -> tuple[Tensor, Labels]:
    """Takes the diagonal of repeated labels, and sums over those that nothing else needs."""
    for label, count in collections.Counter(labels).items():
        for _ in range(count - 1):
            x = x.diagonal(0, labels.index(label), labels.index(label, labels.index(label) + 1))
            labels = labels.replace(label, "", 2) + label
    if summed := [dim for dim, label in enumerate(labels) if label not in needed]:
        x, labels = x.sum(summed), "".join(label for label in labels if label in needed)
    return x, labels


def _arranged(x: Tensor, labels: Labels, *groups: Labels) -> Tensor:
    """`x` with one dimension for each group of labels."""
    sizes = dict(zip(labels, x.shape, strict=True))
    ordered = x.permute([labels.index(label) for group in groups for label in group])
    return ordered.view([math.prod(sizes[label] for label in group) for group in groups])


def _joined(a: Tensor, ours: Labels, b: Tensor, theirs: Labels, needed: Labels) -> tuple[Tensor, Labels]:
    """The product of two operands, summed over the labels that they share and that are not needed later."""
    batch = "".join(label for label in ours if label in theirs and label in needed)
    inner = "".join(label for label in ours if label in theirs and label not in needed)
    rows = "".join(label for label in ours if label not in theirs)
    columns = "".join(label for label in theirs if label not in ours)
    sizes = dict(zip(ours, a.shape, strict=True))
    sizes |= {label: size for label, size in zip(theirs, b.shape, strict=True) if size != 1 or label not in ours}
    if inner:
        a = a.expand([sizes[label] if label in inner else -1 for label in ours])
        b = b.expand([sizes[label] if label in inner else -1 for label in theirs])
    left, right = _arranged(a, ours, *batch, rows, inner), _arranged(b, theirs, *batch, inner, columns)
    labels = batch + rows + columns
    return (left @ right if inner else left * right).view([sizes[label] for label in labels]), labels


def _from_sublists(args: tuple[Any, ...]) -> tuple[str, tuple[Any, ...]]:
    terms = ["".join("..." if n is ... else _LETTERS[n] for n in labels) for labels in (*args[1::2], args[-1])]
    return ",".join(terms[:-1]) + f"->{terms[-1]}" * (len(args) % 2), args[: len(args) // 2 * 2 : 2]


def einsum(*args: Any) -> Tensor:
    """`einsum("bij,bjk->bik", a, b)`: a product, summed over the labels that the result lacks.

    Operands are joined from left to right. `einsum(a, [0, 1], b, [1, 2], [0, 2])` labels by numbers instead.
    """
    if len(args) < 2:
        raise ValueError("einsum: give an equation and at least one operand.")
    equation, operands = (args[0], spread(args[1:])) if isinstance(args[0], str) else _from_sublists(args)
    for x in operands:
        require_tensor("einsum", x)
    inputs, output = _parse(equation, *[x.shape for x in operands])
    result, labels = _simplified(operands[0], inputs[0], "".join(inputs[1:]) + output)
    for position in range(1, len(operands)):
        needed = "".join(inputs[position + 1 :]) + output
        other, theirs = _simplified(operands[position], inputs[position], labels + needed)
        if other.dtype is not result.dtype and not (other.dtype.is_inexact and result.dtype.is_inexact):
            common = dtypes.promote_types(other.dtype, result.dtype)  # A sum has widened the integers of one.
            result, other = result.to(common), other.to(common)
        result, labels = _joined(result, labels, other, theirs, needed)
    return result.permute([labels.index(label) for label in output])


@common_keywords
def tensordot(a: Tensor, b: Tensor, dims: int | Sequence[Sequence[int]] | Tensor = 2) -> Tensor:
    """The product, summed over the last `dims` of `a` and the first of `b`, or over two lists of dimensions."""
    how: Any = (dims.item() if dims.numel() == 1 else dims.tolist()) if isinstance(dims, TensorBase) else dims
    first, second = (range(-how, 0), range(how)) if isinstance(how, int) else (spread((each,)) for each in how)
    if len(first) != len(second) or (isinstance(how, int) and not 0 <= how <= min(a.ndim, b.ndim)):
        raise ShapeError(f"tensordot: dims={how} must name as many dimensions of {tuple(a.shape)} as {tuple(b.shape)}.")
    ours, theirs = _LETTERS[: a.ndim], list(_LETTERS[a.ndim : a.ndim + b.ndim])
    for own, other in zip(first, second, strict=True):
        theirs[wrap_dim("tensordot", other, b.ndim)] = ours[wrap_dim("tensordot", own, a.ndim)]
        if a.shape[own] != b.shape[other] and 1 not in (a.shape[own], b.shape[other]):
            raise ShapeError(
                f"tensordot: dimension {own} of {tuple(a.shape)} and {other} of {tuple(b.shape)} differ in size."
            )
    return _joined(a, ours, b, "".join(theirs), "")[0]


@common_keywords
def inner(input: Tensor, other: Tensor) -> Tensor:
    """The product, summed over the last dimension of both."""
    if input.shape and other.shape and input.shape[-1] != other.shape[-1]:
        raise ShapeError(f"inner: the last sizes of {tuple(input.shape)} and {tuple(other.shape)} must be equal.")
    return tensordot(input, other, ([-1], [-1])) if input.shape and other.shape else input * other


@common_keywords
def kron(input: Tensor, other: Tensor) -> Tensor:
    """The Kronecker product: a block `other`, scaled, for each element of `input`."""
    rank = max(input.ndim, other.ndim)
    ours, theirs = ((*[1] * (rank - x.ndim), *x.shape) for x in (input, other))
    blocks = input.view([n for size in ours for n in (size, 1)]) * other.view([n for size in theirs for n in (1, size)])
    return blocks.view([m * n for m, n in zip(ours, theirs, strict=True)])
