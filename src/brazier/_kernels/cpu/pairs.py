"""Products of bfloat16s, on a processor that multiplies two neighbours and adds both in one instruction.

Where the inner axis is the adjacent one, each pair is a 32-bit word. The product is then one of words, at half the
depth, and is packed and blocked as one of float32s is. Subnormal numbers count as zero, as in PyTorch.
"""

from typing import Any

from brazier import _lang as lang
from brazier._core import dtypes
from brazier._core.shapes import numel
from brazier._core.sizes import exact_quotient
from brazier._kernels.launch import Strided
from brazier._kernels.program import Product
from brazier._lang import Value
from brazier._ops.products import Roles

#: Up to so many rows, memory sets the speed.
_FEW_ROWS = 32


def suits(a: Any, b: Any, roles: Roles) -> bool:
    _, rows, _, inner = roles.split(a.shape, b.shape)
    if not a.dtype is b.dtype is dtypes.bfloat16 or len(inner) != 1 or a.strides[-1] != 1 or b.strides[-1] != 1:
        return False
    strides = [stride for x in (a, b) for size, stride in zip(x.shape[:-1], x.strides, strict=False) if size != 1]
    return numel(rows) > _FEW_ROWS and all(exact_quotient(each, 2) is not None for each in (*inner, *strides))


def in_pairs(product: Product) -> Product:
    """The sizes and strides in words. Offsets stay in elements."""
    a, b = (x._replace(strides=(*[each // 2 for each in x.strides[:-1]], 1)) for x in (product.a, product.b))
    return product._replace(inner=(product.inner[0] // 2,), a=a, b=b, has_pairs=True)


def as_words(product: Product) -> Product:
    """Inside a kernel, the operands as float32s whose bits are pairs."""
    a, b = (Strided((x.buffer + x.offset).reinterpret(dtypes.float32), 0, x.strides) for x in (product.a, product.b))
    return product._replace(a=a, b=b)


def add_products(left: Value, right: Value, total: Value) -> Value:
    return lang.intrinsic("add_pair_products", total, right, left)
