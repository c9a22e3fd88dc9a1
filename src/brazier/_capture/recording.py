"""Calls a model on stand-ins for its inputs, and names what it did."""

from __future__ import annotations

import contextlib
import inspect
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from brazier._autodiff.modes import no_grad
from brazier._backends.stream import StreamBackend
from brazier._capture.program import ExportedProgram, ExportError, Node, Variable
from brazier._capture.state import unchanged
from brazier._capture.tracing import Slot, WholeTrace
from brazier._core import profiling
from brazier._core.mode import MODE
from brazier._ops.creation import random_bits
from brazier._ops.op import OPS, Op
from brazier._ops.signature import Spec
from brazier._tensor.base import apply, value_of
from brazier._tensor.packed import PackedCell
from brazier._tensor.tensor import Tensor
from brazier._tensor.trees import map_leaves, tensors_in
from brazier.nn import Module


def capture(
    model: Callable[..., Any], args: Sequence[Any] | Tensor = (), kwargs: Mapping[str, Any] | None = None
) -> ExportedProgram:
    """What `model(*args, **kwargs)` computes. Each tensor among the arguments is an input, and all else is fixed."""
    if isinstance(args, Tensor):
        args = (args,)
    if not callable(model) or not isinstance(args, tuple | list):
        raise TypeError("export: give a module or a function, and a tuple of example inputs for it.")
    arguments = (tuple(args), dict(kwargs or {}))
    examples = tensors_in(arguments)
    backend = _backend_of(examples)
    names = _input_names(model, *arguments)
    values = [x.detach().clone() for x in examples]  # Views become whole values here, outside the trace.
    backend.flush()
    trace = WholeTrace(backend, len(examples))
    with trace.installed(), unchanged(model, trace), no_grad(), _without_chance():
        stand_ins = iter([x.clone() for x in values])
        args, kwargs = map_leaves(lambda _: next(stand_ins), arguments)
        outputs = [_output_slot(x, trace) for x in tensors_in(model(*args, **kwargs))]
        if not outputs:
            raise ExportError("export: the model returns no tensor.")
        inputs = dict(zip(names, [x._spec for x in values], strict=True))
        return _program(trace, backend, inputs, outputs, _weight_names(model))


def _backend_of(examples: Sequence[Tensor]) -> StreamBackend:
    devices = {x.device for x in examples}
    if len(devices) != 1 or not isinstance(backend := devices.pop()._backend, StreamBackend):
        raise ExportError('export: it needs example tensors, all on "cpu" or all on one GPU of this machine.')
    if any(x.dtype.is_complex for x in examples):
        raise ExportError("export: an input cannot be complex. Pass its real and imaginary parts.")
    return backend


def _input_names(model: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[str]:
    """A name for each tensor, after the parameter that takes it."""
    try:
        parameters = inspect.signature(model.forward if isinstance(model, Module) else model).parameters.values()
    except ValueError:
        parameters = {}.values()
    positional = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    named = [*zip(itertools.chain(positional, itertools.repeat("input")), args, strict=False), *kwargs.items()]
    taken: set[str] = set()
    return [_fresh(name, taken) for name, argument in named for _ in tensors_in(argument)]


def _fresh(name: str, taken: set[str]) -> str:
    chosen = next(
        each for each in itertools.chain([name], (f"{name}_{n}" for n in itertools.count(1))) if each not in taken
    )
    taken.add(chosen)
    return chosen


def _output_slot(x: Tensor, trace: WholeTrace) -> int:
    if x.dtype.is_complex:
        raise ExportError("export: an output cannot be complex. Return `brazier.view_as_real` of it.")
    value = value_of(x)
    if value.trace is not trace or value.slot < trace.examples:  # A weight or an input, returned as it is.
        value = value_of(x.clone())
    if value.trace is not trace:
        raise ExportError(f"export: an output is on {x.device}. Keep the whole model on its inputs' device.")
    return value.slot


@contextlib.contextmanager
def _without_chance() -> Iterator[None]:
    def checked(op: Op, attrs: tuple[Any, ...], *operands: Any) -> Any:
        if op is random_bits:
            raise ExportError(
                f"{profiling.users_line()}: this line draws random numbers, which would be the same in every run. "
                "Call `model.eval()`, or make them an input."
            )
        return apply(op, attrs, *operands)

    before, MODE.interceptors = MODE.interceptors, (checked, *MODE.interceptors)
    try:
        yield
    finally:
        MODE.interceptors = before


def _weight_names(model: Callable[..., Any]) -> dict[Any, str]:
    """By the block that holds each."""
    parts: dict[str, Any] = {}
    for name, x in [*model.named_parameters(), *model.named_buffers()] if isinstance(model, Module) else []:
        if type(x._cell) is PackedCell:
            parts |= dict(zip([f"{name}.words", f"{name}.scales", f"{name}.outer"], x._cell.parts(), strict=True))
        else:
            parts[name] = x
    return {x._cell.value.buffer: name for name, x in parts.items() if x is not None and x._view is None}


def _program(
    trace: WholeTrace, backend: StreamBackend, inputs: dict[str, Spec], outputs: list[int], names: dict[Any, str]
) -> ExportedProgram:
    calls, needed = trace.behind(outputs)
    variables: dict[int, Variable] = {}
    taken: set[str] = set()

    def declare(slot: int, name: str, spec: Spec) -> Variable:
        return variables.setdefault(slot, Variable(_fresh(name, taken), tuple(spec.shape), spec.dtype))

    declared = tuple(declare(slot, *named) for slot, named in enumerate(inputs.items()))
    weights: dict[str, Any] = {}
    for slot, value in trace.outside().items():
        if slot in needed:
            name = declare(slot, names.get(value.buffer, f"constant_{len(weights)}"), value.spec).name
            weights[name] = backend.download(value)
    nodes: list[Node] = []
    for signature, operands, results in calls:
        op = signature.op
        if OPS.get(op.name) is not op or not type(op).__module__.startswith("brazier._ops"):
            raise ExportError(f"export: the kernel {op.public_name(signature.attrs)} is not one of Brazier's own ops.")
        read = tuple(variables[x] if type(x) is Slot else x for x in operands)
        made = [
            declare(slot, f"{op}_{len(nodes)}", spec) for slot, spec in zip(results, signature.outputs, strict=True)
        ]
        nodes.append(Node(op.name, read, signature.attrs, tuple(made)))
    return ExportedProgram(declared, tuple(variables[slot] for slot in outputs), weights, tuple(nodes))
