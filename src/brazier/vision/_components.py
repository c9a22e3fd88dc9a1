"""Labels the connected regions of masks. That is sequential work, which SciPy does on the host."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from brazier._core.extras import from_extra
from brazier._ops.op import Array
from brazier._tensor.creation import tensor
from brazier._tensor.tensor import Tensor
from brazier.vision._images import require_image


class ComponentStats(NamedTuple):
    """Indexed by label, where 0 is the background. The rows past an image's own labels hold zeros."""

    #: (...): the number of regions in each image, which is its greatest label.
    regions: Tensor
    #: (..., labels): the number of pixels.
    area: Tensor
    #: (..., labels, 4): left, top, right and bottom. The last two are one past the region.
    boxes: Tensor


def _labelled(op: str, input: Tensor, connectivity: int) -> Array:
    """The labels as (images, height, width)."""
    require_image(op, input)
    if connectivity not in (4, 8):
        raise ValueError(f"{op}: connectivity must be 4 or 8, not {connectivity!r}.")
    ndimage = from_extra("vision", "scipy.ndimage")
    neighbours = ndimage.generate_binary_structure(2, connectivity // 4)
    masks = (input != 0).numpy().reshape(-1, *input.shape[-2:])
    labels = np.empty(masks.shape, np.int64)
    for mask, plane in zip(masks, labels, strict=True):
        ndimage.label(mask, neighbours, plane)
    return labels


def connected_components(input: Tensor, connectivity: int = 8) -> Tensor:
    """Numbers the regions that are not zero in each (height, width) plane, from 1, in reading order. The rest is 0.

    With a `connectivity` of 4, pixels that share only a corner do not touch. This call waits for the device.
    """
    return tensor(_labelled("connected_components", input, connectivity).reshape(input.shape), device=input.device)


def connected_components_with_stats(input: Tensor, connectivity: int = 8) -> tuple[Tensor, ComponentStats]:
    """The labels of `connected_components`, and each one's area and bounding box."""
    labels = _labelled("connected_components_with_stats", input, connectivity)
    ndimage = from_extra("vision", "scipy.ndimage")
    regions = labels.max((1, 2))
    rows = regions.max(initial=0) + 1
    area, boxes = np.zeros((len(labels), rows), np.int64), np.zeros((len(labels), rows, 4), np.int64)
    for image, plane in enumerate(labels):
        area[image] = np.bincount(plane.ravel(), minlength=rows)
        for label, extent in enumerate(ndimage.find_objects(plane + 1)):  # SciPy skips the label 0.
            if extent is not None:
                down, across = extent
                boxes[image, label] = across.start, down.start, across.stop, down.stop

    def placed(array: Array) -> Tensor:
        return tensor(array.reshape((*input.shape[:-2], *array.shape[1:])), device=input.device)

    return placed(labels), ComponentStats(placed(regions), placed(area), placed(boxes))
