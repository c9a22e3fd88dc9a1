"""What an adapter offers, and how a kernel's buffers are bound."""

from typing import NamedTuple


class Features(NamedTuple):
    """The defaults are what every WebGPU adapter has."""

    threads: int = 256
    shared_bytes: int = 16 << 10
    bindings: int = 8
    #: The most that one binding may show. It is a power of two.
    window_bytes: int = 128 << 20
    blocks_per_axis: int = 65535
    has_float16: bool = False
    has_float64: bool = False
    #: The fewest threads that a subgroup can have, or 0 if there are no subgroups.
    subgroup: int = 0
    #: Whether quotients and roots are only estimates, which a fused multiply-add can correct.
    estimates_quotients: bool = False


PORTABLE = Features()


class Binding(NamedTuple):
    """One stretch of memory."""

    #: The pointers into it, by their positions among the kernel's parameters.
    parameters: tuple[int, ...]
    #: Bindings with the same number lie in one buffer, so that all or none of them must be declared writable.
    buffer: int
    #: How many bindings it takes to show it.
    windows: int = 1
    #: Whether each pointer's word is its offset in bytes. Otherwise all point at the start.
    has_offsets: bool = False
