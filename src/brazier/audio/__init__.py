"""What is particular to models of sound."""

from brazier.audio._files import load, save
from brazier.audio._transducer import RNNTLoss

__all__ = ["RNNTLoss", "load", "save"]
