"""The ops that one thread has recorded for one device and that have not run yet."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any
from weakref import ref

from brazier._core.native import native
from brazier._ops.signature import Signature
from brazier._ops.value import Value


class Trace:
    """Values are held weakly, so that when it runs, it can tell which ones the program still has."""

    __slots__ = ("heavy_ops", "inputs", "lead", "limit", "lines", "log", "numbers", "results", "run", "seconds")

    @native
    def __init__(self) -> None:
        #: Each op's signature, followed by the slots of its tensor operands. As a tuple, it is the key to the plan.
        self.log: list[Any] = []
        self.numbers: list[Any] = []
        #: The results have the slots 0, 1, ...
        self.results: list[ref[Value]] = []
        #: The blocks from outside have the slots -1, -2, ... An error may take a block's place.
        self.inputs: dict[Any, int] = {}
        #: Set once it has begun to run, so that an interrupted run can go on.
        self.run: Any = None
        #: Estimates of the device's time for this trace, and for the work that was queued when it began.
        self.seconds = self.lead = 0.0
        self.heavy_ops = 0
        #: Once the log is this long, its thread takes the lock for each op. So 0 keeps that thread out.
        self.limit = 0
        #: During a profile, the first slot that each op fills, with the user's line.
        self.lines: list[tuple[int, str]] = []

    @native
    def held(self) -> list[Value]:
        """The results that the program still has."""
        return [value for result in self.results if (value := result()) is not None]

    def ops(self) -> list[tuple[Signature, Sequence[int]]]:
        """Each op, with the slots of its tensor operands."""
        ops: list[tuple[Signature, Any]] = []
        for entry in self.log:
            if type(entry) is int:
                ops[-1][1].append(entry)
            else:
                ops.append((entry, []))
        return ops

    def compute(self, value: Value) -> None:
        """Gives a value its buffer. Only a trace that its device does not run is asked to."""
        raise NotImplementedError

    def roll_back(self, length: int) -> None:
        """Forgets an op whose recording an exception cut short. The log had this length before it."""
        del self.log[length:]
        signatures = [signature for signature, _ in self.ops()]
        del self.numbers[sum(len(signature.numbers) for signature in signatures) :]
        del self.results[sum(len(signature.outputs) for signature in signatures) :]
