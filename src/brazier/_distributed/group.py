"""A set of ranks, and how a collective starts among them."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from brazier._autodiff.modes import no_grad
from brazier._core import dtypes
from brazier._core.errors import DeviceError, DTypeError
from brazier._core.extras import require_extra
from brazier._distributed.channel import Channel
from brazier._distributed.engine import Collective, Engine, Kind, ReduceOp
from brazier._distributed.mpi import MpiEngine
from brazier._distributed.work import Work
from brazier._tensor.complex import view_as_complex, view_as_real
from brazier._tensor.packed import is_quantized
from brazier._tensor.tensor import Tensor

if TYPE_CHECKING:
    from brazier._distributed.nccl import NcclEngine

BY_DEVICE = "cpu:mpi,cuda:nccl"
_BITWISE = (ReduceOp.BAND, ReduceOp.BOR, ReduceOp.BXOR)
#: A sum of bytes could wrap round to False.
_FOR_BOOLS = {ReduceOp.SUM: ReduceOp.MAX, ReduceOp.PRODUCT: ReduceOp.MIN}


def _require_reducible(name: str, op: ReduceOp, dtype: dtypes.DType) -> None:
    if not isinstance(op, ReduceOp):
        raise TypeError(f"{name}: `op` must be a ReduceOp, such as `ReduceOp.SUM`, not {op!r}.")
    if dtype.is_complex:
        is_defined = op in (ReduceOp.SUM, ReduceOp.AVG)
    else:
        is_defined = op not in _BITWISE if dtype.is_inexact else op is not ReduceOp.AVG
    if not is_defined:
        raise DTypeError(f"{name}: {op} is not defined for {dtype}. Convert the tensor, or use another op.")


class ProcessGroup:
    """Ranks that make the same collective calls in the same order. `new_group` makes one."""

    def __init__(self, channel: Channel, backend: str) -> None:
        self._channel, self._backend = channel, backend
        self._mpi = MpiEngine(channel)
        self._nccl: NcclEngine | None = None
        #: Oldest first. It also keeps the memory of those whose handles the program has dropped.
        self._pending: list[Work] = []

    def rank(self) -> int:
        return self._channel.rank

    def size(self) -> int:
        return len(self._channel.ranks)

    def __repr__(self) -> str:
        return f"ProcessGroup(ranks={self._channel.ranks}, backend={self._backend!r})"

    def __deepcopy__(self, memo: dict[int, Any]) -> ProcessGroup:
        return self

    def _engine(self, name: str, x: Tensor) -> Engine:
        if self._backend == "nccl" and x.device.type != "cuda":
            raise DeviceError(f'{name}: "nccl" takes tensors on a GPU, not on {x.device}. Leave `backend` out.')
        if x.device.type != "cuda" or self._backend not in ("nccl", BY_DEVICE):
            return self._mpi
        if self._nccl is None:
            require_extra("nccl", "cuda")
            from brazier._distributed.nccl import NcclEngine  # It loads CUDA's bindings.

            self._nccl = NcclEngine(self._channel, x.device)
        if x.device is not self._nccl.device:
            raise DeviceError(f"{name}: this rank's GPU is {self._nccl.device}, but the tensor is on {x.device}.")
        return self._nccl

    def _settle(self, tensors: Sequence[Tensor] | None = None) -> None:
        """Waits for the collectives that write to these tensors, or else for all."""
        cells = {id(x._cell) for x in tensors or ()}
        for work in list(self._pending):
            if tensors is None or any(id(x._cell) in cells for x in work._targets):
                work.wait()

    @no_grad()
    def _start(
        self,
        name: str,
        kind: Kind,
        x: Tensor,
        deliver: Callable[[Tensor], object],
        *,
        targets: Sequence[Tensor] = (),
        op: ReduceOp | None = None,
        root: int | None = None,
    ) -> Work:
        """When it is waited for, `deliver` gets the result, unless this rank receives nothing."""
        if is_quantized(x):
            raise DTypeError(
                f"{name}: a quantized tensor cannot be sent. Send `dequantize()`, or send it as an object."
            )
        engine, dtype = self._engine(name, x), x.dtype
        call = f"{name} of {tuple(x.shape)} {dtype} by {engine.name}"
        call += "" if root is None else f", with rank {self._channel.ranks[root]} as its root"
        x = view_as_real(x) if dtype.is_complex else x
        if op is not None:
            _require_reducible(name, op, dtype)
            call += f", with {op}"
            x = x.to(dtypes.uint8 if dtype is dtypes.bool_ else engine.reduces_in(x.dtype))
            if op is ReduceOp.AVG:  # Dividing first keeps a sum of halves from overflowing.
                x, op = x / self.size(), ReduceOp.SUM
            op = _FOR_BOOLS.get(op, op) if dtype is dtypes.bool_ else op
        transfer = engine.start(Collective(kind, call, op, root), x)
        receives = root is None or (self.rank() == root) == (kind == "reduce")

        def finish(seconds: float | None) -> None:
            result = transfer.result(seconds)
            if receives:
                deliver(view_as_complex(result) if dtype.is_complex else result.to(dtype))

        return Work(self._pending, targets, transfer.is_done, finish)

    def _meet(self, call: str) -> Work:
        met = self._channel.meet(call)
        return Work(self._pending, (), met.done, met.result)

    # Objects are pickled here and not by mpi4py, as that computes their tensors, which is this thread's work.

    def _all_gather(self, call: str, item: Any) -> list[Any]:
        pickled, comm = pickle.dumps(item), self._channel.comm
        return list(map(pickle.loads, self._channel.submit(call, lambda: comm.allgather(pickled)).result()))

    def _gather(self, call: str, item: Any, root: int = 0) -> list[Any]:
        """Empty, except at the root."""
        pickled, comm = pickle.dumps(item), self._channel.comm
        return list(map(pickle.loads, self._channel.submit(call, lambda: comm.gather(pickled, root)).result() or ()))

    def _broadcast(self, call: str, item: Any, root: int = 0) -> Any:
        pickled, comm = pickle.dumps(item) if self.rank() == root else None, self._channel.comm
        received = self._channel.submit(call, lambda: comm.bcast(pickled, root)).result()
        return item if self.rank() == root else pickle.loads(received)

    def _scatter(self, call: str, items: Sequence[Any], root: int) -> Any:
        pickled, comm = list(map(pickle.dumps, items)) if self.rank() == root else None, self._channel.comm
        return pickle.loads(self._channel.submit(call, lambda: comm.scatter(pickled, root)).result())
