"""Attention that never stores the scores: they stay in the registers of the warp that made them."""

from brazier._kernels.gpu.attention.routines import Attention, AttentionBackward

__all__ = ["Attention", "AttentionBackward"]
