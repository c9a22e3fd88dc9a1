"""Attention for one query, whose speed is that of memory.

A block takes one part of the keys of one head. A few threads form a team that reads a key's line in whole vectors,
and each team keeps a running softmax of its own keys. Long caches are cut into parts, so that they fill the GPU.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

from brazier import _lang as lang
from brazier._core import dtypes
from brazier._core.shapes import Shape, numel
from brazier._core.sizes import ceil_div, current
from brazier._kernels.gpu.hardware import Gpu, all_multiples
from brazier._kernels.launch import Launch, Strided, launch
from brazier._kernels.target import Results, Routine
from brazier._lang import WARP, Expr, Pointer, Value, unroll
from brazier._ops.arithmetic import eq
from brazier._ops.elementwise import cast, where
from brazier._ops.reductions import AMAX, sum_over
from brazier._ops.transcendental import exp, log
from brazier._ops.views import RESHAPE, expand, narrow, reshape

_INFINITY = float("inf")
_THREADS = 128
#: A team asks for so many keys before it uses the first.
_TOGETHER = 4
#: From so many keys on, the most parts. With fewer keys, joining the parts takes longer than they save.
_PARTS = ((8192, 128), (1024, 16))


class _Problem(NamedTuple):
    batch: Shape
    keys: Expr
    parts: int
    #: Of the query and the keys, and of the values.
    depths: tuple[int, int]
    lanes: int
    #: The threads in a team.
    members: int


def _start(x: Strided, batch: list[Expr]) -> Pointer:
    return x.buffer + x.offset + lang.dot(batch, x.strides[: len(batch)])


def _team_sum(x: Value, members: int) -> Value:
    total = lang.fold_lanes(x, operator.add)
    for distance in [d for d in (16, 8, 4, 2, 1) if d < members]:
        total = total + lang.exchange(total, distance)
    return total


def _largest(values: Sequence[Value]) -> tuple[Value, Value]:
    """The maximum, and what to subtract from each so that nothing overflows."""
    peak = values[0]
    for x in values[1:]:
        peak = lang.intrinsic("fmax", peak, x)
    return peak, lang.where(peak == -_INFINITY, 0.0, peak)


@lang.kernel
def decode(
    problem: _Problem, operands: tuple[Strided, ...], scale: Expr, mask: Any, out: Strided, statistics: Strided
) -> None:
    """For each part, the mean of its values by their weights; and its highest score, and the weights' sum."""
    (key_depth, depth), lanes, thread = problem.depths, problem.lanes, lang.special("thread")
    teams, scale = _THREADS // problem.members, lang.convert(scale, dtypes.float32)
    (item, part), (team, member) = lang.split(lang.special("task"), problem.parts), lang.split(thread, problem.members)
    batch, share = lang.unravel(item, problem.batch), lang.pieces(problem.keys, problem.parts)
    stop = min(problem.keys, (part + 1) * share)

    def line(x: Strided, position: Expr, size: int, is_inside: Any) -> Value:
        place = position * x.strides[-2] + member * lanes
        return _start(x, batch).load(place, lanes, is_inside & (member < size // lanes)).to(dtypes.float32)

    query = line(operands[0], 0, key_depth, True)
    peak, total = lang.constant(-_INFINITY, dtypes.float32), lang.constant(0, dtypes.float32)
    mixed = lang.constant(0, dtypes.float32, lanes)
    for first in range(part * share, stop, _TOGETHER * teams):
        positions = [first + n * teams + team for n in unroll(_TOGETHER)]
        keys = [line(operands[1], at, key_depth, at < stop) for at in positions]
        values = [line(operands[2], at, depth, at < stop) for at in positions]
        scores = [_team_sum(query * key, problem.members) * scale for key in keys]
        if mask is not None:
            biases = [_start(mask, batch).load(at * mask.strides[-1], mask=at < stop) for at in positions]
            scores = [x + bias.to(dtypes.float32) for x, bias in zip(scores, biases, strict=True)]
        scores = [lang.where(at < stop, x, -_INFINITY) for at, x in zip(positions, scores, strict=True)]
        highest, shift = _largest([peak, *scores])
        fade, weights = lang.exp(peak - shift), [lang.exp(x - shift) for x in scores]
        peak, total, mixed = highest, sum(weights, total * fade), mixed * fade
        for weight, value in zip(weights, values, strict=True):
            mixed = lang.fma(weight, value, mixed)

    peaks, totals = lang.allocate(dtypes.float32, teams), lang.allocate(dtypes.float32, teams)
    sums = lang.allocate(dtypes.float32, _THREADS * lanes)
    if member == 0:
        peaks.store(team, peak)
    lang.barrier()
    overall, base = _largest([peaks.load(n) for n in unroll(teams)])
    factor = lang.exp(peak - base)
    sums.store(thread * lanes, mixed * factor)
    if member == 0:
        totals.store(team, total * factor)
    lang.barrier()
    whole = sum([totals.load(n) for n in unroll(teams)])
    for column in range(thread, depth, _THREADS):
        result = sum([sums.load(n * problem.members * lanes + column) for n in unroll(teams)])
        _start(out, batch).store(part * out.strides[-2] + column, lang.where(whole == 0.0, 0.0, result / whole))
    if thread < 2:
        _start(statistics, batch).store(part * statistics.strides[-2] + thread, lang.where(thread == 0, overall, whole))


def _lanes(x: Any) -> int:
    return 16 // x.dtype.itemsize


def _is_aligned(x: Any) -> bool:
    facts = [
        x.shape[-1],
        x.offset,
        *[stride for size, stride in zip(x.shape, x.strides[:-1], strict=False) if size != 1],
    ]
    return x.strides[-1] == 1 and all_multiples(facts, _lanes(x))


def _before_repeating(x: Any) -> Any:
    """Heads that several queries share are repeated by a reshape that strides cannot express. This undoes it."""
    is_copy = x.op is RESHAPE and x.root is None and x.inputs[0].shape[-2:] == x.shape[-2:]
    return x.inputs[0] if is_copy else x


class Decoding(Routine):
    """`(query, key, value, scale, [mask])`, with a mask of the scores' own shape. The attribute is the parts."""

    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu

    def attend(self, query: Any, key: Any, value: Any, scale: Any, *mask: Any) -> Any:
        """What `ATTENTION` gives for one query that sees all keys, or None if the operands do not suit the kernel."""
        rows, shared = query.shape[:-1], [_before_repeating(x) for x in (key, value)]
        if shared[0].shape[:-1] == shared[1].shape[:-1]:
            key, value = shared
        batch, keys = key.shape[:-2], key.shape[-2]
        query = reshape(query, (*batch, *query.shape[-2:]))
        fits = all(isinstance(x.shape[-1], int) and x.shape[-1] <= WARP * _lanes(x) for x in (key, value))
        if query.dtype is dtypes.float64 or not fits or not all(map(_is_aligned, (query, key, value))):
            return None
        biases = [reshape(expand(x, (*rows, keys)), (*batch, 1, keys)) for x in mask]
        most = next((parts for least, parts in _PARTS if keys >= least), 1)
        # Enough blocks for several rounds, so that a last one which is not full matters little.
        parts = min(most, 1 << ceil_div(32 * self._gpu.processors, current(numel(batch))).bit_length() - 1)
        out, statistics = self(query, key, value, scale, *biases, attrs=(parts,))
        peak, total = (narrow(statistics, len(batch) + 1, n, 1) for n in (0, 1))
        if parts > 1:
            out, peak, total = _joined(out, peak, total, (len(batch),))
        normalisers = where(eq(total, 0), _INFINITY, peak + log(total))
        return [reshape(cast(out, query.dtype), (*rows, value.shape[-1])), reshape(normalisers, rows)]

    def flops(self, nodes: Sequence[Any], parts: int) -> Shape:
        return (4, *nodes[1].shape)

    def results(self, query: Any, key: Any, value: Any, *args: Any) -> Results:
        parts = (*query.shape[:-2], args[-1])
        dtype = query.dtype if args[-1] == 1 else dtypes.float32
        return [((*parts, value.shape[-1]), dtype, None), ((*parts, 2), dtypes.float32, None)]

    def launches(
        self, nodes: Sequence[Any], operands: Sequence[Any], results: Sequence[Any], parts: int
    ) -> list[Launch]:
        (*batch, keys, key_depth), depth, lanes = nodes[1].shape, nodes[2].shape[-1], _lanes(nodes[0])
        members = max(4, 1 << (max(key_depth, depth) // lanes - 1).bit_length())
        problem = _Problem(tuple(batch), keys, parts, (key_depth, depth), lanes, members)
        arguments = (problem, tuple(operands[:3]), *(*operands, None)[3:5], *results)
        work = 4 * current(numel(nodes[1].shape))
        return [launch(decode, *arguments, tasks=numel(batch) * parts, work=work, threads=_THREADS)]


def _joined(means: Any, peaks: Any, totals: Any, dims: tuple[int]) -> tuple[Any, Any, Any]:
    peak = AMAX(peaks, attrs=(dims, True))
    weights = exp(peaks - where(eq(peak, -_INFINITY), 0, peak)) * totals
    total = sum_over(weights, dims)
    return sum_over(weights * means, dims) / where(eq(total, 0), 1, total), peak, total
