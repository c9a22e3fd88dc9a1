"""What every launch of a user's kernel checks, whatever its language."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any

from brazier._core.device import Device
from brazier._core.mode import MODE
from brazier._ops.signature import device_mismatch

MAX_BLOCKS = (1 << 31) - 1


def grid_sizes(kernel: str, what: str, given: Any, least: int, most: int) -> tuple[int, ...]:
    try:
        sizes = tuple(map(operator.index, given if isinstance(given, tuple | list) else (given,)))
    except TypeError:
        raise TypeError(f"{kernel}: {what} must be an integer or a tuple of them, not {given!r}.") from None
    if not 1 <= len(sizes) <= 3 or min(sizes) < least or math.prod(sizes) > most:
        raise ValueError(
            f"{kernel}: {what} must be one to three sizes of at least {least}, with a product of at most "
            f"{most}, not {given}."
        )
    return sizes


def common_device(kernel: str, tensors: Sequence[Any]) -> Device:
    specs = [x._spec for x in tensors]
    if any(spec.device is not specs[0].device for spec in specs):
        raise device_mismatch(kernel, specs)
    return specs[0].device


def check_writable(kernel: str, targets: Sequence[tuple[str, Any]]) -> None:
    for position, (name, x) in enumerate(targets):
        what = f"{kernel}: the kernel writes to `{name}`"
        if MODE.enabled and x.requires_grad:
            raise RuntimeError(
                f"{what}, which requires grad, but a launch has no gradient. Launch it inside `no_grad()` or an "
                "`autograd.Function`."
            )
        if x._view is not None and x._view.overlaps:
            raise RuntimeError(f"{what}, several of whose elements share one location. Pass a `clone()`.")
        for other, y in targets[:position]:
            if x._cell is y._cell and (x._view is None or y._view is None or x is y):
                raise RuntimeError(f"{what} and to `{other}`, which overlap. Pass a `clone()` for one.")
