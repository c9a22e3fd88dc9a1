"""Checkpoints. Takes nested tensors and plain values, and hands a safetensors file to the disk; and back again."""

from brazier._store.checkpoint import load, save

__all__ = ["load", "save"]
