"""PyTorch's import path for these. As an attribute of `nn.utils`, this module's name means the function."""

from brazier.nn.utils._hooked_norms import remove_weight_norm, weight_norm

__all__ = ["remove_weight_norm", "weight_norm"]
