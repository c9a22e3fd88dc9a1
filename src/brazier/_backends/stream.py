"""What all JIT devices share: a trace runs as a plan, on blocks from a pool."""

from __future__ import annotations

import functools
from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, Protocol
from weakref import ref

from brazier._backends import timings
from brazier._backends.plans import Executable, PlanCache, Table
from brazier._backends.recording import RecordingBackend, bounds_of
from brazier._backends.trace import Trace
from brazier._core import profiling, settings
from brazier._core.device import Device
from brazier._core.errors import index_error
from brazier._core.memo import Memo
from brazier._core.native import hottest, native
from brazier._core.shapes import Order
from brazier._fusion.planner import Plan
from brazier._kernels.target import Target
from brazier._ops.convolution import CONVOLUTION, filter_order
from brazier._ops.elementwise import COPY
from brazier._ops.op import Array
from brazier._ops.signature import NUMBERS, Form, Signature, Spec, signature_of
from brazier._ops.value import Value
from brazier._runtime.pool import Block, Pool, size_class

_MAX_UPLOADED_BYTES = 256 << 20


def hold(value: Value, block: Any) -> Value:
    """Gives a value its block, or an error."""
    if type(block) is Block:
        block.holder, block.spec = ref(value), value.spec
    value.buffer, value.trace = block, None
    return value


@hottest
def _hand_out(trace: Trace, values: list[Value], blocks: list[Block], table: Table) -> None:
    for value, home, order in zip(values, table.homes, table.orders, strict=True):
        block = blocks[home]
        block.order = order
        block.bounds = None
        block.spec = value.spec
        block.holder = trace.results[value.slot]
        value.buffer = block
        value.trace = None


def stand_in(block: Any) -> Value:
    """A value for an input of a trace, which the program may have dropped."""
    if isinstance(block, Exception):
        return Value(NUMBERS[int], block)
    return block.holder() or hold(Value(block.spec), block)


class Run(Protocol):
    """One execution of a plan."""

    @property
    def is_reentrant(self) -> bool:
        """Whether a call of `finish` may be made, and end, in the middle of another."""

    def measure(self) -> Sequence[float]:
        """Runs what is left, one launch at a time. Returns the seconds that each took."""

    def finish(self) -> int:
        """Runs what is left. Returns the index checks that failed, as a bit mask."""

    def dispatch(self, blocks: list[Block]) -> int:
        """Like `finish`, but may return while the device still works on these blocks."""


class StreamBackend(RecordingBackend):
    def __init__(self, device: Device, target: Target, pool: Pool) -> None:
        super().__init__(device, Block)
        self.target = target
        self.pool = pool
        self.forget_plans()
        self._unfinished: Trace | None = None
        self._uploaded = 0
        #: Where traces have been cut early: the length, and the form of the next op.
        self._cuts: Memo[tuple[int, Form], bool] = Memo(1 << 10)

    def forget_plans(self) -> None:
        self._plans = PlanCache(self.device, self.target, lambda plan, table: self.compile(plan, table))

    @abstractmethod
    def compile(self, plan: Plan, table: Table) -> Executable: ...

    @abstractmethod
    def start(self, binding: Any, addresses: list[int], numbers: list[Any]) -> Run:
        """A run of what `Executable.bind` gave, with the words of its table that change."""

    @abstractmethod
    def write(self, block: Block, array: Array) -> None:
        """Copies an array to the device, row-major."""

    @abstractmethod
    def clear(self, block: Block) -> None:
        """Sets every byte to zero."""

    @abstractmethod
    def read(self, block: Block, spec: Spec) -> Array:
        """A new row-major array with a block's elements."""

    def runner(self, signature: Signature) -> Callable[[Signature, Sequence[Any]], Any]:
        order = filter_order(signature.inputs[1].shape) if signature.op is CONVOLUTION else None
        return self.run if order is None else functools.partial(self._run_convolution, order)

    @native
    def _run_convolution(self, order: Order, signature: Signature, inputs: Sequence[Any]) -> Any:
        """Filters that are stored as they were loaded get their kernel's layout, once and in place of the old one."""
        weight = inputs[1]
        if type(weight) is Value and type(weight.buffer) is Block and weight.buffer.order is None:
            self._arrange(weight, order)
        return self.run(signature, inputs)

    def _arrange(self, weight: Value, order: Order) -> None:
        with self._lock, self.recording_into(None):
            hold(weight, self._computed(self.run(signature_of(COPY, (order,), weight.spec), (weight,))).buffer)

    def _block_for_input(self, nbytes: int) -> Block:
        self._uploaded += nbytes
        if self._uploaded > _MAX_UPLOADED_BYTES:  # A trace keeps all its inputs alive.
            self._uploaded = 0
            self.flush()
        block = self.pool.take(size_class(nbytes))
        self.pool.note_peak()
        return block

    def upload(self, array: Array, spec: Spec) -> Value:
        with self._lock:
            block = self._block_for_input(array.nbytes)
            self.write(block, array)
            block.bounds = bounds_of(array, spec)
            return hold(Value(spec), block)

    def zeros_like(self, value: Value) -> Value | None:
        if type(value.buffer) is not Block:
            return None
        with self._lock:
            block = self.pool.take(value.buffer.nbytes)
            self.pool.note_peak()
            self.clear(block)
            block.order = value.buffer.order
            return hold(Value(value.spec), block)

    def download(self, value: Value) -> Array:
        with self._lock:
            return self.read(self._computed(value).buffer, value.spec)

    def bounds(self, value: Value) -> tuple[int, int] | None:
        return value.buffer.bounds if type(value.buffer) is Block else None

    # Running

    @native
    def _is_worth_cutting(self, trace: Trace, signature: Signature) -> bool:
        """While sizes change, no new place is cut. Each size that crossed a threshold would compile kernels."""
        if not RecordingBackend._is_worth_cutting(self, trace, signature):
            return False
        place = (len(trace.log), signature.form)
        return place in self._cuts or (not self._plans.is_changing(trace) and self._cuts.keep(place, True))

    def _advance(self, trace: Trace, *, is_early: bool = False) -> list[Exception]:
        is_recording, self._is_busy = self._is_busy, True
        if self._unfinished is not None and self._unfinished is not trace:
            self._advance(self._unfinished)  # It has temporaries in the arena.
        if trace not in self._pending:
            return []
        if trace.run is None:
            try:
                trace.run = self._begin(trace)
            except Exception as error:
                self._is_busy = False
                errors = self._salvage(trace, error)
                self._is_busy = True
                return errors
        self._unfinished = trace
        values, blocks, binding, run = trace.run
        if values and (profiling.OPEN or "timings" in settings.DEBUG):
            timings.report(self.device, trace, binding, run.measure())
        # Most signals arrive while kernels run. A handler that saves a checkpoint then finishes this run itself.
        self._is_busy = is_recording or not values or not run.is_reentrant
        failed = 0 if not values else run.dispatch(blocks) if is_early else run.finish()
        self._is_busy = True
        if trace not in self._pending:
            return []
        errors = []
        if values:
            _hand_out(trace, values, blocks, binding.table)
        for value, output in zip(values, binding.plan.outputs, strict=True) if failed else ():
            if own := failed & output.checks:
                check = (own & -own).bit_length() - 1
                value.buffer = index_error(binding.plan.checks[check][0], binding.sizes.limits[check])
                errors.append(value.buffer)
        self._retire(trace)
        return errors

    @native
    def _retire(self, trace: Trace) -> None:
        self._unfinished, self._uploaded = None, 0
        RecordingBackend._retire(self, trace)

    @native
    def _begin(self, trace: Trace) -> tuple[Any, ...]:
        values = trace.held()
        if not values:
            return values, None, None, None
        blocks = self._inputs_of(trace)
        dead = [block.holder() is None for block in blocks]
        if len(self._pending) > 1:
            dead = self._unshared(trace, blocks, dead)
        if "trace" in settings.DEBUG:
            settings.show("trace", "".join(f"\n  {signature} of {list(slots)}" for signature, slots in trace.ops()))
        binding = self._plans.binding(trace, blocks, bytes(dead), tuple([value.slot for value in values]))
        blocks += map(self.pool.take, binding.sizes.allocations)
        self.pool.note_peak(binding.sizes.arena_bytes)
        addresses = [block.address for block in blocks]
        self._before_start(trace)
        return values, blocks, binding, self.start(binding, addresses, trace.numbers)

    def _unshared(self, trace: Trace, blocks: list[Block], dead: list[bool]) -> list[bool]:
        """`dead`, but for the blocks that another trace has yet to read."""
        others = [other.inputs for other in self._pending if other is not trace]
        pairs = zip(dead, blocks, strict=True)
        return [is_dead and not any(block in inputs for inputs in others) for is_dead, block in pairs]

    def _inputs_of(self, trace: Trace) -> list[Block]:
        return [*trace.inputs]

    def _before_start(self, trace: Trace) -> None:
        """The last chance to raise an error that spoils an input."""

    def _salvage(self, trace: Trace, error: Exception) -> list[Exception]:
        """Runs the ops one at a time, so that a failure to plan or to allocate spoils only what depends on it."""
        trace.limit = 0
        ops, held, numbers = trace.ops(), [each() for each in trace.results], iter(trace.numbers)
        known: dict[int, Any] = {slot: stand_in(block) for block, slot in trace.inputs.items()}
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
            hold(value, known[value.slot].buffer)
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
