"""Compiles the functions that are marked `@native`, which record ops, into calls of CPython's C API.

Their Python source is their only definition. It runs as it is until a program has recorded enough to repay the
compiler, and always on an interpreter that `installing` does not know. The machine code does the same without the
interpreter's loop and frames, and reads and writes `__slots__` directly. It differs only in that:

- global names, closure variables and defaults are read once, when the function is compiled;
- a local variable is None until it is assigned, and may let go of its value at the end of its block;
- it has no frame, so it is absent from tracebacks, and `except` does not set `sys.exception()`;
- a context manager cannot swallow an exception.

| module | job |
|---|---|
| `installing`, `linking` | when to compile, and how machine code takes a function's place |
| `statements`, `expressions` | Python's syntax tree to LLVM assembly |
| `parameters`, `scopes` | how a body gets its arguments, and which variables can live in registers |
| `emitter` | blocks, reference counts, and what to undo after an error |
| `objects.ll` | the helpers that the machine code calls |
"""

from brazier._native.installing import INSTALLER

__all__ = ["INSTALLER"]
