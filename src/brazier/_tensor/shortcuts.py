"""`apply` for the commonest kinds of operands, in half the time.

Each shortcut is `apply` and `RecordingBackend.run` in one function, written out for its operands so that it has no loop
and builds no list. It takes only the usual case, and hands every other to `apply` before it has changed anything.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any
from weakref import ref

from brazier._autodiff.modes import MODE
from brazier._autodiff.tape import Node, tick
from brazier._backends.recording import EARLY_CUTS, NEVER_HELD
from brazier._ops.signature import NUMBERS, SIGNATURES, Signature
from brazier._ops.value import Value
from brazier._runtime.pool import Block
from brazier._tensor import base

if TYPE_CHECKING:
    from brazier._tensor.tensor import Tensor

_new, _view_of = object.__new__, operator.attrgetter("_view")

_SHORTCUT = """
def shortcut(op, attrs, {operands}):
    try:
        signature = SIGNATURES.get((op, attrs, {specs}))
    except AttributeError:
        signature = None
    if signature is None or (backend := {recorder}) is None or MODE.interceptors:
        return base.apply(op, attrs, {operands})
    saver = None
    if MODE.enabled and signature.tapes:
        needs = 0
        {find_sources}
        if needs and (saver := signature.saved.get(needs)) is None:
            return base.apply(op, attrs, {operands})
    {read_values}
    with backend._lock:
        trace = backend._current.trace
        if backend._is_busy:
            return base.apply(op, attrs, {operands})
        backend._is_busy = True
        try:
            if trace is None or trace.run is not None or len(trace.log) >= trace.limit:
                trace = backend._trace_for(signature)
            elif signature.seconds:
                if trace.heavy_ops in EARLY_CUTS:
                    trace = backend._trace_for(signature)
                else:
                    trace.seconds += signature.seconds
                    trace.heavy_ops += 1
            results = trace.results
            {find_slots}
            {make_values}
            trace.log += (signature, {slots})
        except BaseException:
            if trace is not None:
                trace.roll_back()
            raise
        finally:
            backend._is_busy = False
    tensor = new(base._tensor_class)
    tensor._cell = cell = new(Cell)
    cell.value = result0
    tensor._spec = result0.spec
    tensor._node = tensor._view = tensor._link = None
    if saver is not None:
        tensor._node = node = new(Node)
        node.signature = signature
        node.sources = ({sources},)
        node.kept, pick = saver
        node.saved = pick(({inputs},))
        node.time = tick()
        node.watch = None
    return tensor
"""
_FIND_SOURCE = """
link = {x}._link
{x}_source = {x}._node if link is None or link[0]._node is link[2] else base.node_of({x})
if {x}_source is not None:
    needs |= {bit}
"""
_FIND_SLOT = """
if {x}_input.trace is trace:
    {x}_slot = {x}_input.slot
elif type({x}_input.buffer) is Block:
    {x}_slot = trace.inputs.setdefault({x}_input.buffer, ~len(trace.inputs))
else:
    {x}_slot = backend._slot_of_input(trace, {x}_input)
if {x}._view is not None:
    {x}_input = ({x}._view.signature, {x}_input)
    results.append(NEVER_HELD)
    trace.log += ({x}._view.signature, {x}_slot)
    {x}_slot = len(results) - 1
"""
_MAKE_VALUE = """
result{n} = new(Value)
result{n}.spec = signature.outputs[{n}]
result{n}.buffer = None
result{n}.trace = trace
result{n}.slot = len(results)
result{n}.overwritten = 0
results.append(ref(result{n}))
"""
#: Once its filters have their kernel's layout, a convolution needs nothing but to be recorded.
_CONVOLVER = "b._spec.device._backend if type(f := b._cell.value.buffer) is Block and f.order else None"
_NAMES: dict[str, Any] = {
    **{each.__name__: each for each in (Block, base.Cell, Node, Value)},
    "EARLY_CUTS": EARLY_CUTS,
    "MODE": MODE,
    "NEVER_HELD": NEVER_HELD,
    "SIGNATURES": SIGNATURES,
    "FLOAT": NUMBERS[float],
    "base": base,
    "new": _new,
    "ref": ref,
    "tick": tick,
    "__name__": __name__,
}


def _indented(parts: list[str], depth: int) -> str:
    return ("\n" + "    " * depth).join(line for part in parts for line in part.strip().splitlines())


def _shortcut(kinds: str, results: int = 1, recorder: str = "signature.recorder") -> Callable[..., Tensor]:
    """For operands that are tensors ("t") and floats ("f"). Of an op with several results, it gives the first."""
    operands = "abcdef"[: len(kinds)]
    tensors = [x for x, kind in zip(operands, kinds, strict=True) if kind == "t"]

    def listed(of_tensor: str, of_float: str) -> str:
        return ", ".join((of_tensor if x in tensors else of_float).format(x=x) for x in operands)

    numbers = [f"trace.numbers.append({x})" for x in operands if x not in tensors]
    source = _SHORTCUT.format(
        operands=", ".join(operands),
        recorder=recorder,
        specs=listed("{x}._spec", "type({x}) is float and FLOAT"),
        find_sources=_indented([_FIND_SOURCE.format(x=x, bit=1 << operands.index(x)) for x in tensors], 2),
        read_values=_indented([f"{x}_input = {x}._cell.value" for x in tensors], 1),
        find_slots=_indented([*[_FIND_SLOT.format(x=x) for x in tensors], *numbers], 3),
        make_values=_indented([_MAKE_VALUE.format(n=n) for n in range(results)], 3),
        slots=", ".join(f"{x}_slot" for x in tensors),
        sources=listed("{x}_source", "None"),
        inputs=", ".join([listed("{x}_input", "{x}"), *[f"result{n}" for n in reversed(range(results))]]),
    )
    if results > 1:
        call = f"base.apply(op, attrs, {', '.join(operands)})"
        source = source.replace(call, f"{call}[0]")
    scope = dict(_NAMES)
    exec(compile(source, f"<shortcut for {kinds}>", "exec"), scope)
    return scope["shortcut"]


apply_f = _shortcut("f")
apply_t = _shortcut("t")
apply_tt = _shortcut("tt")
apply_tf = _shortcut("tf")
apply_ft = _shortcut("ft")
apply_ttt = _shortcut("ttt")
apply_tftt = _shortcut("tftt")
apply_tff = _shortcut("tff")
apply_tftttt = _shortcut("tftttt")
convolve_tt = _shortcut("tt", recorder=_CONVOLVER)
convolve_ttt = _shortcut("ttt", recorder=_CONVOLVER)
first_of_tttf = _shortcut("tttf", results=2)


def record_writes(
    signature: Signature, numbers: Iterable[float], tensors: Sequence[Any], targets: Sequence[Any]
) -> bool:
    """`overwrite` in two loops over the tensors instead of five. False if this is not the usual case."""
    backend: Any = signature.recorder
    if backend is None or any(map(_view_of, tensors)):
        return False
    with backend._lock:
        if backend._is_busy:
            return False
        backend._is_busy, trace = True, None
        try:
            trace = backend._trace_for(signature)
            results, known, entry = trace.results, trace.inputs, [signature]
            for x in tensors:
                value = x._cell.value
                if type(block := value.buffer) is Block:
                    entry.append(known.setdefault(block, ~len(known)))
                else:
                    entry.append(value.slot if value.trace is trace else backend._slot_of_input(trace, value))
            first, stamp = len(results), tick()
            trace.numbers += numbers
            results += [NEVER_HELD] * len(targets)
            trace.log += entry
            for slot, x in enumerate(targets, first):
                value = _new(Value)
                value.spec = x._spec
                value.buffer = None
                value.trace = trace
                value.slot = slot
                value.overwritten = 0
                results[slot] = ref(value)
                cell = x._cell
                cell.value.overwritten = stamp
                cell.value = value
        except BaseException:
            if trace is not None:
                trace.roll_back()
            raise
        finally:
            backend._is_busy = False
    return True
