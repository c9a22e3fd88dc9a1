"""Tools that work on a model's parameters and gradients."""

from brazier.nn.utils._clipping import clip_grad_norm_, clip_grad_value_

__all__ = ["clip_grad_norm_", "clip_grad_value_"]
