"""The forward pass of large problems on warpgroups, which keeps the tensor cores busy during the softmax.

A block stays on its processor and takes one tile of queries after another. Its first warpgroup only fetches. In each
step, the others start two products: the scores of the next keys, and the mix of the last step's values. They take
the softmax of the first while the second runs, also across the end of a tile. They start their products in turns, so
that one's softmax falls beside the other's products.
"""

from typing import Any

from brazier import _lang as lang
from brazier._core import dtypes
from brazier._core.shapes import numel
from brazier._core.sizes import Extent, ceil_div
from brazier._kernels.gpu.attention import scores
from brazier._kernels.gpu.attention.mapped import MappedTiles
from brazier._kernels.gpu.attention.scores import Operand, Problem
from brazier._kernels.gpu.panels import Panels
from brazier._kernels.gpu.tiles import arrive_for_warp
from brazier._kernels.launch import Strided
from brazier._lang import Expr, Value

#: The stages for queries, keys and values. Values are used a step later than their keys, and so stay longer.
_STAGES = (2, 2, 3)
#: A row's peak moves only when a score passes it by so much. So the sums seldom have to fade.
_SLACK = 4.0
#: The rounding of a greater peak is no longer small beside 1, as `exp2` takes it.
_HUGE = float(1 << 20)


class _Ring(MappedTiles):
    """The tiles of one operand, which the copy engine fills in order. They are named by their number."""

    def add_gates(self) -> None:
        """They come after all tiles, which have to be aligned."""
        self.filled = lang.allocate(dtypes.uint64, 2 * self.stages)
        self.emptied = self.filled + self.stages

    def open(self, readers: int) -> None:
        for stage in range(self.stages):
            lang.open_gate(self.filled + stage, 1)
            lang.open_gate(self.emptied + stage, readers)

    def tile(self, number: Expr) -> Panels:
        return self.panels(lang.split(number, self.stages)[1])

    def fill(self, number: Expr, batch: list[Expr], line: Expr) -> None:
        laps, stage = lang.split(number, self.stages)
        lang.await_phase(self.emptied + stage, laps & 1 ^ 1)
        lang.arrive(self.filled + stage, self.nbytes)
        self.fetch(stage, self.filled + stage, batch, line)

    def wait(self, number: Expr) -> None:
        laps, stage = lang.split(number, self.stages)
        lang.await_phase(self.filled + stage, laps & 1)

    def release(self, number: Expr) -> None:
        arrive_for_warp(self.emptied + lang.split(number, self.stages)[1])


def shares(problem: Problem) -> Extent:
    """The equal shares of work. Under a causal mask, a share is a late tile of queries and an early one."""
    return numel(problem.batch) * ceil_div(problem.queries, problem.owned << problem.causal)


class _Route:
    """The tiles that this block takes."""

    def __init__(self, problem: Problem, blocks: Expr) -> None:
        self.problem, self.blocks, self.tiles = problem, blocks, lang.pieces(problem.queries, problem.owned)
        self.shares = lang.pieces(self.tiles, 1 + problem.causal)
        self.length = lang.pieces(numel(problem.batch) * self.shares - lang.special("task"), blocks) << problem.causal

    def __getitem__(self, number: Expr) -> tuple[list[Expr], Expr, Expr]:
        """The batch item, the first query and the end of the keys. That is 0 for the middle tile's second turn."""
        problem = self.problem
        item, share = lang.split(lang.special("task") + (number >> problem.causal) * self.blocks, self.shares)
        batch, late = lang.unravel(item, problem.batch), self.tiles - 1 - share
        if not problem.causal:
            return batch, share * problem.owned, problem.keys
        is_second = (number & 1) == 1
        first = lang.where(is_second, share, late) * problem.owned
        stop = lang.minimum(problem.keys, first + problem.owned)
        return batch, first, lang.where(is_second & (share == late), 0, stop)


@lang.function
def _fetch(problem: Problem, route: _Route, rings: list[_Ring]) -> None:
    queries, keys, values = rings
    tile = step = lang.constant(0, dtypes.int32)
    for number in range(route.length):
        batch, first, stop = route[number]
        if stop > 0:
            queries.fill(tile, batch, first)
            tile += 1
        for key in range(0, stop, problem.streamed):
            keys.fill(step, batch, key)
            values.fill(step, batch, key)
            step += 1


@lang.function
def _scores(problem: Problem, dots: Value, scale: Value, mask: Any, batch: list[Expr], first: Expr, key: Expr) -> Any:
    """The scores, but for a positive gain. That joins the subtraction of the peak, unless a bias comes between."""
    fragments, gain = scores.unpacked(dots), scale * scores.unit(mask)
    if mask is not None:
        return scores.scores_of(problem, fragments, scale, mask, batch, first, key, False)[0], 1.0
    if not gain > 0.0:
        fragments, gain = [[x * gain for x in fragments[0]]], lang.convert(1.0, gain.dtype)
    return scores.scores_of(problem, fragments, None, mask, batch, first, key, False)[0], gain


@lang.function
def _softmax(state: list[Value], line: list[Value], gain: Any, mask: Any) -> tuple[list[Value], list[Value], Value]:
    """The next state, the weights of the scores, and the factor by which all earlier weights fade."""
    (earlier, total), top = state, scores.greatest(line) * gain
    peak = lang.where(top > earlier + _SLACK, top, earlier)
    shift = scores.shift_for(peak)
    if mask is None and max(abs(shift[0]), abs(shift[2])) > _HUGE:
        line, gain = [x * gain for x in line], 1.0
    fade, weights = scores.weight(earlier - shift, mask), [scores.weight(lang.fma(x, gain, -shift), mask) for x in line]
    return [peak, sum(weights, total * fade)], weights, fade


@lang.function
def _attend(
    problem: Problem, route: _Route, rings: list[_Ring], turns: Any, scale: Value, mask: Any, out: Any, logs: Any
) -> None:
    (queries, keys, values), group = rings, lang.uniform(lang.special("thread") >> 7) - 1
    groups, dtype = problem.warps // 4, values.shared.dtype
    unset, nothing = (lang.constant(0, dtypes.float32, n // 2) for n in (problem.streamed, values.shape[1]))
    mixed, state = nothing, scores.unstarted()
    lefts = scores.as_lefts(scores.unpacked(unset)[0], dtype)
    tile = step = lang.constant(0, dtypes.int32)
    # The number of the tile that `mixed` belongs to, and whether it has a first product yet.
    mixing: Expr = lang.constant(0, route.length.dtype)
    has_mixed: Expr = lang.constant(False, dtypes.bool_)

    def mix() -> Value:
        """In the very first step there are no values yet. That result is dropped."""
        rights = values.tile(step + (values.stages - 1)).slabs(lines_are_rows=False)
        return lang.multiply_tiles(mixed, lefts, rights, has_mixed)

    def finish(state: Any) -> None:
        batch, first, _ = route[mixing]
        scores.finish(problem, out, logs, mask, batch, first, [state], scores.unpacked(mixed))

    for number in range(route.length):
        batch, first, stop = route[number]
        if stop > 0:
            queries.wait(tile)
        for key in range(0, stop, problem.streamed):
            keys.wait(step)
            lang.await_phase(turns + group, step & 1 ^ (group == 0))
            own = queries.tile(tile).slabs(group * 64, lines_are_rows=True, depth=queries.depth)
            dots = lang.multiply_tiles(unset, own, keys.tile(step).slabs(lines_are_rows=True, depth=keys.depth), False)
            mixed = mix()
            arrive_for_warp(turns + lang.where(group == groups - 1, 0, group + 1))
            (dots,) = lang.await_products(1, [dots])
            keys.release(step)
            line, gain = _scores(problem, dots, scale, mask, batch, first, key)
            before = state
            state = [lang.where(key == 0, *pair) for pair in zip(scores.unstarted(), state, strict=True)]
            state, weights, fade = _softmax(state, line, gain, mask)
            # The assembler moves a wait for products up to the last branch. The wait for values is one.
            weights = lang.settled(weights)
            values.wait(step)
            mixed, *weights = lang.await_products(0, [mixed, *weights])
            if step > 0:
                values.release(step - 1)
            lefts = scores.as_lefts(weights, dtype)
            if (key == 0) & (step > 0):
                finish(before)
            if (fade[0] != 1.0) | (fade[2] != 1.0):
                mixed = scores.packed([[x * fade for x in scores.unpacked(mixed)[0]]])
            step, mixing, has_mixed = step + 1, number, key > 0
        if stop > 0:
            queries.release(tile)
            tile += 1
    (mixed,) = lang.await_products(0, [mix()])
    finish(state)


@lang.kernel
def pipelined_attention(
    problem: Problem, operands: tuple[Operand, ...], blocks: Expr, scale: Expr, mask: Any, out: Operand, logs: Strided
) -> None:
    """There must be a share for each of the `blocks`, and at least one key."""
    thread, groups = lang.special("thread"), problem.warps // 4
    sizes = zip(operands, (problem.owned, problem.streamed, problem.streamed), _STAGES, strict=True)
    rings = [_Ring(*each) for each in sizes]
    for ring in rings:
        ring.add_gates()
    turns = lang.allocate(dtypes.uint64, groups)
    if thread == 0:
        for ring in rings:
            ring.open(problem.warps)
        for group in lang.unroll(groups):
            lang.open_gate(turns + group, 4)
    lang.barrier()
    route = _Route(problem, blocks)
    if lang.uniform(thread >> 7) == 0:
        lang.limit_registers(24 if groups == 2 else 32, grows=False)
        lang.await_earlier_kernels()
        if thread == 0:
            _fetch(problem, route, rings)
    else:
        lang.limit_registers(240 if groups == 2 else 160, grows=True)
        lang.await_earlier_kernels()
        _attend(problem, route, rings, turns, lang.convert(scale, dtypes.float32), mask, out, logs)
