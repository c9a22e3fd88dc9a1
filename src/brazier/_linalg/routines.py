"""What NumPy lacks of LAPACK, on batches of arrays: LU, LDL, triangular solves, and saying which matrix failed.

Pivots and `info` count from 1, as LAPACK's do.
"""

from __future__ import annotations

import contextlib
import math

import numpy as np

from brazier._ops.op import Array

#: Larger triangles are halved, so that matrix products do most of the work.
_SMALL_TRIANGLE = 64
#: Bunch and Kaufman's threshold, which bounds the growth of elements best.
_PIVOT_THRESHOLD = (1 + math.sqrt(17)) / 8


def _diagonals(a: Array) -> Array:
    return np.diagonal(a, 0, -2, -1)


def _pivot_size(a: Array) -> Array:
    return abs(a.real) + abs(a.imag)


def _first(failed: Array) -> Array:
    """The position of the first True along the last axis, from 1, or 0 if there is none."""
    passed = np.logical_and.accumulate(~failed, -1).sum(-1)
    return np.where(failed.any(-1), passed + 1, 0).astype(np.int32)


def _back_substitute(a: Array, b: Array) -> Array:
    size = a.shape[-1]
    if size == 1:
        return b / a
    if size <= _SMALL_TRIANGLE and _diagonals(a).all():
        return np.linalg.solve(a, b)  # An upper triangle is its own LU factor, so this only substitutes.
    half = size // 2
    bottom = _back_substitute(a[..., half:, half:], b[..., half:, :])
    top = _back_substitute(a[..., :half, :half], b[..., :half, :] - a[..., :half, half:] @ bottom)
    return np.concatenate([top, bottom], -2)


def solve_triangular(a: Array, b: Array, *, upper: bool, unit: bool = False) -> Array:
    """Reads only one triangle of `a`. A zero on the diagonal gives infinities, not an error."""
    if not upper:
        return solve_triangular(a[..., ::-1, ::-1], b[..., ::-1, :], upper=True, unit=unit)[..., ::-1, :]
    return _back_substitute(np.triu(a, 1) + np.eye(a.shape[-1]) if unit else np.triu(a), b)


def lu_factor(a: Array, *, pivot: bool = True) -> tuple[Array, Array, Array]:
    """The packed factors, the pivots and `info`."""
    *batch, rows, columns = a.shape
    steps = min(rows, columns)
    work = a.reshape(math.prod(batch), rows, columns).copy()
    every = np.arange(len(work))
    pivots = np.tile(np.arange(steps, dtype=np.int32), (len(work), 1))

    def eliminate(start: int, middle: int, stop: int) -> None:
        """Applies the finished columns `start:middle` to the columns `middle:stop`."""
        done, next_ = slice(start, middle), slice(middle, stop)
        work[:, done, next_] = solve_triangular(work[:, done, done], work[:, done, next_], upper=False, unit=True)
        work[:, middle:, next_] -= work[:, middle:, done] @ work[:, done, next_]

    def factor(start: int, stop: int) -> None:
        if stop - start > 1:
            middle = (start + stop) // 2
            factor(start, middle)
            eliminate(start, middle, stop)
            factor(middle, stop)
            return
        if pivot:
            chosen = pivots[:, start] = start + _pivot_size(work[:, start:, start]).argmax(-1)
            work[every, chosen], work[:, start] = work[:, start].copy(), work[every, chosen]
        head = work[:, start, start, None]
        work[:, stop:, start] /= np.where(head == 0, 1, head)

    if work.size:
        factor(0, steps)
        eliminate(0, steps, columns)
    packed = work.reshape(a.shape)
    return packed, pivots.reshape(*batch, steps) + 1, _first(_diagonals(packed) == 0)


def row_order(pivots: Array, rows: int) -> Array:
    """For each row of `L @ U`, the row of the matrix that it is."""
    swaps = pivots.reshape(math.prod(pivots.shape[:-1]), pivots.shape[-1]) - 1
    order, every = np.tile(np.arange(rows), (len(swaps), 1)), np.arange(len(swaps))
    for row, other in enumerate(swaps.T):
        order[every, other], order[:, row] = order[:, row].copy(), order[every, other]
    return order.reshape(*pivots.shape[:-1], rows)


def solve(a: Array, b: Array) -> tuple[Array, Array]:
    """The solution and `info`. A singular matrix spoils only its own solution."""
    with contextlib.suppress(np.linalg.LinAlgError):
        return np.linalg.solve(a, b), np.zeros(a.shape[:-2], np.int32)
    singular = np.linalg.slogdet(a).sign == 0
    spoiled = singular[..., None, None]
    solution = np.where(spoiled, np.nan, np.linalg.solve(np.where(spoiled, np.eye(a.shape[-1]), a), b))
    return solution, np.where(singular, abs(_diagonals(lu_factor(a)[0])).argmin(-1) + 1, 0).astype(np.int32)


def invert(a: Array) -> tuple[Array, Array]:
    return solve(a, np.eye(a.shape[-1]))


def cholesky(a: Array) -> tuple[Array, Array]:
    """The lower factor and `info`."""
    try:
        lower = np.linalg.cholesky(a)
    except np.linalg.LinAlgError:
        lower = np.tril(a)
        for k in range(a.shape[-1]):
            column = lower[..., k:, k] - np.matmul(lower[..., k:, :k], lower[..., k, :k, None].conj())[..., 0]
            lower[..., k:, k] = column / np.sqrt(column[..., :1].real)
    return lower, _first(~(_diagonals(lower).real > 0))


def cholesky_solve(lower: Array, b: Array) -> Array:
    return solve_triangular(lower.mT.conj(), solve_triangular(lower, b, upper=False), upper=True)


def _mirrored(a: Array, hermitian: bool) -> Array:
    return a.T.conj() if hermitian else a.T


def _filled(a: Array, hermitian: bool) -> Array:
    """The symmetric or Hermitian matrix whose lower triangle is that of `a`."""
    below = np.tril(a, -1)
    return below + _mirrored(below, hermitian) + np.diag(a.diagonal().real if hermitian else a.diagonal())


def _ldl_pivot(rest: Array) -> tuple[int, int]:
    """The width of the next diagonal block, and the row to move into its last place."""
    column = _pivot_size(rest[:, 0])
    if len(rest) == 1 or not column[0] < _PIVOT_THRESHOLD * column[1:].max():
        return 1, 0
    row = 1 + column[1:].argmax()
    largest_in_row = np.delete(_pivot_size(rest[row]), row).max()
    if column[0] * largest_in_row >= _PIVOT_THRESHOLD * column[row] ** 2:
        return 1, 0
    return 1 if _pivot_size(rest[row, row]) >= _PIVOT_THRESHOLD * largest_in_row else 2, row


def ldl_factor(a: Array, *, hermitian: bool) -> tuple[Array, Array, Array]:
    """The packed factors, the pivots and `info`. Both pivots of a block of two rows are negative."""
    packed, pivots = np.empty_like(a), np.empty(a.shape[:-1], np.int32)
    for index in np.ndindex(a.shape[:-2]):
        work, k = _filled(a[index], hermitian), 0
        while k < len(work):
            rest = work[k:, k:]
            width, row = _ldl_pivot(rest)
            pair = [width - 1, row]
            rest[pair] = rest[pair[::-1]]
            rest[:, pair] = rest[:, pair[::-1]]
            if rest[:width, :width].any():
                multipliers = solve(rest[:width, :width].T, rest[width:, :width].T)[0].T
                rest[width:, width:] -= multipliers @ rest[:width, width:]
                rest[width:, :width] = multipliers
            pivots[index][k : k + width] = (k + row + 1) * (1 if width == 1 else -1)
            k += width
        packed[index] = np.tril(work)
    return packed, pivots, _first((_diagonals(packed) == 0) & (pivots > 0))


def ldl_solve(packed: Array, pivots: Array, b: Array, *, hermitian: bool) -> Array:
    """The operands have the same batch shape."""
    solution = b.copy()
    for index in np.ndindex(b.shape[:-2]):
        factors, swaps, x = packed[index], pivots[index], solution[index]
        blocks, start = [], 0
        while start < len(swaps):
            stop = min(start + (1 if swaps[start] > 0 else 2), len(swaps))
            blocks.append((slice(start, stop), slice(stop, None), [stop - 1, abs(swaps[start]) - 1]))
            start = stop
        for block, below, pair in blocks:
            x[pair] = x[pair[::-1]]
            x[below] -= factors[below, block] @ x[block]
            x[block] = solve(_filled(factors[block, block], hermitian), x[block])[0]
        for block, below, pair in reversed(blocks):
            x[block] -= _mirrored(factors[below, block], hermitian) @ x[below]
            x[pair] = x[pair[::-1]]
    return solution
