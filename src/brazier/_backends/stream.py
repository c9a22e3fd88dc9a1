"""What all JIT devices share: ops are recorded, and run as a plan when a result is needed."""

from __future__ import annotations

import copy
import os
import threading
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, Protocol
from weakref import ref

from brazier._backends.plans import Executable, Family, Table
from brazier._backends.trace import Prefix, Trace
from brazier._core import settings
from brazier._core.device import Device
from brazier._core.errors import index_error
from brazier._fusion.planner import Plan, Request, Source
from brazier._kernels.target import Target
from brazier._ops.op import Array
from brazier._ops.signature import Signature, Spec
from brazier._ops.value import Backend, Value
from brazier._runtime.pool import Block, Pool, size_class

# A long trace is cut before an op like its first, so that a loop is cut at the same place each time round.
_LONG, _TOO_LONG = 2048, 4096
_MAX_PREFIXES = 200_000
_MAX_UPLOADED_BYTES = 256 << 20
_MAX_BOUNDED_ELEMENTS = 1 << 22
_FAMILIES = 64


class Run(Protocol):
    """One execution of a plan."""

    def finish(self) -> int:
        """Runs what is left. Returns the index checks that failed, as a bit mask."""


class _Current(threading.local):
    trace: Trace | None = None


class StreamBackend(Backend):
    def __init__(self, device: Device, target: Target, pool: Pool) -> None:
        super().__init__(device)
        self.target = target
        self.pool = pool
        self._root = Prefix(None, ())
        self._prefixes = 0
        self._current = _Current()
        #: Every trace that has ops to run, oldest first, with the thread that records it.
        self._pending: dict[Trace, threading.Thread] = {}
        self._unfinished: Trace | None = None
        self._uploaded = 0
        self._lock = threading.RLock()
        if hasattr(os, "register_at_fork"):  # A child must not see a half-made change.
            os.register_at_fork(
                before=self._lock.acquire, after_in_parent=self._lock.release, after_in_child=self._new_lock
            )

    def _new_lock(self) -> None:
        self._lock._at_fork_reinit()  # type: ignore[attr-defined]

    @abstractmethod
    def compile(self, plan: Plan, table: Table) -> Executable: ...

    @abstractmethod
    def start(self, binding: Any, addresses: list[int], numbers: list[Any]) -> Run:
        """A run of what `Executable.bind` gave, with the words of its table that change."""

    @abstractmethod
    def write(self, block: Block, array: Array) -> None:
        """Copies an array to the device, row-major."""

    @abstractmethod
    def read(self, block: Block, spec: Spec) -> Array:
        """A new row-major array with a block's elements."""

    # Recording

    def run(self, signature: Signature, inputs: Sequence[Any]) -> Any:
        with self._lock:
            trace = self._current.trace
            if trace is None or trace.run is not None or len(trace.signatures) >= _LONG:
                trace = self._trace_for(signature)
            try:
                key: list[Any] = [signature.form]
                for x in inputs:
                    if type(x) is not Value:
                        trace.numbers.append(x)
                    elif x.trace is trace:
                        key.append(x.slot)
                    else:
                        key.append(trace.take_in(x if type(x.buffer) is Block else self._computed(x)))
                prefix = trace.prefix.children.get(tuple(key)) or self._new_prefix(trace.prefix, tuple(key))
                results = trace.results
                if signature.op.returns_list:
                    result: Any = [
                        Value(spec, None, trace, slot) for slot, spec in enumerate(signature.outputs, len(results))
                    ]
                    results.extend(map(ref, result))
                else:
                    result = Value(signature.outputs[0], None, trace, len(results))
                    results.append(ref(result))
                trace.signatures.append(signature)
                trace.prefix = prefix
            except BaseException:
                trace.roll_back()
                raise
            return result

    def _new_prefix(self, parent: Prefix, key: tuple[Any, ...]) -> Prefix:
        self._prefixes += 1
        return parent.children.setdefault(key, Prefix(parent, key[1:]))

    def _trace_for(self, signature: Signature) -> Trace:
        trace = self._current.trace
        if trace is not None and trace.run is None:
            if len(trace.signatures) < _TOO_LONG and signature.form is not trace.signatures[0].form:
                return trace
            self._execute(trace)
        if self._prefixes > _MAX_PREFIXES:
            self._root, self._prefixes = Prefix(None, ()), 0
        if self._pending:
            self._drop_abandoned()
        trace = Trace(self._root)
        self._pending[trace] = threading.current_thread()
        self._current.trace = trace
        return trace

    def _drop_abandoned(self) -> None:
        """Frees the inputs of the traces that ended threads left behind and that nobody can read."""
        living = set(threading.enumerate())
        for trace, thread in list(self._pending.items()):
            if thread not in living and trace.run is None and all(held() is None for held in trace.results):
                del self._pending[trace]

    def _computed(self, value: Value) -> Value:
        if value.buffer is None:
            self._execute(value.trace)
        if isinstance(value.buffer, Exception):
            raise copy.copy(value.buffer).with_traceback(value.buffer.__traceback__)
        return value

    def _block_for_input(self, nbytes: int) -> Block:
        self._uploaded += nbytes
        if self._uploaded > _MAX_UPLOADED_BYTES:  # A trace keeps all its inputs alive.
            self.flush()
        block = self.pool.take(size_class(nbytes))
        self.pool.note_peak()
        return block

    def upload(self, array: Array, spec: Spec) -> Value:
        with self._lock:
            block = self._block_for_input(array.nbytes)
            self.write(block, array)
            if spec.dtype.is_integer and 0 < array.size <= _MAX_BOUNDED_ELEMENTS:
                block.bounds = int(array.min()), int(array.max())
            return Value(spec, block)

    def download(self, value: Value) -> Array:
        with self._lock:
            return self.read(self._computed(value).buffer, value.spec)

    def bounds(self, value: Value) -> tuple[int, int] | None:
        return value.buffer.bounds if type(value.buffer) is Block else None

    def flush(self) -> None:
        with self._lock:
            self._uploaded = 0
            if self._current.trace is not None:
                self._execute(self._current.trace)

    def synchronize(self) -> None:
        with self._lock:
            failures = [error for trace in list(self._pending) for error in self._execute(trace)]
            if failures:
                raise copy.copy(failures[0])

    # Running

    def _execute(self, trace: Trace) -> list[Exception]:
        """Gives each value that is still held its block, or else an error. Returns the errors."""
        if self._unfinished is not None and self._unfinished is not trace:
            self._execute(self._unfinished)  # It has temporaries in the arena.
        if trace not in self._pending:
            return []
        if trace.run is None:
            try:
                trace.run = self._begin(trace)
            except Exception as error:
                return self._salvage(trace, error)
        self._unfinished = trace
        values, blocks, binding, run = trace.run
        failed = run.finish() if values else 0
        errors: list[Exception] = []
        for value, home, output in (
            zip(values, binding.table.homes, binding.plan.outputs, strict=True) if values else ()
        ):
            block = blocks[home]
            block.order, block.bounds = output.order, None
            if failed & output.checks:
                check = ((failed & output.checks) & -(failed & output.checks)).bit_length() - 1
                errors.append(block := index_error(binding.plan.checks[check][0], binding.sizes.limits[check]))
            value.buffer, value.trace = block, None
        self._retire(trace)
        return errors

    def _retire(self, trace: Trace) -> None:
        self._unfinished, self._uploaded = None, 0
        del self._pending[trace]
        # Its own thread may still point at it, and will see that it has run.
        trace.run, trace.blocks, trace.slots = (), [], {}

    def _begin(self, trace: Trace) -> tuple[Any, ...]:
        values = [value for held in trace.results if (value := held()) is not None]
        if not values:
            return values, None, None, None
        dead = [held() is None for held in trace.inputs]
        if len(self._pending) > 1:
            others = [other.slots for other in self._pending if other is not trace]
            dead = [
                is_dead and not any(block in slots for slots in others)
                for is_dead, block in zip(dead, trace.blocks, strict=True)
            ]
        wanted, orders = tuple([value.slot for value in values]), tuple([block.order for block in trace.blocks])
        if "trace" in settings.DEBUG:
            settings.show("trace", "".join(f"\n  {signature} of {list(slots)}" for signature, slots in trace.ops()))

        prefix, key, signatures = trace.prefix, (wanted, bytes(dead), orders), tuple(trace.signatures)
        if prefix.plans is None or (key not in prefix.plans and len(prefix.plans) >= _FAMILIES):
            prefix.plans = {}
        family = prefix.plans.get(key) or prefix.plans.setdefault(key, Family())
        binding = family.bindings.get(signatures) or family.bind(
            trace.specs,
            signatures,
            lambda: Request(self.device, trace.ops(), list(map(Source, trace.specs, orders, dead)), wanted),
            self.target,
            self.compile,
        )
        blocks = trace.blocks + list(map(self.pool.take, binding.sizes.allocations))
        self.pool.note_peak(binding.sizes.arena_bytes)
        return values, blocks, binding, self.start(binding, [block.address for block in blocks], trace.numbers)

    def _salvage(self, trace: Trace, error: Exception) -> list[Exception]:
        """Runs the ops one at a time, so that a failure to plan or to allocate spoils only what depends on it."""
        ops, held, numbers = trace.ops(), [each() for each in trace.results], iter(trace.numbers)
        known = {-1 - n: each() or Value(trace.specs[n], trace.blocks[n]) for n, each in enumerate(trace.inputs)}
        needed = {slot for slot, value in enumerate(held) if value is not None}
        last_use: dict[int, int] = {}
        end = len(held)
        for position, (signature, slots) in reversed(list(enumerate(ops))):
            end -= len(signature.outputs)
            if not needed.isdisjoint(range(end, end + len(signature.outputs))):
                last_use |= {slot: position for slot in slots if slot not in needed}
                needed.update(slots)
        outer, first = self._current.trace, 0
        for position, (signature, slots) in enumerate(ops):
            own, operands = range(first, first + len(signature.outputs)), [known.get(slot) for slot in slots]
            first = own.stop
            for place in signature.numbers:
                operands.insert(place, next(numbers))
            if not needed.isdisjoint(own):
                known.update(
                    zip(own, self._run_alone(signature, operands, error if len(ops) == 1 else None), strict=True)
                )
            for slot in slots:
                if last_use.get(slot) == position and slot >= 0 and held[slot] is None:
                    known.pop(slot, None)
        self._current.trace = outer
        for value in filter(None, held):
            value.buffer, value.trace = known[value.slot].buffer, None
        self._retire(trace)
        return [value.buffer for value in held if value is not None and isinstance(value.buffer, Exception)]

    def _run_alone(self, signature: Signature, operands: list[Any], error: Exception | None) -> list[Value]:
        spoiled = [x.buffer for x in operands if type(x) is Value and isinstance(x.buffer, Exception)]
        if cause := next(iter(spoiled), error):
            return [Value(spec, cause) for spec in signature.outputs]
        self._current.trace = None
        result = self.run(signature, operands)
        self.flush()
        return result if signature.op.returns_list else [result]
