"""A trace that takes a whole call. The device does not know of it, so nothing cuts it or runs it."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from brazier._backends.stream import StreamBackend, hold, stand_in
from brazier._backends.trace import Trace
from brazier._capture.program import ExportError
from brazier._core import profiling
from brazier._core.dtypes import Number
from brazier._ops.signature import Signature
from brazier._ops.value import Value


class Slot(int):
    """A tensor among an op's operands, which may also be plain numbers."""


class Call(NamedTuple):
    signature: Signature
    operands: list[Slot | Number]
    results: range


class WholeTrace(Trace):
    """Its first ops are copies of the examples, whose results stand for the inputs."""

    def __init__(self, backend: StreamBackend, examples: int) -> None:
        super().__init__()
        self._backend, self.examples = backend, examples

    @contextlib.contextmanager
    def installed(self) -> Iterator[None]:
        try:
            with self._backend.recording_into(self):
                yield
        finally:  # A result that the model has kept is computed from the examples, as after any call.
            self._backend.adopt(self)

    def behind(self, wanted: Iterable[int]) -> tuple[list[Call], set[int]]:
        """The ops that some slots depend on, in order, and all the slots that they read. It stops at the inputs."""
        calls, first, numbers = [], 0, iter(self.numbers)
        for signature, slots in self.ops():
            operands: list[Slot | Number] = list(map(Slot, slots))
            for place in signature.numbers:
                operands.insert(place, next(numbers))
            calls.append(Call(signature, operands, range(first, first := first + len(signature.outputs))))
        needed, found = set(wanted), []
        for call in reversed(calls[self.examples :]):
            if not needed.isdisjoint(call.results):
                found.append(call)
                needed.update(x for x in call.operands if type(x) is Slot)
        return found[::-1], needed

    def outside(self) -> dict[int, Value]:
        """What the trace reads from outside, by slot."""
        return {slot: stand_in(block) for block, slot in self.inputs.items()}

    def compute(self, value: Value) -> None:
        calls, needed = self.behind([value.slot])
        if not needed.isdisjoint(range(self.examples)):
            raise ExportError(
                f"{profiling.users_line()}: this line reads a tensor that depends on the model's input, as `if x > 0`, "
                "`x.item()`, `x[mask]`, LAPACK's decompositions and a move to another device do. An exported program "
                "is the same for all data. Choose with `brazier.where`, or do this outside the model."
            )
        # Holding every value from outside keeps the device from writing over one.
        known: dict[int, Any] = self.outside()
        with self._backend.recording_into(None):
            for signature, operands, results in calls:
                result = signature.run(signature, [known[x] if type(x) is Slot else x for x in operands])
                known |= zip(results, result if signature.returns_list else [result], strict=True)
            block = self._backend._computed(known[value.slot]).buffer
        self.results[value.slot] = lambda: None  # type: ignore[call-overload]
        hold(value, block)
