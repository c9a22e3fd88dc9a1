"""An item as CBOR, which holds only data. Arrays and tensors are tagged lists of a dtype, a shape and the elements."""

from __future__ import annotations

from typing import Any

import cbor2
import numpy as np

from brazier._core import dtypes
from brazier._tensor.creation import tensor
from brazier._tensor.tensor import Tensor
from brazier._tensor.trees import map_leaves

# These numbers are part of the file format.
_ARRAY, _SCALAR, _TENSOR, _BFLOAT16_TENSOR = range(0x425A00, 0x425A04)


def _encode_other(encoder: Any, value: Any) -> None:
    if isinstance(value, Tensor):
        # NumPy has no name for bfloat16 that another process would know. Widening it is exact.
        tag = _BFLOAT16_TENSOR if value.dtype is dtypes.bfloat16 else _TENSOR
        array = (value.float() if tag == _BFLOAT16_TENSOR else value).detach().cpu().numpy()
    elif isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biufcSU":
        tag, array = _ARRAY if isinstance(value, np.ndarray) else _SCALAR, np.asarray(value)
    else:
        found = f"an array of {value.dtype}" if isinstance(value, np.ndarray) else f"a {type(value).__name__}"
        raise TypeError(f"it holds {found}")
    encoder.encode(cbor2.CBORTag(tag, [array.dtype.str, array.shape, array.tobytes()]))


def _decode_tag(tagged: Any) -> Any:
    if not _ARRAY <= tagged.tag <= _BFLOAT16_TENSOR:
        raise ValueError(f"the tag {tagged.tag} is unknown")
    dtype, shape, elements = tagged.value
    array = np.frombuffer(elements, dtype).reshape(shape)
    if tagged.tag in (_ARRAY, _SCALAR):
        return array.copy() if tagged.tag == _ARRAY else array[()]
    return tensor(array, dtype=dtypes.bfloat16 if tagged.tag == _BFLOAT16_TENSOR else None)


def pack(item: Any) -> bytes:
    try:
        return cbor2.dumps(item, default=_encode_other)
    except (TypeError, cbor2.CBOREncodeError) as error:
        raise TypeError(
            f"SqliteDatasetWriter: cannot store the item: {error}. Use numbers, text, bytes, None, arrays and "
            "tensors, inside any dicts and lists."
        ) from None


def unpack(content: bytes) -> Any:
    try:
        return map_leaves(_decode_tag, cbor2.loads(content), cbor2.CBORTag)
    except (TypeError, cbor2.CBORDecodeError) as error:
        raise ValueError(str(error)) from error
