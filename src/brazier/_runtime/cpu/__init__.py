"""The host processor: what it can do, LLVM's JIT for it, and its thread pool."""
