"""Kernels, written in the kernel language, and each class of hardware's choices among them.

A fused kernel receives its work as a `Program`. A `Target` turns programs into `Launch`es, which are plain data.
"""
