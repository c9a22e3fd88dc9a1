"""Runs compiled code: memory pools, caches on disk, autotune, and each device's compiler and launcher.

| module | job |
|---|---|
| `pool`, `dlpack` | device memory that is kept for reuse, and memory that other libraries give or take |
| `disk_cache`, `autotune` | what is kept between processes, and the race among a kernel's variants |
| `cpu`, `webgpu` | LLVM's JIT with a team of threads, and an adapter of the `wgpu` library |
| `driver`, `cuda`, `hip` | what NVIDIA's and AMD's drivers share, and each one's own calls |
"""
