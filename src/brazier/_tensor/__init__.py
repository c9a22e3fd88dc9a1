"""The public tensor API. Functions check and normalise PyTorch's arguments, then `apply` an op or derive a view.

`base` holds what a tensor is, the other modules hold functions by family, `methods` and `in_place_methods` list them as
methods, and `tensor` puts the class together.
"""
