"""The ops that one thread has recorded for one device and that have not run yet."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any
from weakref import ref

from brazier._ops.signature import Signature, Spec
from brazier._ops.value import Value
from brazier._runtime.pool import Block


class Prefix:
    """A node of the trie of all traces seen. The path to it gives the ops and their wiring, but not the sizes."""

    __slots__ = ("children", "parent", "plans", "slots")

    def __init__(self, parent: Prefix | None, slots: tuple[int, ...]) -> None:
        self.parent = parent
        self.slots = slots
        self.children: dict[tuple[Any, ...], Prefix] = {}
        #: The plans of the traces that ended here, by what was alive and how the inputs were laid out.
        self.plans: dict[tuple[Any, ...], Any] | None = None


class Trace:
    """Values are held weakly, so that when it runs, it can tell which ones the program still has."""

    __slots__ = ("blocks", "inputs", "numbers", "prefix", "results", "run", "signatures", "slots", "specs")

    def __init__(self, root: Prefix) -> None:
        self.prefix = root
        self.signatures: list[Signature] = []
        self.numbers: list[Any] = []
        #: The results have the slots 0, 1, ...
        self.results: list[ref[Value]] = []
        #: The values from outside have the slots -1, -2, ...
        self.inputs: list[ref[Value]] = []
        self.blocks: list[Block] = []
        self.specs: list[Spec] = []
        self.slots: dict[Block, int] = {}
        #: Set once it has begun to run, so that an interrupted run can go on.
        self.run: Any = None

    def take_in(self, value: Value) -> int:
        """The slot of a value that is already computed."""
        block = value.buffer
        slot = self.slots.get(block)
        if slot is None:
            self.inputs.append(ref(value))
            self.blocks.append(block)
            self.specs.append(value.spec)
            self.slots[block] = slot = -len(self.blocks)
        return slot

    def ops(self) -> list[tuple[Signature, Sequence[int]]]:
        """Each op, with the slots of its tensor operands."""
        wiring, prefix = [], self.prefix
        while prefix.parent is not None:
            wiring.append(prefix.slots)
            prefix = prefix.parent
        return list(zip(self.signatures, reversed(wiring), strict=False))

    def roll_back(self) -> None:
        """Forgets an op whose recording an exception cut short. The prefix, which changes last, is the truth."""
        ops = self.ops()
        del self.signatures[len(ops) :]
        del self.numbers[sum(len(signature.numbers) for signature in self.signatures) :]
        del self.results[sum(len(signature.outputs) for signature in self.signatures) :]
        used = -min([0, *[slot for _, slots in ops for slot in slots]])
        del self.inputs[used:], self.blocks[used:], self.specs[used:]
        self.slots = {block: -1 - position for position, block in enumerate(self.blocks)}
