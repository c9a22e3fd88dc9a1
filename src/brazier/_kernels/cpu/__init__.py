"""Kernels for processors: vectors in registers, blocks in caches, and a few large tasks."""
