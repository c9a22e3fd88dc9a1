"""What kernels are chosen by: the GPU's limits, and the alignment that its wide loads need."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from brazier._core.dtypes import DType
from brazier._core.sizes import exact_quotient
from brazier._kernels.launch import Runtime


class Gpu(NamedTuple):
    name: str
    #: The compute capability, as in 90 for 9.0. It is 0 for a GPU that is not driven through CUDA.
    capability: int
    processors: int
    #: The most that one block may have.
    shared_bytes: int
    threads: int = 1024
    #: The most buffers that one kernel can reach.
    buffers: int = 1 << 16
    #: Whether it has atomics for float64.
    adds_float64: bool = True
    #: Whether a kernel can choose among its buffers as it runs, because they come as addresses.
    has_addresses: bool = True
    #: Whether products are offered to the vendor's libraries.
    has_libraries: bool = False

    def has_tensor_cores(self, dtype: DType) -> bool:
        return dtype.is_half and self.capability >= 80

    def has_warpgroups(self, dtype: DType) -> bool:
        return dtype.is_half and self.capability == 90


def all_multiples(sizes: Sequence[Any], divisor: int) -> bool:
    return all(exact_quotient(n.value if isinstance(n, Runtime) else n, divisor) is not None for n in sizes)
