"""Checkpoints. Takes nested tensors and plain values, and hands a safetensors file to the disk; and back again.

`formats` maps a file into memory and describes it as plain values around `stored` tensors, of which no element has been
read. `trees` walks that description, and `placement` turns it into tensors on devices. `brazier.store` builds on it.
"""

from brazier._store.checkpoint import load, save
from brazier._store.errors import CheckpointError

__all__ = ["CheckpointError", "load", "save"]
