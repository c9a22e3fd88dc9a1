"""The public tensor API. Functions check and normalise PyTorch's arguments, then `apply` an op or derive a view.

`base` holds what a tensor is, the other modules hold functions by family, and `tensor` lists them as methods.
"""
