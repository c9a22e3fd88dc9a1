"""The table of each op's ONNX form, and the dtypes that those forms are written in.

The standard allows most operators on most types, but runtimes have kernels for few. So an op computes in its
dtype's *carrier*, a wider one that every runtime has, and casts back.
"""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any, NamedTuple, TypeVar

from brazier._core import dtypes
from brazier._core.dtypes import DType
from brazier._ops.op import OPS, Op

_CARRIERS = {
    **dict.fromkeys((dtypes.bool_, dtypes.int8, dtypes.uint8, dtypes.int16, dtypes.uint16), dtypes.int32),
    dtypes.uint32: dtypes.int64,
    dtypes.float16: dtypes.float32,
    dtypes.bfloat16: dtypes.float32,
}
ANY = frozenset(dtypes.BY_NAME.values())
BOOL = frozenset({dtypes.bool_})
#: For a form that rounds once, or nearly. A runtime without a float16 kernel widens by itself.
HALF = frozenset({dtypes.float16})

_Function = TypeVar("_Function", bound=Callable[..., Any])


class Rule(NamedTuple):
    """`emit(*operands, *attributes)` gives the op's result in any dtype, or for a coarse op, None to decompose it."""

    emit: Callable[..., Any]
    #: The dtypes that it takes as they are, and not in their carriers.
    keeps: Collection[DType]

    def carrier(self, dtype: DType) -> DType:
        return dtype if dtype in self.keeps else _CARRIERS.get(dtype, dtype)


RULES: dict[Op, Rule] = {}


def translates(*names: str, keeps: Collection[DType] = ()) -> Callable[[_Function], _Function]:
    def register(emit: _Function) -> _Function:
        RULES.update({OPS[name]: Rule(emit, keeps) for name in names})
        return emit

    return register
