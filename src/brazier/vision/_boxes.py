"""Overlaps of boxes, and non-maximum suppression. A box is (left, top, right, bottom)."""

from __future__ import annotations

import numpy as np

from brazier._core import dtypes
from brazier._core.errors import ShapeError
from brazier._tensor.base import require_tensor
from brazier._tensor.creation import tensor
from brazier._tensor.tensor import Tensor

#: How many boxes are compared with all later ones at a time. It bounds the memory, and the work spent on lost boxes.
_ROUND = 512


def _corners(op: str, boxes: Tensor) -> tuple[Tensor, ...]:
    require_tensor(op, boxes)
    if boxes.ndim < 2 or boxes.shape[-1] != 4:
        raise ShapeError(f"{op}: the boxes are {tuple(boxes.shape)}, but must be (count, 4): left, top, right, bottom.")
    # Areas would overflow a half or a small integer.
    return boxes.to(boxes.dtype.widened if boxes.is_floating_point() else dtypes.float32).unbind(-1)


def box_iou(boxes1: Tensor, boxes2: Tensor) -> Tensor:
    """The intersection over the union of each pair, from (..., N, 4) and (..., M, 4) to (..., N, M)."""
    left1, top1, right1, bottom1 = (edge.unsqueeze(-1) for edge in _corners("box_iou", boxes1))
    left2, top2, right2, bottom2 = (edge.unsqueeze(-2) for edge in _corners("box_iou", boxes2))
    width, height = right1.minimum(right2) - left1.maximum(left2), bottom1.minimum(bottom2) - top1.maximum(top2)
    shared = width.clamp_min(0) * height.clamp_min(0)
    return shared / ((right1 - left1) * (bottom1 - top1) + (right2 - left2) * (bottom2 - top2) - shared)


def _suppressed(
    op: str, boxes: Tensor, scores: Tensor, kinds: Tensor | None, overlap: float, least: float | None, cap: int | None
) -> Tensor:
    columns = [scores] if kinds is None else [scores, kinds]
    for x in boxes, *columns:
        require_tensor(op, x)
    if boxes.shape[1:] != (4,) or any(x.shape != boxes.shape[:1] for x in columns):
        raise ShapeError(
            f"{op}: the boxes are {tuple(boxes.shape)}, with {' and '.join(str(tuple(x.shape)) for x in columns)}. "
            "They must be (count, 4), with (count,). Pass one image's boxes at a time."
        )
    if cap is not None and cap < 0:
        raise ValueError(f"{op}: max_output_boxes cannot be negative, but is {cap}. Pass None for no limit.")
    boxes, scores = boxes.detach(), scores.detach()
    order = scores.argsort(descending=True, stable=True)
    waiting = (order if least is None else order[scores[order] >= least]).numpy()
    kept: list[int] = []
    while len(waiting) and (cap is None or len(kept) < cap):
        rivals = tensor(waiting, device=boxes.device)
        candidates = boxes[rivals]
        clashes = box_iou(candidates[:_ROUND], candidates) > overlap
        if kinds is not None:
            clashes = clashes & (kinds[rivals[:_ROUND]].unsqueeze(1) == kinds[rivals])
        lost = np.zeros(len(waiting), bool)
        for place, beaten in enumerate(clashes.numpy()):
            if not lost[place]:
                kept.append(waiting[place])
                lost |= beaten
        waiting = waiting[_ROUND:][~lost[_ROUND:]]
    return tensor(np.array(kept[:cap], np.int64), device=boxes.device)


def nms(
    boxes: Tensor,
    scores: Tensor,
    iou_threshold: float,
    *,
    score_threshold: float | None = None,
    max_output_boxes: int | None = None,
) -> Tensor:
    """The indices, best first, of the boxes that overlap no better kept box by more than `iou_threshold`.

    Boxes that score under `score_threshold` are dropped first. The device sorts and finds the overlaps. The greedy
    pass over them is sequential and runs on the host, so this call waits for the device.
    """
    return _suppressed("nms", boxes, scores, None, iou_threshold, score_threshold, max_output_boxes)


def batched_nms(
    boxes: Tensor,
    scores: Tensor,
    idxs: Tensor,
    iou_threshold: float,
    *,
    score_threshold: float | None = None,
    max_output_boxes: int | None = None,
) -> Tensor:
    """As `nms`, but a box suppresses only those with the same category in `idxs`."""
    return _suppressed("batched_nms", boxes, scores, idxs, iou_threshold, score_threshold, max_output_boxes)
