"""Operators on boxes."""

from __future__ import annotations

import itertools
import math
from typing import Any

import brazier as bz
from brazier import Tensor
from brazier.onnx._operators.registry import choose, converts, one


@converts("NonMaxSuppression", reads="limit iou_threshold score_threshold")
def non_max_suppression(
    boxes: Tensor,
    scores: Tensor,
    limit: Any = None,
    iou_threshold: Any = None,
    score_threshold: Any = None,
    *,
    center_point_box: int = 0,
) -> Tensor:
    """Each round picks the best box that is left, for every image and class at once."""
    first, second = boxes.detach()[:, None].chunk(2, -1)
    if center_point_box:
        first, second = first - second / 2, first + second / 2
    low, high = first.minimum(second), first.maximum(second)
    areas = (high - low).prod(-1)
    is_left = scores > (-math.inf if score_threshold is None else one(score_threshold))
    picks: list[Tensor] = []
    while len(picks) < (one(limit) or 0) and is_left.any():
        best = bz.where(is_left, scores.detach(), -math.inf).argmax(-1, keepdim=True)
        picks.append(bz.where(is_left.any(-1, keepdim=True), best, -1))
        best_low, best_high = (corner.take_along_dim(best[..., None], 2) for corner in (low, high))
        shared = (high.minimum(best_high) - low.maximum(best_low)).clamp_min(0).prod(-1)
        overlap = shared / (areas + (best_high - best_low).prod(-1) - shared)
        is_left = (is_left & ~(overlap > (one(iou_threshold) or 0))).scatter(-1, best, False)
    if not picks:
        return bz.zeros(0, 3, dtype=bz.int64, device=boxes.device)
    picked = bz.cat(picks, -1)
    image, kind, turn = (picked >= 0).nonzero(as_tuple=True)
    return bz.stack([image, kind, picked[image, kind, turn]], 1)


def _samples(start: Tensor, extent: Tensor, bins: int, ratio: int, length: int) -> tuple[list[Any], Tensor]:
    """Along one axis: the two neighbours of each sample with their weights, and whether it counts for its box.

    All have the shape (boxes, bins, samples).
    """
    width = (extent / bins)[:, None, None]
    counts = bz.full_like(width, ratio) if ratio > 0 else width.ceil()
    most = ratio if ratio > 0 else max(int(counts.max()), 1)
    turn, part = bz.arange(most, device=start.device), bz.arange(bins, device=start.device)[:, None]
    at = start[:, None, None] + (part + (turn + 0.5) / counts.clamp_min(1)) * width
    is_inside, at = (at >= -1) & (at <= length), at.clamp(0, length - 1)
    below = at.detach().floor()
    neighbours = [(below, below + 1 - at), ((below + 1).clamp_max(length - 1), at - below)]
    return [(index.long(), weight * is_inside) for index, weight in neighbours], (turn < counts).expand(at.shape)


@converts("RoiAlign", since=16)
def roi_align(
    x: Tensor,
    boxes: Tensor,
    images: Tensor,
    *,
    coordinate_transformation_mode: str = "half_pixel",
    mode: str = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
) -> Tensor:
    if not len(boxes):
        return x.new_zeros(0, x.shape[1], output_height, output_width)
    shifts = {"half_pixel": 0.5, "output_half_pixel": 0}
    shift = choose("coordinate_transformation_mode", coordinate_transformation_mode, shifts)
    starts, ends = (boxes * spatial_scale - shift).chunk(2, 1)
    extents = ends - starts if shift else (ends - starts).clamp_min(1)
    rows, row_counts = _samples(starts[:, 1], extents[:, 1], output_height, sampling_ratio, x.shape[2])
    columns, column_counts = _samples(starts[:, 0], extents[:, 0], output_width, sampling_ratio, x.shape[3])
    # Both lay their samples out as (boxes, height, samples, width, samples).
    down, across = (..., None, None), (slice(None), None, None)
    terms = bz.stack(
        [
            x[images.reshape(-1, 1, 1, 1, 1), :, row[down], column[across]] * (share[down] * weight[across])[..., None]
            for (row, share), (column, weight) in itertools.product(rows, columns)
        ]
    )
    counts = (row_counts[down] & column_counts[across])[None, ..., None]
    if choose("mode", mode, {"avg": True, "max": False}):
        pooled = bz.where(counts, terms, 0).sum((0, 3, 5)) / counts.sum((0, 3, 5)).clamp_min(1)
    else:
        pooled = bz.where(counts.any((0, 3, 5)), bz.where(counts, terms, -math.inf).amax((0, 3, 5)), 0)
    return pooled.movedim(-1, 1).to(x.dtype)


@converts("RoiAlign", passes_on=roi_align)
def roi_align_unshifted(x: Tensor, boxes: Tensor, images: Tensor, **attributes: Any) -> Tensor:
    return roi_align(x, boxes, images, **{"coordinate_transformation_mode": "output_half_pixel", **attributes})
