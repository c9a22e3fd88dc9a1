"""How a tensor prints."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

import numpy as np

from brazier._backends.registry import is_default
from brazier._core import dtypes
from brazier._tensor.base import node_of
from brazier._tensor.conversion import plain_array

if TYPE_CHECKING:
    from brazier._tensor.tensor import Tensor


_PROFILES: dict[str, dict[str, Any]] = {
    "default": {"precision": 4, "threshold": 1000, "edgeitems": 3, "max_line_width": 100},
    "short": {"precision": 2, "threshold": 1000, "edgeitems": 2, "max_line_width": 100},
    "full": {"precision": 4, "threshold": sys.maxsize, "edgeitems": 3, "max_line_width": 100},
}
#: In the words of NumPy's `array2string`.
_options = dict(_PROFILES["default"])


def set_printoptions(
    precision: int | None = None,
    threshold: float | None = None,
    edgeitems: int | None = None,
    linewidth: int | None = None,
    profile: str | None = None,
    sci_mode: bool | None = None,
) -> None:
    """Past `threshold` elements, only `edgeitems` at each end are shown. A profile sets all that is not given."""
    if profile is not None and profile not in _PROFILES:
        raise ValueError(f"set_printoptions: profile must be one of {list(_PROFILES)}, not {profile!r}.")
    given = {"precision": precision, "threshold": threshold, "edgeitems": edgeitems, "max_line_width": linewidth}
    _options.update(_PROFILES.get(profile or "", {}))
    _options.update({name: value for name, value in given.items() if value is not None})
    style = f"{{:.{_options['precision']}{'e' if sci_mode else 'f'}}}"
    _options["formatter"] = None if sci_mode is None else {"float_kind": style.format}


def describe(self: Tensor) -> str:
    """The elements, abridged if they are many, and whatever else differs from the defaults."""
    array = plain_array(self)
    parts = [np.array2string(array, separator=", ", prefix="tensor(", floatmode="maxprec_equal", **_options)]
    if array.size == 0 and self.shape != (0,):
        parts.append(f"size={tuple(self.shape)}")
    if not is_default(self.device):
        parts.append(f"device='{self.device}'")
    if self.dtype not in (dtypes.default, dtypes.complex_of(dtypes.default), dtypes.int64, dtypes.bool_):
        parts.append(f"dtype={self.dtype}")
    if self.is_quantized:
        parts.append(f"quantized={self._cell.scheme.value.value}")  # type: ignore[attr-defined]
    if (node := node_of(self)) is not None:
        parts.append("requires_grad=True" if node.signature is None else f"grad_fn={node}")
    return f"tensor({', '.join(parts)})"
