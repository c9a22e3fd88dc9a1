"""Collectives among the processes of one job. MPI and NCCL move the data; this package checks calls and lends memory.

| module | job |
|---|---|
| `collectives`, `objects` | PyTorch's functions, on tensors and on Python objects |
| `world`, `group`, `work` | making and finding groups; starting a collective in one; waiting for it |
| `reducer`, `flat` | averaging gradients during a backward pass; many tensors in one message |
| `engine`, `mpi`, `nccl` | what an engine is, and the two that there are |
| `channel`, `job` | an MPI communicator with its thread; MPI's start, and the end of a rank |
"""
