"""PyTorch's old classes for each dtype, which live on in annotations and as constructors."""

from __future__ import annotations

from typing import Any

from brazier._core import dtypes
from brazier._core.dtypes import DType
from brazier._tensor import creation
from brazier._tensor.conversion import TYPE_NAMES
from brazier._tensor.tensor import Tensor


class TensorType(type):
    """Calling such a class gives a plain `Tensor`, and every tensor of its dtype is an instance of it."""

    dtype: DType

    def __call__(cls, *args: Any, device: Any = None) -> Tensor:
        return creation.constructed(args, cls.dtype, device)

    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, Tensor) and instance.dtype is cls.dtype


def _class_for(dtype: DType) -> Any:
    return TensorType(TYPE_NAMES[dtype], (), {"dtype": dtype, "__module__": "brazier"})


BoolTensor = _class_for(dtypes.bool_)
ByteTensor = _class_for(dtypes.uint8)
CharTensor = _class_for(dtypes.int8)
ShortTensor = _class_for(dtypes.int16)
IntTensor = _class_for(dtypes.int32)
LongTensor = _class_for(dtypes.int64)
HalfTensor = _class_for(dtypes.float16)
BFloat16Tensor = _class_for(dtypes.bfloat16)
FloatTensor = _class_for(dtypes.float32)
DoubleTensor = _class_for(dtypes.float64)
