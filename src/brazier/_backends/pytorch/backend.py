"""One of PyTorch's devices, as a device of Brazier."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch

from brazier._backends.eager import EagerBackend, Elements
from brazier._backends.pytorch.coarse import KERNELS
from brazier._backends.pytorch.primitives import RULES
from brazier._backends.pytorch.storage import converted, held_as, namesake
from brazier._core import dtypes
from brazier._core.device import Device
from brazier._core.dtypes import DType
from brazier._core.errors import DeviceError, OutOfMemoryError
from brazier._core.shapes import Shape
from brazier._ops.op import Array, Input, Op
from brazier._ops.signature import Signature, Spec
from brazier._ops.value import Value


class TorchBackend(EagerBackend):
    """Its tensors never require grad, so PyTorch's own autograd records nothing, whatever its mode."""

    def __init__(self, device: Device) -> None:
        super().__init__(device)
        self._place = torch.device(device.location)
        kind = self._place.type
        name = torch.cuda.get_device_name(self._place) if kind == "cuda" else kind
        self.hardware = f"PyTorch {torch.__version__} on {name}"
        # PyTorch can store uint64, but not compare or divide it.
        self.lacks = frozenset({dtypes.uint64, dtypes.float64} if kind == "mps" else {dtypes.uint64})

    @contextlib.contextmanager
    def _running(self, op: str) -> Iterator[None]:
        """Suspends PyTorch's autocast, and turns its errors into Brazier's."""
        kind = self._place.type
        try:
            with torch.autocast(kind, enabled=False) if torch.is_autocast_enabled(kind) else contextlib.nullcontext():
                yield
        except NotImplementedError as error:
            raise DeviceError(f"{op}: the {self.device} device cannot compute this. {error}") from None
        except RuntimeError as error:
            # Only a GPU's allocator has an error class of its own.
            if isinstance(error, torch.OutOfMemoryError) or "DefaultCPUAllocator" in str(error):
                raise OutOfMemoryError(f"{op}: the {self.device} device is out of memory. {error}") from None
            raise

    def run(self, signature: Signature, inputs: Sequence[Any]) -> Any:
        with self._running(signature.op.public_name(signature.attrs)):
            return super().run(signature, inputs)

    def upload(self, array: Array, spec: Spec) -> Value:
        with self._running("to"):
            return super().upload(array, spec)

    def download(self, value: Value) -> Array:
        with self._running("to"):
            return super().download(value)

    def store(self, array: Array, dtype: DType) -> torch.Tensor:
        if not array.shape and not dtype.is_half:  # A copy to a GPU would wait for it.
            return torch.full((), array.item(), dtype=held_as(dtype), device=self._place)
        own = np.array(array, dtype.numpy, order="C")
        if dtype is dtypes.bfloat16:  # PyTorch does not know NumPy's.
            return torch.from_numpy(own.view(np.int16)).view(torch.bfloat16).to(self._place)
        return torch.from_numpy(own).to(held_as(dtype)).to(self._place)

    def read(self, data: torch.Tensor, dtype: DType) -> Array:
        array = np.empty(data.shape, dtype.numpy)
        if dtype is dtypes.bfloat16:
            torch.from_numpy(array.view(np.int16)).copy_(data.view(torch.int16))
        else:
            torch.from_numpy(array).copy_(data)
        return array

    def copy_in(self, tensor: torch.Tensor, spec: Spec) -> Value:
        """A value with the present elements of a caller's tensor, from any of PyTorch's devices."""
        with self._running("from_torch"):
            return Value(spec, tensor.detach().to(self._place, held_as(spec.dtype), copy=True).resolve_neg())

    def copy_out(self, value: Value) -> torch.Tensor:
        """A row-major tensor that is the caller's own."""
        with self._running("to_torch"):
            return value.buffer.to(namesake(value.spec.dtype), copy=True, memory_format=torch.contiguous_format)

    def convert(self, x: Elements, dtype: DType) -> torch.Tensor:
        return converted(x.data, dtype)

    def compute(self, op: Op, operands: list[Elements], attrs: tuple[Any, ...], shape: Shape, dtype: DType) -> Any:
        result = RULES[op](*operands, *attrs)
        data = converted(result.data if isinstance(result, Elements) else result, dtype)
        return data if data.shape == shape else data.expand(shape)

    def take_over(self, op: Op, inputs: Sequence[Input], attrs: tuple[Any, ...]) -> Elements | None:
        tensors = [x for x in inputs if isinstance(x, Elements)]
        if op not in KERNELS or not all(x.dtype.is_floating_point and 0 not in x.shape for x in tensors):
            return None
        data = KERNELS[op](*[x.data if isinstance(x, Elements) else x for x in inputs], *attrs)
        return None if data is None else Elements(self, data, data.shape, tensors[0].dtype)

    def synchronize(self) -> None:
        if self._place.type != "cpu":
            torch.accelerator.synchronize(self._place)

    def release_memory(self) -> None:
        if self._place.type != "cpu":
            torch.get_device_module(self._place).empty_cache()
