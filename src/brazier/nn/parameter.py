"""The kinds of tensor that a module registers, under the path where PyTorch also has them."""

from brazier._tensor.parameter import Buffer, Parameter

__all__ = ["Buffer", "Parameter"]
