"""Prints the kernel IR as WGSL.

A kernel reads its arguments from a uniform array of 64-bit words at binding 0. The first word is the number of tasks,
and parameter `n` is word `n + 1`. Its memory is at the bindings that follow. A vector becomes one value for each lane.

| module | job |
|---|---|
| `features` | what an adapter offers, and how a kernel's buffers are bound |
| `numbers` | every dtype in the four that WGSL has |
| `memory`, `accesses` | buffers as arrays of words, and loads, stores and atomics on them |
| `meetings` | kernels whose threads meet in ways that WGSL forbids |
| `printer` | the instructions |
"""

from brazier._codegen.wgsl.features import PORTABLE, Binding, Features
from brazier._codegen.wgsl.printer import ENTRY, Shader, print_wgsl

__all__ = ["ENTRY", "PORTABLE", "Binding", "Features", "Shader", "print_wgsl"]
