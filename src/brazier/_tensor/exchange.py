"""Tensors to and from other libraries, by DLPack.

Values never change and their memory is reused, so none is shared: each exchange is a copy on the same device.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from brazier._backends.registry import DeviceLike, host, resolve
from brazier._core.device import Device
from brazier._core.shapes import dense_strides, inverse_permutation
from brazier._ops.signature import spec_of
from brazier._ops.views import reshape
from brazier._runtime import dlpack
from brazier._tensor import conversion, creation, indexing, shaping
from brazier._tensor.base import TensorBase, node_of, value_of, wrap

if TYPE_CHECKING:
    from brazier._tensor.tensor import Tensor

_HOST = (dlpack.CPU, 0)
_ON_HOST, _ON_GPU = (dlpack.CPU, dlpack.CUDA_HOST), (dlpack.CUDA, dlpack.CUDA_MANAGED)
_LEGACY_STREAM, _NO_STREAM = 1, -1


def _refuse_sharing(op: str, copy: bool | None) -> None:
    if copy is not None and not copy:
        raise BufferError(f"{op}: a tensor never shares memory with another library, so `copy=False` cannot be met.")


def dlpack_device(self: Tensor) -> tuple[int, int]:
    """DLPack's numbers for the kind of memory and for the device."""
    return (dlpack.CUDA, self.device.index or 0) if self.device.type == "cuda" else _HOST


def to_dlpack(
    self: Tensor,
    *,
    stream: int | None = None,
    max_version: tuple[int, int] | None = None,
    dl_device: tuple[int, int] | None = None,
    copy: bool | None = None,
) -> Any:
    """A capsule with a row-major copy, which is the consumer's own. On a GPU, later work on `stream` can read it."""
    _refuse_sharing("__dlpack__", copy)
    if node_of(self) is not None:
        raise BufferError("__dlpack__: this tensor requires grad. Export `tensor.detach()`.")
    if self.dtype.is_complex:
        raise BufferError(f"__dlpack__: cannot export {self.dtype}. Export `view_as_real(tensor)`, or use `numpy()`.")
    kind, index = map(int, dlpack_device(self) if dl_device is None else dl_device)
    if (kind, index) == _HOST:
        if stream not in (None, _NO_STREAM):
            raise ValueError(f"__dlpack__: the host has no streams, so `stream` must be None, not {stream!r}.")
        owner = conversion.download(self)
        address = owner.__array_interface__["data"][0]
    elif kind == dlpack.CUDA:
        if stream is not None and (not isinstance(stream, int) or stream == 0 or stream < _NO_STREAM):
            raise ValueError(f"__dlpack__: {stream!r} is not a CUDA stream. Pass its handle, or 1 for the default one.")
        device = resolve(Device("cuda", index))
        # The copy is made on a stream that the consumer cannot wait for by itself, so -1 still has to wait here.
        consumer = None if stream == _NO_STREAM else stream or _LEGACY_STREAM
        address, owner = device._backend.copy_out(value_of(conversion.moved(self, device)), consumer)
    else:
        raise BufferError(f"__dlpack__: cannot export to DLPack's device {(kind, index)}. Ask for the CPU or CUDA.")
    memory = dlpack.Memory(address, self.shape, dense_strides(self.shape), self.dtype, (kind, index), owner)
    return dlpack.pack(memory, versioned=max_version is not None and max_version[0] >= dlpack.VERSION[0])


def _capsule_of(producer: Any) -> Any:
    kind, index = producer.__dlpack_device__()
    options = {"stream": resolve(Device("cuda", index))._backend.context.stream} if kind in _ON_GPU else {}
    try:
        return producer.__dlpack__(max_version=dlpack.VERSION, **options)
    except TypeError:  # The producer is older than versioned capsules.
        return producer.__dlpack__(**options)


def _reach(memory: dlpack.Memory) -> tuple[int, int]:
    """The offset of the lowest element, and the number of places from there to the highest."""
    if 0 in memory.shape:
        return 0, 0
    ends = [(size - 1) * stride for size, stride in zip(memory.shape, memory.strides, strict=True)]
    return sum(end for end in ends if end < 0), sum(map(abs, ends)) + 1


def _picked(stretch: Tensor, memory: dlpack.Memory) -> Tensor:
    """The elements, from a flat copy of the stretch of memory that they lie in."""
    shape, strides = memory.shape, memory.strides
    order = sorted(range(len(shape)), key=lambda dim: -strides[dim])
    packed = zip(shape, strides, dense_strides(shape, tuple(order)), strict=True)
    if 0 in shape or all(size == 1 or stride == dense for size, stride, dense in packed):
        stored = reshape(stretch, tuple(shape[dim] for dim in order))
        if order == sorted(order):
            return stored
        return conversion.clone(shaping.permute(stored, inverse_permutation(order)))
    places = creation.full((), -_reach(memory)[0], device=stretch.device)
    for size, stride in zip(shape, strides, strict=True):
        places = shaping.unsqueeze(places, -1) + creation.arange(size, device=stretch.device) * stride
    return reshape(indexing.index_select(stretch, 0, shaping.flatten(places)), shape)


def _from_gpu(memory: dlpack.Memory, *, is_ordered: bool) -> Tensor:
    device, (lowest, count) = resolve(Device("cuda", memory.device[1])), _reach(memory)
    address = memory.address + lowest * memory.dtype.itemsize
    stretch = device._backend.copy_in(address, spec_of((count,), memory.dtype, device), is_ordered=is_ordered)
    return _picked(wrap(stretch), memory)


def from_dlpack(ext_tensor: Any, *, device: DeviceLike = None, copy: bool | None = None) -> Tensor:
    """A tensor with the present values of another library's array, or of a DLPack capsule.

    It is on the same device unless `device` names another. Data on a GPU is copied there, not through the host.
    """
    _refuse_sharing("from_dlpack", copy)
    if isinstance(ext_tensor, TensorBase):
        return creation.tensor(ext_tensor, device=device)
    is_producer = hasattr(ext_tensor, "__dlpack__")
    memory = dlpack.unpack(_capsule_of(ext_tensor) if is_producer else ext_tensor)
    if memory.device[0] in _ON_HOST:
        return conversion.upload(dlpack.host_array(memory), resolve(device or host()))
    if memory.device[0] in _ON_GPU:
        return conversion.to(_from_gpu(memory, is_ordered=is_producer), device=device)
    raise BufferError(f"from_dlpack: cannot read DLPack's device {memory.device}. Move the data to the CPU or CUDA.")
