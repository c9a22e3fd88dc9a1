"""A backward pass as plain data, and as one op.

Since gradient rules never read data, a tape's structure decides all that its backward pass does. So the pass is
recorded as a single op, and its rules run once, when the trace is planned.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from brazier._core.dtypes import DType
from brazier._core.shapes import Size
from brazier._ops.chains import VIEW, Piece, gather_pieces
from brazier._ops.complex import conjugate
from brazier._ops.elementwise import cast
from brazier._ops.op import Call, Input, Op, Operand, Result
from brazier._ops.views import expand, full, sum_to

#: The shape and dtype of a tensor, or None for a Python number.
Outline = tuple[Size, DType] | None


class Step(NamedTuple):
    """One op of a tape. Steps are listed from the last op to the first."""

    #: None where the pass stops.
    op: Op | None
    attrs: tuple[Any, ...]
    inputs: tuple[Outline, ...]
    outputs: tuple[tuple[Size, DType], ...]
    #: For each input, the step that made it, or None if it needs no gradient.
    sources: tuple[int | None, ...]
    #: The operands that were saved, numbered as in `Op.saves`.
    saved: tuple[int, ...]
    #: Whether the gradient of this step's result is one that the caller asked for.
    wanted: bool


def _call(step: Step, saved: Iterator[Input], like: Operand) -> Call:
    given = {position: next(saved) for position in step.saved}

    def operand(position: int, outline: Outline) -> Input:
        if position in given:
            return given[position]
        if outline is None:
            return float("nan")
        shape, dtype = outline
        return expand(full(like, (), float("nan") if dtype.is_floating_point else 0, dtype), shape)

    inputs = [operand(position, outline) for position, outline in enumerate(step.inputs)]
    outputs = [operand(-1 - position, outline) for position, outline in enumerate(step.outputs)]
    return Call(inputs, outputs, [source is not None for source in step.sources])


def _by_inputs(op: Op, call: Call, grad: Operand, attrs: tuple[Any, ...]) -> Sequence[Any]:
    if grad.dtype.is_complex and op.is_holomorphic:
        return list(map(conjugate, op.gradient(call, conjugate(grad), *attrs)))
    return op.gradient(call, grad, *attrs)


def _send(step: Step, by_inputs: Sequence[Any], pending: list[list[Piece]]) -> None:
    for source, outline, by_input in zip(step.sources, step.inputs, by_inputs, strict=True):
        if source is not None and outline is not None and by_input is not None:
            pending[source].append(((), cast(sum_to(by_input, outline[0]), outline[1])))


def propagate(
    steps: Sequence[Step],
    seeds: Sequence[tuple[int, Operand]],
    saved: Iterable[Input],
    intercept: dict[int, Callable[[Any], Any]] | None = None,
    custom: dict[int, Callable[[Any], Sequence[Any]]] | None = None,
) -> list[Any]:
    """Runs the gradient rules. Returns the wanted gradients, in the order of their steps.

    `seeds` gives the gradient that some steps start with, and `intercept` may replace a step's summed gradient.
    `custom` has the rules of calls with several results. Each result is a step whose attribute is its position.
    """
    pending: list[list[Piece]] = [[] for _ in steps]
    for position, seed in seeds:
        pending[position].append(((), seed))
    remaining, results, intercept = iter(saved), [], intercept or {}
    for position, step in enumerate(steps):
        pieces, pending[position] = pending[position], []
        if custom and position in custom:
            _send(step, custom[position](pieces), pending)
            continue
        if step.op is VIEW and len(pieces) == 1 and not step.wanted and position not in intercept:
            pending[step.sources[0]].append((step.attrs[0] + pieces[0][0], pieces[0][1]))  # type: ignore[index]
            continue
        grad = gather_pieces(step.outputs[0][0], pieces) if pieces else None
        if grad is not None and position in intercept:
            grad = intercept[position](grad)
        if step.wanted:
            results.append(grad)
        if grad is None or step.op is None:
            for _ in step.saved:
                next(remaining)
        elif step.op is VIEW or (custom and step.sources[0] in custom):
            pending[step.sources[0]].append((step.attrs[0], grad))  # type: ignore[index]
        else:
            _send(step, _by_inputs(step.op, _call(step, remaining, grad), grad, step.attrs), pending)
    return results


class Backward(Op):
    """`backward(*seeds, *saved)`: a tape's wanted gradients. The attributes are its steps, and the seeded ones."""

    returns_list = True
    differentiable = False

    def infer(self, *args: Any) -> list[Result]:
        return [step.outputs[0] for step in args[-2] if step.wanted]

    def decompose(self, *args: Any) -> Any:
        *operands, steps, seeded = args
        # A rule that has its op's result may compare it with an input, as that of `amax` does.
        compares = [min(step.saved) < 0 for step in steps for _ in step.saved]
        given = zip(operands[len(seeded) :], compares, strict=True)
        saved = (x._recalled(exactly=exactly) if isinstance(x, Operand) else x for x, exactly in given)
        grads = propagate(steps, list(zip(seeded, operands, strict=False)), saved)
        pairs = zip(grads, self.infer(*args), strict=True)
        return [full(operands[0], shape, 0, dtype) if grad is None else grad for grad, (shape, dtype) in pairs]


BACKWARD = Backward("backward")
