"""Moves weights between modules and files, one tensor at a time.

A store lists a file's tensors as snapshots, which have a name, a shape and a dtype, and read their elements on demand.
Filters, remappers and adapters work on snapshots. `collect` takes them from a module, and `apply` puts them into one.
"""

from brazier.store._adapters import (
    Adapter,
    ChainAdapter,
    FloatCastAdapter,
    FromBurnAdapter,
    HalfPrecisionAdapter,
    ToBurnAdapter,
)
from brazier.store._modules import LoadResult, apply, collect, load_module, save_module
from brazier.store._names import KeyRemapper, PathFilter, renumber_indices
from brazier.store._snapshot import TensorSnapshot
from brazier.store._stores import BurnpackStore, PyTorchStore, SafetensorsStore, Store

__all__ = [
    "Adapter",
    "BurnpackStore",
    "ChainAdapter",
    "FloatCastAdapter",
    "FromBurnAdapter",
    "HalfPrecisionAdapter",
    "KeyRemapper",
    "LoadResult",
    "PathFilter",
    "PyTorchStore",
    "SafetensorsStore",
    "Store",
    "TensorSnapshot",
    "ToBurnAdapter",
    "apply",
    "collect",
    "load_module",
    "renumber_indices",
    "save_module",
]
