"""Matrix products. All of them, and all convolutions, come down to one primitive: `contract`."""

from __future__ import annotations

from typing import Any, NamedTuple

from brazier._core.errors import ShapeError
from brazier._core.shapes import Order, Shape, broadcast_shapes, broadcasts_to, inverse_permutation, numel
from brazier._ops.elementwise import Gradients, cast
from brazier._ops.op import Array, Call, Op, Operand, Result
from brazier._ops.promotion import require_same_dtype
from brazier._ops.reductions import sum_over
from brazier._ops.views import expand, full, permute, reshape, transpose, unsqueeze


class Roles(NamedTuple):
    """How many dimensions of a contraction play each part. The operands' remaining dimensions are summed over."""

    batch: int
    rows: int
    columns: int
    #: The order to store the result in, if not row-major. It must end with the last column dimension.
    order: Order | None = None

    def split(self, a: Shape, b: Shape) -> tuple[Shape, Shape, Shape, Shape]:
        """The batch, row, column and summed sizes."""
        rows_end = self.batch + self.rows
        return a[: self.batch], a[self.batch : rows_end], b[self.batch : self.batch + self.columns], a[rows_end:]


class Contract(Op):
    """(batch, rows, inner) with (batch, columns, inner) gives (batch, rows, columns). Each is any number of dims.

    The result has the dtype that sums are kept in, so that work which follows it sees no rounding.
    """

    saves = ((1,), (0,))

    def infer(self, a: Any, b: Any, roles: Roles) -> Result:
        batch, rows, columns, _ = roles.split(a.shape, b.shape)
        return (*batch, *rows, *columns), b.dtype.widened

    def reference(self, a: Array, b: Array, roles: Roles) -> Array:
        batch, rows, columns, inner = roles.split(a.shape, b.shape)
        left, right = (x.reshape(numel(batch), numel(own), numel(inner)) for x, own in ((a, rows), (b, columns)))
        return (left @ right.swapaxes(1, 2)).reshape((*batch, *rows, *columns))

    def gradient(self, call: Call, grad: Operand, roles: Roles) -> Gradients:
        a, b = call.inputs
        batch, rows, columns, _ = roles
        inner = len(a.shape) - batch - rows
        grad = cast(grad, b.dtype)
        by_a = by_b = None
        if call.needs[0]:
            by_a = contract(grad, _rotate(b, batch, columns), Roles(batch, rows, inner))
        if call.needs[1]:
            by_b = contract(_rotate(grad, batch, rows), _rotate(a, batch, rows), Roles(batch, columns, inner))
        return by_a, by_b


CONTRACT = Contract("contract")


def _rotate(x: Operand, start: int, count: int) -> Any:
    """Moves `count` dimensions from `start` to the end."""
    return permute(x, (*range(start), *range(start + count, len(x.shape)), *range(start, start + count)))


def contract_by_summing(a: Operand, b: Operand, roles: Roles) -> Any:
    """A contraction as a product and a sum, which is the faster way when there is little to reuse."""
    batch, rows, columns, inner = roles.split(a.shape, b.shape)
    left = reshape(cast(a, a.dtype.widened), (*batch, *rows, *[1] * len(columns), *inner))
    right = reshape(cast(b, b.dtype.widened), (*batch, *[1] * len(rows), *columns, *inner))
    rank = len(left.shape)
    return sum_over(left * right, tuple(range(rank - len(inner), rank)), keepdim=False)


def contract(a: Operand, b: Operand, roles: Roles) -> Any:
    """`CONTRACT`, or simpler ops for the cases that a matrix kernel should not see."""
    batch, rows, columns, inner = roles.split(a.shape, b.shape)
    if 0 in a.shape or 0 in b.shape:
        return full(a, (*batch, *rows, *columns), 0, a.dtype.widened)
    if not a.dtype.is_inexact or numel(inner) == 1 or (numel(rows) == 1 and numel(columns) == 1):
        return contract_by_summing(a, b, roles)
    if numel(columns) == 1:  # Kernels are vectorised along the columns.
        swapped = CONTRACT(b, a, attrs=(Roles(roles.batch, roles.columns, roles.rows),))
        return reshape(swapped, (*batch, *rows, *columns))
    return CONTRACT(a, b, attrs=(roles,))


def multiply_summing(a: Operand, b: Operand, shape: Shape) -> Any:
    """`a @ b`, summed over the batch dimensions that `shape` lacks, inside the product. The result is widened."""
    batch = broadcast_shapes("matmul", a.shape[:-2], b.shape[:-2])
    rank = len(batch)
    a, b = (reshape(x, (*[1] * (rank + 2 - len(x.shape)), *x.shape)) for x in (a, b))
    target = (*[1] * (rank + 2 - len(shape)), *shape)
    summed = [dim for dim in range(rank) if target[dim] == 1 and batch[dim] != 1]
    # A dimension that only `a` has is more rows: one large product, not a batch of small ones.
    rows = [dim for dim in range(rank) if dim not in summed and b.shape[dim] == 1]
    shared = [dim for dim in range(rank) if dim not in summed and dim not in rows]
    left = permute(expand(a, (*batch, *a.shape[-2:])), (*shared, *rows, rank, *summed, rank + 1))
    right = expand(b, (*[1 if dim in rows else batch[dim] for dim in range(rank)], *b.shape[-2:]))
    right = permute(right, (*rows, *shared, rank + 1, *summed, rank))
    product = contract(left, reshape(right, right.shape[len(rows) :]), Roles(len(shared), len(rows) + 1, 1))
    kept = [*shared, *rows]
    order = inverse_permutation([sorted(kept).index(dim) for dim in kept])
    return reshape(permute(product, (*order, len(kept), len(kept) + 1)), shape)


def _as_matrices(a: Operand, b: Operand) -> tuple[Any, Any]:
    return a if len(a.shape) > 1 else unsqueeze(a, 0), b if len(b.shape) > 1 else unsqueeze(b, 1)


def _product_shape(a: Shape, b: Shape) -> Shape:
    return (*broadcast_shapes("matmul", a[:-2], b[:-2]), a[-2], b[-1])


class Matmul(Op):
    saves = ((1,), (0,))

    def infer(self, a: Any, b: Any) -> Result:
        left, right = tuple(a.shape), tuple(b.shape)
        if not left or not right:
            raise ShapeError(f"matmul: cannot multiply {left} by {right}: both need a dimension. Use `*` for scalars.")
        right_rows = right[-2:][0]
        if left[-1] != right_rows:
            fix = "Did you mean `left @ right.mT`?" if left[-1] == right[-1] else f"Give right {left[-1]} rows."
            raise ShapeError(
                f"matmul: cannot multiply {left} by {right}: "
                f"left has {left[-1]} columns but right has {right_rows} rows. {fix}"
            )
        batch = broadcast_shapes(f"matmul of {left} by {right}", left[:-2], right[:-2])
        return (*batch, *left[-2:-1], *right[1:][-1:]), require_same_dtype("matmul", left=a, right=b)

    def flops(self, a: Any, b: Any) -> int:
        return 2 * numel(self.infer(a, b)[0]) * a.shape[-1]

    def decompose(self, a: Operand, b: Operand) -> Any:
        left, right = _as_matrices(a, b)
        product = multiply_summing(left, right, _product_shape(left.shape, right.shape))
        return cast(reshape(product, self.infer(a, b)[0]), a.dtype)

    def gradient(self, call: Call, grad: Operand) -> Gradients:
        a, b = call.inputs
        left, right = _as_matrices(a, b)
        grad = reshape(grad, _product_shape(left.shape, right.shape))
        by_a = reshape(multiply_summing(grad, transpose(right), left.shape), a.shape) if call.needs[0] else None
        by_b = reshape(multiply_summing(transpose(left), grad, right.shape), b.shape) if call.needs[1] else None
        return by_a, by_b


class Linear(Op):
    """`linear(x, weight, [bias])`."""

    saves = ((1,), (0,))

    def infer(self, x: Any, weight: Any, *bias: Any) -> Result:
        if len(weight.shape) != 2 or not x.shape or x.shape[-1] != weight.shape[1]:
            fix = "The weight must be (out_features, in_features), and the input (..., in_features)."
            if len(weight.shape) == 2 and x.shape:
                fix = f"Make the input's last dimension {weight.shape[1]}, or the layer's in_features {x.shape[-1]}."
            raise ShapeError(f"linear: the input is {tuple(x.shape)} and the weight is {tuple(weight.shape)}. {fix}")
        shape = (*x.shape[:-1], weight.shape[0])
        if bias and not broadcasts_to(bias[0].shape, shape):
            raise ShapeError(f"linear: the bias is {tuple(bias[0].shape)}, but should be ({weight.shape[0]},).")
        return shape, require_same_dtype("linear", input=x, weight=weight, **dict(zip(["bias"], bias, strict=False)))

    def flops(self, x: Any, weight: Any, *bias: Any) -> int:
        return 2 * numel(x.shape) * weight.shape[0]

    def decompose(self, x: Operand, weight: Operand, *bias: Operand) -> Any:
        product = contract(x, weight, Roles(0, len(x.shape) - 1, 1))
        return cast(product + bias[0] if bias else product, x.dtype)

    def gradient(self, call: Call, grad: Operand) -> Gradients:
        x, weight = call.inputs[:2]
        rows = Roles(0, len(x.shape) - 1, 1)
        by_x, by_weight = CONTRACT.gradient(Call((x, weight), (), call.needs), grad, rows)
        return (by_x, by_weight, grad)[: len(call.inputs)]


matmul = Matmul("matmul")
linear = Linear("linear")
