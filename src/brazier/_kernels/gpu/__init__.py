"""Kernels for GPUs: many small tasks, each a block of threads that share memory."""
