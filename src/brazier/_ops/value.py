"""The immutable values that tensors point at, and the interface of the backends that make them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

from brazier._core.device import Device
from brazier._core.dtypes import DType
from brazier._ops.op import Array
from brazier._ops.signature import Signature, Spec


class Value:
    """The result of one op. It never changes; a write to a tensor makes a new one."""

    __slots__ = ("__weakref__", "buffer", "overwritten", "slot", "spec", "trace")

    def __init__(self, spec: Spec, buffer: Any = None, trace: Any = None, slot: int = 0) -> None:
        self.spec = spec
        #: The backend's storage, once there is any.
        self.buffer = buffer
        #: While it is only recorded: the trace that will compute it, and its place there.
        self.trace = trace
        self.slot = slot
        #: When a write took this value's place, on autodiff's clock; 0 if none has.
        self.overwritten = 0


class Backend(ABC):
    """One open device."""

    #: What it runs on, in words that stay the same from one process to the next.
    hardware: str
    #: The real dtypes that its tensors cannot have.
    lacks: frozenset[DType] = frozenset()

    def __init__(self, device: Device) -> None:
        self.device = device

    @abstractmethod
    def run(self, signature: Signature, inputs: Sequence[Any]) -> Any:
        """Applies an op, now or later. Returns a `Value`, or a list if the op does.

        An input is a value, a Python number, or a view as the pair of its signature and its base's value.
        """

    def runner(self, signature: Signature) -> Callable[[Signature, Sequence[Any]], Any]:
        """`run`, or something that also prepares this signature's operands."""
        return self.run

    @abstractmethod
    def upload(self, array: Array, spec: Spec) -> Value:
        """A copy of a NumPy array of the spec's shape and dtype."""

    @abstractmethod
    def download(self, value: Value) -> Array:
        """A value's elements in a new row-major NumPy array."""

    @abstractmethod
    def synchronize(self) -> None:
        """Computes every value that is still held, and waits for it."""

    def zeros_like(self, value: Value) -> Value | None:
        """Zeros that are stored already, and as `value` is, if that makes any difference here."""
        return None

    def estimate(self, signature: Signature) -> float:
        """The seconds that a heavy op takes, on a device that works while Python records. Otherwise 0."""
        return 0

    def flush(self) -> None:  # noqa: B027
        """Starts the work that this thread has recorded, without waiting for it."""

    def forget_plans(self) -> None:  # noqa: B027
        """Drops what was decided under settings that have changed."""

    def bounds(self, value: Value) -> tuple[int, int] | None:
        """Limits on an integer value's elements, if some are known without computing anything."""
        return None


def resolved(x: Any) -> Any:
    """An input of `Backend.run`, with a view replaced by its value."""
    return x[0].run(x[0], x[1:]) if type(x) is tuple else x
