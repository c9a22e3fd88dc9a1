"""A search along a line for a step that meets the strong Wolfe conditions (Nocedal and Wright, section 3.5)."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

from brazier._tensor.tensor import Tensor

# The part of the promised decrease that a step must bring, and the part of the slope that may remain.
_DECREASE, _FLATNESS = 1e-4, 0.9


class Point(NamedTuple):
    step: float
    loss: float
    #: The loss's derivative along the line.
    slope: float
    grad: Tensor


def _cubic_minimum(a: Point, b: Point, low: float, high: float) -> float:
    """Where, from `low` to `high`, the cubic through two points is least. The middle, if it has no minimum."""
    a, b = sorted((a, b), key=lambda point: point.step)
    try:
        bend = a.slope + b.slope - 3 * (b.loss - a.loss) / (b.step - a.step)
        root = math.sqrt(bend * bend - a.slope * b.slope)
        step = b.step - (b.step - a.step) * (b.slope + root - bend) / (b.slope - a.slope + 2 * root)
    except (ValueError, ZeroDivisionError):
        step = math.nan
    return (low + high) / 2 if math.isnan(step) else min(max(step, low), high)


def strong_wolfe(evaluate: Callable[[float], Point], start: Point, step: float, resolution: float, tries: int) -> Point:
    """The best point in `tries` more evaluations after the first. Steps closer than `resolution` are the same."""

    def overshoots(point: Point, best: Point | None) -> bool:
        is_enough = point.loss <= start.loss + _DECREASE * point.step * start.slope  # False of NaN.
        return not is_enough or (best is not None and point.loss >= best.loss)

    def is_flat(point: Point) -> bool:
        return abs(point.slope) <= -_FLATNESS * start.slope

    # Go further until the minimum lies between two points.
    last, point, used = start, evaluate(step), 0
    while used < tries and not overshoots(point, last if used > 1 else None):
        if is_flat(point):
            return point
        if point.slope >= 0:
            break
        step = _cubic_minimum(last, point, point.step + 0.01 * (point.step - last.step), 10 * point.step)
        last, point, used = point, evaluate(step), used + 1
    if used >= tries:
        last = start
    best, other = (point, last) if point.loss < last.loss else (last, point)

    # Narrow that bracket. One step may lie close to its ends, but not two in a row.
    crawled = False
    for _ in range(tries - used):
        low, high = sorted((best.step, other.step))
        if high - low < resolution:
            break
        step, margin = _cubic_minimum(best, other, low, high), 0.1 * (high - low)
        crawled = min(high - step, step - low) < margin and not crawled and low < step < high
        point = evaluate(step if crawled else min(max(step, low + margin), high - margin))
        if overshoots(point, best):
            best, other = (point, best) if point.loss < best.loss else (best, point)
        elif is_flat(point):
            return point
        else:
            best, other = point, best if point.slope * (other.step - best.step) >= 0 else other
    return best
