"""The NCCL engine, for one GPU of each rank. It has a stream of its own, so a transfer overlaps later kernels."""

from __future__ import annotations

import ctypes
import functools
import os
from ctypes import POINTER, c_char_p, c_int, c_size_t, c_void_p
from importlib.util import find_spec
from typing import Any

from cuda.bindings import driver

from brazier._backends.stream import hold
from brazier._core import dtypes
from brazier._core.device import Device
from brazier._core.dtypes import DType
from brazier._core.errors import DeviceError
from brazier._distributed.channel import Channel
from brazier._distributed.engine import Collective, ReduceOp, row_major
from brazier._ops.signature import Spec
from brazier._ops.value import Value
from brazier._runtime.cuda.calls import checked
from brazier._runtime.cuda.events import Event
from brazier._runtime.pool import Block, size_class
from brazier._tensor.base import wrap
from brazier._tensor.tensor import Tensor

#: `ncclDataType_t` and `ncclRedOp_t`, from nccl.h.
TYPES = {
    dtypes.int8: 0,
    dtypes.uint8: 1,
    dtypes.int32: 2,
    dtypes.uint32: 3,
    dtypes.int64: 4,
    dtypes.uint64: 5,
    dtypes.float16: 6,
    dtypes.float32: 7,
    dtypes.float64: 8,
    dtypes.bfloat16: 9,
}
OPS = {ReduceOp.SUM: 0, ReduceOp.PRODUCT: 1, ReduceOp.MAX: 2, ReduceOp.MIN: 3}


class UniqueId(ctypes.Structure):
    _fields_ = (("internal", ctypes.c_ubyte * 128),)


_DATA, _QUEUE = (c_void_p, c_void_p, c_size_t, c_int), (c_void_p, c_void_p)  # From, to, count, type; comm, stream.
PARAMETERS: dict[str, tuple[Any, ...]] = {
    "ncclGetUniqueId": (POINTER(UniqueId),),
    "ncclCommInitRank": (POINTER(c_void_p), c_int, UniqueId, c_int),
    "ncclCommDestroy": (c_void_p,),
    "ncclAllReduce": (*_DATA, c_int, *_QUEUE),
    "ncclReduce": (*_DATA, c_int, c_int, *_QUEUE),
    "ncclReduceScatter": (*_DATA, c_int, *_QUEUE),
    "ncclBroadcast": (*_DATA, c_int, *_QUEUE),
    "ncclAllGather": (*_DATA, *_QUEUE),
    "ncclGetErrorString": (c_int,),
    "ncclGetLastError": (c_void_p,),
}


@functools.cache
def _library() -> ctypes.CDLL:
    package = find_spec("nvidia") and find_spec("nvidia.nccl")
    if package is None or not package.submodule_search_locations:
        raise ImportError(
            'Collectives on a GPU need NCCL, from the `nccl` extra. Run `pip install "brazier-ml[nccl]"`.'
        )
    library = ctypes.CDLL(os.path.join(next(iter(package.submodule_search_locations)), "lib", "libnccl.so.2"))
    for name, parameters in PARAMETERS.items():
        library_function = getattr(library, name)
        library_function.argtypes, library_function.restype = parameters, c_char_p if "Error" in name else c_int
    return library


def _nccl(name: str, *args: Any) -> None:
    library = _library()
    if status := getattr(library, name)(*args):
        reason, detail = library.ncclGetErrorString(status), library.ncclGetLastError(None)
        raise DeviceError(f"{name} failed: {reason.decode()}. {(detail or b'').decode()}")


class _Transfer:
    """The pool reuses a block in the order of the device's stream, so both are held until that waits for `done`."""

    def __init__(self, source: Value, target: Block, spec: Spec, done: Event) -> None:
        self._source, self._target, self._spec, self._done = (source, source.buffer), target, spec, done

    def is_done(self) -> bool:
        self._spec.device._backend.context.enter()
        return self._done.has_passed()

    def result(self, seconds: float | None) -> Tensor:
        """It is the device that waits, and not the host, which therefore has no use for a time limit."""
        backend = self._spec.device._backend
        with backend._lock:
            backend.context.enter()
            self._done.hold_up(backend.context.stream)
        return wrap(hold(Value(self._spec), self._target))


class NcclEngine:
    name = "NCCL"

    def __init__(self, channel: Channel, device: Device) -> None:
        self._channel, self.device, self._backend = channel, device, device._backend
        self._backend.context.enter()
        unique = UniqueId()
        if channel.rank == 0:
            _nccl("ncclGetUniqueId", unique)
        shared = channel.submit("the first collective on a GPU", lambda: channel.comm.bcast(bytes(unique))).result()
        self._comm = c_void_p()
        _nccl("ncclCommInitRank", self._comm, len(channel.ranks), UniqueId.from_buffer_copy(shared), channel.rank)
        self._backend.context.enter()
        # With the highest priority, or its few blocks would queue behind those of the backward pass.
        _, first = checked(driver.cuCtxGetStreamPriorityRange())
        unordered = driver.CUstream_flags.CU_STREAM_NON_BLOCKING
        self._stream = int(checked(driver.cuStreamCreateWithPriority(unordered, first)))
        channel.on_close.append(self._close)

    def _close(self) -> None:
        self._backend.context.enter()
        checked(driver.cuStreamSynchronize(self._stream))
        _nccl("ncclCommDestroy", self._comm)
        checked(driver.cuStreamDestroy(self._stream))

    def reduces_in(self, dtype: DType) -> DType:
        return dtype if dtype in TYPES else dtypes.int32

    def start(self, collective: Collective, x: Tensor) -> _Transfer:
        if collective.op is not None and collective.op not in OPS:
            raise ValueError(f"{collective.call}: NCCL has no bitwise reductions. Reduce a copy on the cpu.")
        backend, spec = self._backend, collective.result_of(x, len(self._channel.ranks))
        with backend._lock:  # Index checks are looked at when Brazier reads a result. NCCL's reading would not count.
            source = backend.verified(row_major(x))
        self._channel.meet(collective.call).result()
        with backend._lock:
            target = backend.pool.take(size_class(spec.shape.numel() * spec.dtype.itemsize))
            backend.pool.note_peak()
            backend.context.enter()
            Event(backend.context.stream).hold_up(self._stream)
            if x.numel():
                self._queue(collective, source, target)
            return _Transfer(source, target, spec, Event(self._stream))

    def _queue(self, collective: Collective, source: Value, target: Block) -> None:
        kind, _, op, root = collective
        count, dtype = source.spec.shape.numel(), source.spec.dtype
        if op is None:  # As bytes, since NCCL lacks some dtypes.
            count, dtype = count * dtype.itemsize, dtypes.uint8
        if kind == "reduce_scatter":  # It counts what one rank receives.
            count //= len(self._channel.ranks)
        options = [*([] if op is None else [OPS[op]]), *([] if root is None else [root])]
        name = f"nccl{kind.title().replace('_', '')}"
        _nccl(name, source.buffer.address, target.address, count, TYPES[dtype], *options, self._comm, self._stream)
