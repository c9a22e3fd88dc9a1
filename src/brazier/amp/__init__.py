"""Automatic mixed precision: `autocast` for the forward pass, and `GradScaler` for float16's narrow range."""

from brazier._tensor.autocasting import autocast, is_autocast_available
from brazier.amp._custom import custom_bwd, custom_fwd
from brazier.amp._scaler import GradScaler

__all__ = ["GradScaler", "autocast", "custom_bwd", "custom_fwd", "is_autocast_available"]
