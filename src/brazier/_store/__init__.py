"""Checkpoints. Takes nested tensors and plain values, and hands a safetensors file to the disk; and back again."""

from brazier._store.checkpoint import load, save
from brazier._store.errors import CheckpointError

__all__ = ["CheckpointError", "load", "save"]
