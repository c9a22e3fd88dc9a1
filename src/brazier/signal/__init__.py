"""Signal processing, as in `torch.signal`."""

from brazier.signal import windows

__all__ = ["windows"]
