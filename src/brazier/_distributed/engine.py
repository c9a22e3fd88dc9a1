"""What an engine is: it runs one collective on a tensor's memory, and gives the result as a new tensor."""

from __future__ import annotations

import enum
from typing import Literal, NamedTuple, Protocol

from brazier._core.dtypes import DType
from brazier._ops.elementwise import COPY
from brazier._ops.signature import Spec, signature_of, spec_of
from brazier._ops.value import Value
from brazier._tensor.base import value_of
from brazier._tensor.tensor import Tensor


class ReduceOp(enum.Enum):
    """How the ranks' elements are combined. The bitwise ones need integers, and NCCL lacks them."""

    SUM = 0
    AVG = 1
    PRODUCT = 2
    MIN = 3
    MAX = 4
    BAND = 5
    BOR = 6
    BXOR = 7


Kind = Literal["all_reduce", "reduce", "broadcast", "all_gather", "reduce_scatter"]


class Collective(NamedTuple):
    kind: Kind
    #: The call in words, with all that the ranks must agree on.
    call: str
    #: Never AVG, which is the sum of each rank's share.
    op: ReduceOp | None
    #: A rank of the group.
    root: int | None

    def result_of(self, x: Tensor, ranks: int) -> Spec:
        """A gather adds a first dimension with an entry for each rank, and a scatter takes one away."""
        shapes = {"all_gather": (ranks, *x.shape), "reduce_scatter": x.shape[1:]}
        return spec_of(shapes.get(self.kind, x.shape), x.dtype, x.device)


class Transfer(Protocol):
    """A collective that has started. It must be kept until `result` returns, as it holds the memory in use."""

    def is_done(self) -> bool: ...

    def result(self, seconds: float | None) -> Tensor:
        """Waits if it has to. On a rank that receives nothing, the elements mean nothing."""


class Engine(Protocol):
    name: str

    def reduces_in(self, dtype: DType) -> DType:
        """The dtype that stands in for this one in a reduction."""

    def start(self, collective: Collective, x: Tensor) -> Transfer: ...


def row_major(x: Tensor) -> Value:
    """The computed value of a tensor on a JIT device, in the one layout that all ranks share."""
    backend, value = x.device._backend, value_of(x)
    with backend._lock:
        if backend._computed(value).buffer.order is None:
            return value
        signature = signature_of(COPY, (tuple(range(x.ndim)),), value.spec)
        return backend._computed(signature.run(signature, (value,)))
