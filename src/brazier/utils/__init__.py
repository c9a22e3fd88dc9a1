"""Tools around a training loop, under PyTorch's names."""

import sys

from brazier import data
from brazier.utils import checkpoint

# So that `from brazier.utils.data.distributed import ...` finds the very modules of `brazier.data`.
sys.modules.update(
    {
        name.replace("brazier", __name__, 1): module
        for name, module in list(sys.modules.items())
        if f"{name}.".startswith("brazier.data.")
    }
)

__all__ = ["checkpoint", "data"]
