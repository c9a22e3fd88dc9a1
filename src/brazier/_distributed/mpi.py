"""The MPI engine. On `cpu` it works on the tensors' own memory, and for other devices on copies in the host's."""

from __future__ import annotations

from concurrent.futures import Future
from typing import Any

import numpy as np

from brazier._backends.stream import hold
from brazier._core import dtypes
from brazier._core.dtypes import DType
from brazier._distributed.channel import Channel
from brazier._distributed.engine import Collective, ReduceOp, row_major
from brazier._ops.op import Array
from brazier._ops.signature import Spec
from brazier._ops.value import Value
from brazier._tensor.base import value_of, wrap
from brazier._tensor.tensor import Tensor


class _Lent:
    """The memory of a `cpu` tensor and of its result."""

    def __init__(self, x: Tensor, spec: Spec) -> None:
        #: While the value is held, no plan takes its block for a result.
        self._value, self._spec = row_major(x), spec
        self._source, self._target = x.device._backend.lend(self._value, spec)
        self.source: Array = np.ndarray(x.numel(), x.dtype.numpy, self._source.owner)
        self.target: Array = np.ndarray(spec.shape.numel(), spec.dtype.numpy, self._target.owner)

    def result(self) -> Value:
        return hold(Value(self._spec), self._target)


class _Copied:
    def __init__(self, x: Tensor, spec: Spec) -> None:
        self._spec = spec
        self.source: Array = x.device._backend.download(value_of(x)).reshape(-1)
        self.target: Array = np.empty(spec.shape.numel(), spec.dtype.numpy)

    def result(self) -> Value:
        return self._spec.device._backend.upload(self.target.reshape(self._spec.shape), self._spec)


class _Transfer:
    def __init__(self, memory: _Lent | _Copied, future: Future[None]) -> None:
        self._memory, self._future = memory, future

    def is_done(self) -> bool:
        return self._future.done()

    def result(self, seconds: float | None) -> Tensor:
        self._future.result(seconds)
        return wrap(self._memory.result())


class MpiEngine:
    name = "MPI"

    def __init__(self, channel: Channel) -> None:
        self._channel = channel

    def reduces_in(self, dtype: DType) -> DType:
        return dtypes.float32 if dtype.is_half else dtype

    def start(self, collective: Collective, x: Tensor) -> _Transfer:
        spec = collective.result_of(x, len(self._channel.ranks))
        memory = _Lent(x, spec) if x.device.type == "cpu" else _Copied(x, spec)
        # The thread gets no value, or the moment at which it let go would decide which plan runs next.
        source, target = memory.source, memory.target
        return _Transfer(memory, self._channel.submit(collective.call, lambda: self._run(collective, source, target)))

    def _run(self, collective: Collective, source: Array, target: Array) -> None:
        comm, (kind, _, op, root) = self._channel.comm, collective
        match kind:
            case "all_reduce":
                comm.Allreduce(source, target, self._op(op))
            case "reduce":
                comm.Reduce(source, target, self._op(op), root)
            case "reduce_scatter":
                comm.Reduce_scatter_block(source, target, self._op(op))
            case "broadcast":  # As bytes, since MPI lacks some dtypes.
                comm.Bcast((source if self._channel.rank == root else target).view(np.uint8), root)
            case "all_gather":
                comm.Allgather(source.view(np.uint8), target.view(np.uint8))

    def _op(self, op: ReduceOp | None) -> Any:
        assert op is not None
        return getattr(self._channel.mpi, "PROD" if op is ReduceOp.PRODUCT else op.name)
