"""Gradient checkpointing: a block keeps only its inputs, and runs again in the backward pass."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from brazier._autodiff.custom import CallNode
from brazier._autodiff.modes import enable_grad
from brazier._autodiff.passes import boundary
from brazier._autodiff.tape import Node, tick
from brazier._core.mode import MODE
from brazier._ops.signature import Spec
from brazier._tensor import anomalies, autocasting
from brazier._tensor.base import alias, node_of, value_of, wrap
from brazier._tensor.custom_gradients import SavedTensor
from brazier._tensor.gradients import run_pass
from brazier._tensor.random import Generator, default_generator
from brazier._tensor.trees import map_leaves, tensors_in

__all__ = ["CheckpointError", "checkpoint", "checkpoint_sequential"]

Context = contextlib.AbstractContextManager[Any]


class CheckpointError(RuntimeError):
    """A checkpointed function did something else when it ran again."""


@contextlib.contextmanager
def _drawing_as(earlier: Generator | None) -> Iterator[None]:
    present = dict(vars(default_generator))
    vars(default_generator).update(vars(earlier or default_generator))
    try:
        yield
    finally:
        vars(default_generator).update(present if earlier else {})


class _Replay:
    """A call that is about to be made, with all that it takes to make it again."""

    def __init__(self, function: Callable[..., Any], arguments: Any, keeps_draws: bool, context: Context) -> None:
        self._function, self._context = function, context
        self._arguments = map_leaves(lambda x: SavedTensor(x, None), arguments)
        self._generator = copy.copy(default_generator) if keeps_draws else None
        self._autocast = autocasting.STATE.settings

    def run(self) -> Any:
        args, kwargs = map_leaves(SavedTensor.as_it_was, self._arguments, SavedTensor)
        modes = _drawing_as(self._generator), autocasting.using(self._autocast), anomalies.in_rule(False)
        with enable_grad(), modes[0], modes[1], modes[2], self._context:
            return self._function(*args, **kwargs)


class _CheckpointNode(CallNode):
    """Stands for the whole tape of a call. Its sources are all that the call used, arguments or not."""

    __slots__ = ("_replay",)

    def __init__(self, replay: _Replay, sources: dict[Node, Spec], specs: dict[int, Spec]) -> None:
        super().__init__(tuple(sources.values()), list(sources), specs)
        self._replay: _Replay | None = replay
        anomalies.note_origin(self, self.time - 1)

    def name(self) -> str:
        return "CheckpointBackward"

    def release(self) -> None:
        self._replay = None

    def rule(self, grads: Sequence[tuple[int, Any]]) -> Sequence[Any]:
        if not grads:
            return [None] * len(self.sources)
        if self._replay is None:
            raise RuntimeError(
                "backward: the inputs that checkpoint saved were freed by an earlier backward pass. "
                "Pass `retain_graph=True` to that pass."
            )
        # In one trace, the planner would merge the second run with the first, and store what both need. The cut also
        # ends the life of the previous block's intermediates before this one's begin.
        for device in {spec.device for spec in self.specs.values()}:
            device._backend.flush()
        outputs = tensors_in(self._replay.run())
        for position, spec in self.specs.items():
            found = outputs[position] if position < len(outputs) else None
            if found is None or (found.shape, found.dtype) != (spec.shape, spec.dtype) or node_of(found) is None:
                raise CheckpointError(
                    f"checkpoint: result {position} was {spec} and required grad, but differs when the function runs "
                    "again. It must not depend on anything that changes between the two passes."
                )
        roots, seeds = [outputs[position] for position, _ in grads], [grad for _, grad in grads]
        targets: Any = dict.fromkeys(self.sources)
        # The first run's tape is gone, but a tensor that the function kept from it may still lead there.
        by_source = run_pass("checkpoint", roots, seeds, targets, True, MODE.enabled, stops=True)
        return [by_source.get(source) for source in targets]


def checkpoint(
    function: Callable[..., Any],
    *args: Any,
    use_reentrant: bool | None = None,
    context_fn: Callable[[], tuple[Context, Context]] | None = None,
    preserve_rng_state: bool = True,
    determinism_check: str = "default",
    early_stop: bool = True,
    **kwargs: Any,
) -> Any:
    """`function(*args, **kwargs)`, without keeping its intermediate results for the backward pass.

    The second run has the first one's random numbers and autocast. `context_fn` gives a context manager for each run.
    Whatever `use_reentrant` is, gradients reach parameters that are not arguments, and `autograd.grad` works to any
    order. The results' shapes and dtypes are always checked, and a JIT device always leaves out what is not needed.
    """
    if determinism_check not in ("default", "none"):
        raise ValueError(f"checkpoint: determinism_check must be 'default' or 'none', not {determinism_check!r}.")
    first, second = context_fn() if context_fn else (contextlib.nullcontext(), contextlib.nullcontext())
    replay, start = _Replay(function, (args, kwargs), preserve_rng_state, second), tick()
    with first:
        returned = function(*args, **kwargs)
    outputs = tensors_in(returned) if MODE.enabled else []
    made = {
        position: node
        for position, x in enumerate(outputs)
        if (node := node_of(x)) is not None and node.time > start and node.signature is not None
    }
    if not made:
        return returned
    specs = {position: outputs[position]._spec for position in made}
    call, results = _CheckpointNode(replay, boundary(list(made.values()), start), specs), {}
    for position in made:
        x = outputs[position]
        result = results[id(x)] = alias(x) if x._view is None else wrap(value_of(x))
        result._node = call.result(position)
    return map_leaves(lambda x: results.get(id(x), x), returned)


def checkpoint_sequential(
    functions: Iterable[Callable[[Any], Any]],
    segments: int,
    input: Any,
    use_reentrant: bool | None = None,
    *,
    preserve_rng_state: bool = True,
) -> Any:
    """Runs a `Sequential` or a list of functions in `segments` parts, and checkpoints all but the last."""
    layers = list(functions)
    if not 1 <= segments <= len(layers):
        raise ValueError(f"checkpoint_sequential: segments must lie from 1 to {len(layers)}, not {segments}.")
    length = len(layers) // segments

    def run(x: Any, start: int, end: int | None) -> Any:
        for layer in layers[start:end]:
            x = layer(x)
        return x

    for start in range(0, length * (segments - 1), length):
        input = checkpoint(run, input, start, start + length, preserve_rng_state=preserve_rng_state)
    return run(input, length * (segments - 1), None)
