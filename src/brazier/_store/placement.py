"""Turns stored tensors into tensors on devices. Those that shared elements in the file share them again."""

from __future__ import annotations

import math
import re
import reprlib
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from brazier._backends.registry import host, resolve, resolve_stored
from brazier._core.device import Device
from brazier._core.errors import DeviceError
from brazier._core.shapes import inverse_permutation
from brazier._ops.op import Array
from brazier._store import quantized, trees
from brazier._store.errors import damaged
from brazier._store.stored import Storage, Stored
from brazier._tensor.conversion import upload
from brazier._tensor.parameter import Parameter
from brazier._tensor.tensor import Tensor

MapLocation: TypeAlias = Device | str | Mapping[Any, Device | str] | Callable[[Tensor, str], Tensor | None] | None

_DEVICE_NAME = re.compile(r"(torch:)?[a-z][a-z0-9_]*(:\d+)?|wss?://[][\w:./-]{1,300}")


def placed(root: Any, map_location: MapLocation) -> Any:
    """`root`, with a tensor for each stored one."""
    users: defaultdict[Storage, list[Stored]] = defaultdict(list)
    trees.rebuilt(root, lambda stored: None if stored.numpy else users[stored.storage].append(stored))
    tensors: dict[object, Tensor] = {}
    # A storage is resident twice while it is copied, so the largest go first, when little else is.
    for storage in sorted(users, key=lambda storage: -storage.nbytes):
        distinct = {stored.elements: stored for stored in users[storage]}
        flat = _upload(storage.read(), users[storage][0].device, map_location) if len(distinct) > 1 else None
        for elements, stored in distinct.items():
            view = None if flat is None else _view(flat, stored)
            tensors[elements] = _upload(stored.read(), stored.device, map_location) if view is None else view

    def tensor_for(stored: Stored) -> Tensor | Array:
        if stored.numpy:
            return stored.read().copy()
        tensor, tracked = tensors[stored.elements].detach(), stored.requires_grad
        return Parameter(tensor, tracked) if stored.parameter else tensor.requires_grad_(tracked)

    return trees.rebuilt(root, tensor_for, quantized.assembler())


def _upload(array: Array, saved_on: str | None, map_location: MapLocation) -> Tensor:
    if isinstance(map_location, str | Device):
        return upload(array, resolve(map_location))
    saved_on = saved_on or str(resolve(None))
    if isinstance(map_location, Mapping):
        for source, target in map_location.items():
            if str(source) == saved_on:
                return upload(array, resolve(target))
    elif map_location is not None and (moved := map_location(upload(array, host()), saved_on)) is not None:
        return moved
    try:
        device = resolve_stored(saved_on)
    except DeviceError as error:
        if not _DEVICE_NAME.fullmatch(saved_on):
            raise damaged(f"a tensor's device is {reprlib.repr(saved_on)}") from None
        raise DeviceError(f'a tensor was saved from "{saved_on}", so pass `map_location`. {error}') from None
    return upload(array, device)


def _view(flat: Tensor, stored: Stored) -> Tensor | None:
    """The view of a storage with these strides, or None if slices and reshapes cannot express it.

    Each dimension, from the widest stride down, folds the last axis into rows and picks some of them.
    """
    shape, strides, offset = stored.shape, stored.strides, stored.offset
    if 0 in shape:
        return None
    moving = [dim for dim in range(len(shape)) if shape[dim] > 1 and strides[dim]]
    order = sorted(moving, key=lambda dim: -strides[dim])
    reach = 1 + sum((shape[dim] - 1) * strides[dim] for dim in order)
    view = flat
    for dim in order:
        size, stride, length = shape[dim], strides[dim], view.shape[-1]
        reach -= (size - 1) * stride
        width = math.gcd(stride, length)
        if offset % width + reach <= width:  # The rows tile the whole axis.
            (first, offset), step = divmod(offset, width), stride // width
            view = view.unflatten(-1, (-1, width))[..., first : first + (size - 1) * step + 1 : step, :]
        elif reach <= stride and size * stride <= length:  # They tile a stretch of it.
            start = min(offset, length - size * stride)
            view, offset = view.narrow(-1, start, size * stride).unflatten(-1, (size, stride)), offset - start
        else:
            return None
    view = view[..., offset].permute(inverse_permutation([moving.index(dim) for dim in order]))
    return view.view([size if dim in moving else 1 for dim, size in enumerate(shape)]).expand(shape)
