"""What is particular to models of images."""

from brazier.vision._style import GramMatrixLoss

__all__ = ["GramMatrixLoss"]
