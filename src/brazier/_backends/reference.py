"""The `numpy` device: every op at once, by its NumPy reference. All other devices are tested against it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from brazier._core import dtypes
from brazier._core.device import Device
from brazier._core.dtypes import DType
from brazier._ops.elementwise import CAST, Elementwise
from brazier._ops.op import Array, Input, Op, Operand
from brazier._ops.signature import Signature, Spec
from brazier._ops.value import Backend, Value, resolved
from brazier._ops.views import EXPAND, PERMUTE, RESHAPE, SLICE

_DEVICE = Device("numpy")


class _Array(Operand):
    """What decompositions run on. Arrays are shared freely, as nothing writes to them."""

    __slots__ = ("array", "dtype", "shape", "weak")
    device = _DEVICE

    def __init__(self, array: Array, dtype: DType, weak: bool = False) -> None:
        self.array = array
        self.shape = array.shape
        self.dtype = dtype
        self.weak = weak

    def _apply(self, op: Op, attrs: tuple[Any, ...], *inputs: Input) -> Any:
        return _evaluate(op, attrs, inputs)

    def widened(self, dtype: DType) -> Array:
        """The elements rounded to `dtype`, in the type that arithmetic on it uses."""
        array = self.array.astype(self.dtype.widened.numpy, copy=False)
        if dtype is self.dtype:
            return array
        return np.asarray(CAST.reference(array, dtype)).astype(dtype.widened.numpy, copy=False)


def _operand(x: Input) -> _Array:
    if isinstance(x, _Array):
        return x
    dtype = dtypes.OF_PYTHON_TYPE[type(x)]
    return _Array(np.asarray(x, dtype.numpy), dtype, weak=True)


def _evaluate(op: Op, attrs: tuple[Any, ...], inputs: Sequence[Input]) -> Any:
    if not op.is_primitive:
        return op.decompose(*inputs, *attrs)
    operands = [_operand(x) for x in inputs]
    shape, dtype = op.infer(*operands, *attrs)
    if op in (RESHAPE, PERMUTE, EXPAND, SLICE):
        arrays = [operands[0].array]
    elif isinstance(op, Elementwise):
        pairs = zip(operands, op.operand_types(*operands), strict=True)
        arrays = [x.widened(op.conversion(x, common)) for x, common in pairs]
    else:
        arrays = [x.widened(x.dtype) for x in operands]
    result = np.asarray(op.reference(*arrays, *attrs)).astype(dtype.numpy, copy=False)
    return _Array(result if result.shape == shape else np.broadcast_to(result, shape), dtype)


class ReferenceBackend(Backend):
    hardware = f"NumPy {np.__version__}"

    def run(self, signature: Signature, inputs: Sequence[Any]) -> Any:
        operands = [_Array(x.buffer, x.spec.dtype) if isinstance(x, Value) else x for x in map(resolved, inputs)]
        with np.errstate(all="ignore"):
            result = _evaluate(signature.op, signature.attrs, operands)
        if signature.op.returns_list:
            return [Value(spec, each.array) for spec, each in zip(signature.outputs, result, strict=True)]
        return Value(signature.outputs[0], result.array)

    def upload(self, array: Array, spec: Spec) -> Value:
        return Value(spec, np.array(array))

    def download(self, value: Value) -> Array:
        return np.array(value.buffer, order="C")

    def synchronize(self) -> None:
        """Nothing is ever pending."""


def available(type: str) -> list[Device]:
    return [_DEVICE]


def open_backend(device: Device) -> Backend:
    return ReferenceBackend(device)
