"""Random rotations and affine maps."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from brazier._tensor.tensor import Tensor
from brazier.vision._affine import Transform2D
from brazier.vision._images import as_float, restored
from brazier.vision._pillow import pillow
from brazier.vision.transforms._base import Fill, Transform, fill_for, size_of, span, uniform
from brazier.vision.transforms._interpolation import PILLOW_CODES, Interpolation, InterpolationMode, mode_of

_MODES = (InterpolationMode.NEAREST, InterpolationMode.BILINEAR, InterpolationMode.BICUBIC)


def _angles(op: str, name: str, given: float | Sequence[float]) -> tuple[float, float]:
    return span(op, name, given if isinstance(given, Sequence) else (-given, given))


def _point(op: str, center: Sequence[float] | None) -> Sequence[float] | None:
    if center is not None and len(center) != 2:
        raise ValueError(f"{op}: center must be (x, y), not {center}.")
    return center


def _about(warp: Transform2D, center: Sequence[float] | None, img: Any) -> Transform2D:
    """`center` counts from the top left corner."""
    height, width = size_of(img)
    return warp if center is None else warp.about((center[0] - width / 2, center[1] - height / 2))


def _warped(op: str, img: Tensor, warp: Transform2D, size: Sequence[int], mode: str, fill: Fill) -> Tensor:
    x = as_float(img)
    covered = warp(x.new_ones(size_of(x)), size, mode)
    return restored(warp(x, size, mode) * covered + fill_for(op, x, fill) * (1 - covered), img.dtype)


def _enclosing(warp: Transform2D, height: int, width: int) -> tuple[int, int]:
    """The size of the canvas that holds all of a turned image."""
    half = np.array([width, height]) / 2
    reach = abs(warp.matrix[:, :2]) @ half - 1e-4  # A quarter turn must not gain a pixel from rounding.
    columns, rows = np.ceil(half + reach) - np.floor(half - reach)
    return int(rows), int(columns)


class RandomRotation(Transform):
    """Turns anticlockwise by an angle within ±`degrees`, or in that range. `expand` grows the canvas to hold it all.

    `center` is (x, y) from the top left corner, and `fill` is the colour around the image.
    """

    def __init__(
        self,
        degrees: float | Sequence[float],
        interpolation: Interpolation = InterpolationMode.NEAREST,
        expand: bool = False,
        center: Sequence[float] | None = None,
        fill: Fill = 0,
    ) -> None:
        super().__init__()
        op = "RandomRotation"
        if expand and center is not None:
            raise ValueError(f"{op}: `expand` holds the image only if it turns about its middle. Leave out `center`.")
        self.degrees = _angles(op, "degrees", degrees)
        self.interpolation = mode_of(op, interpolation, _MODES)
        self.expand = expand
        self.center = _point(op, center)
        self.fill = fill

    def _transformed(self, img: Any) -> Any:
        op, angle = "RandomRotation", uniform(*self.degrees)
        if not isinstance(img, Tensor):
            resample, colour = PILLOW_CODES[self.interpolation], fill_for(op, img, self.fill)
            return img.rotate(angle, resample, self.expand, self.center, fillcolor=colour)
        warp = _about(Transform2D.rotation(angle), self.center, img)
        size = _enclosing(warp, *size_of(img)) if self.expand else size_of(img)
        return _warped(op, img, warp, size, self.interpolation.value, self.fill)


class RandomAffine(Transform):
    """Shears, scales, turns clockwise and shifts an image, each by a random amount.

    `translate` holds the greatest shifts, as shares of the width and the height. `scale` is a range of factors. `shear`
    is in degrees: one bound or a range along x, or that range and then one along y.
    """

    def __init__(
        self,
        degrees: float | Sequence[float],
        translate: Sequence[float] | None = None,
        scale: Sequence[float] | None = None,
        shear: float | Sequence[float] | None = None,
        interpolation: Interpolation = InterpolationMode.NEAREST,
        fill: Fill = 0,
        center: Sequence[float] | None = None,
    ) -> None:
        super().__init__()
        op = "RandomAffine"
        shares = (0, 0) if translate is None else translate
        if not isinstance(shares, Sequence) or len(shares) != 2 or not all(0 <= share <= 1 for share in shares):
            raise ValueError(f"{op}: translate must be two shares from 0 to 1, not {translate}.")
        slants = (shear[:2], shear[2:] or 0) if isinstance(shear, Sequence) else (shear or 0, 0)
        self.degrees = _angles(op, "degrees", degrees)
        self.translate = shares
        self.scale = span(op, "scale", (1, 1) if scale is None else scale, 1e-6)
        self.shear = (*_angles(op, "shear", slants[0]), *_angles(op, "shear", slants[1]))
        self.interpolation = mode_of(op, interpolation, _MODES)
        self.fill = fill
        self.center = _point(op, center)

    def _drawn(self, height: int, width: int) -> Transform2D:
        x, y = (round(uniform(-share, share) * n) for share, n in zip(self.translate, (width, height), strict=True))
        along_x, along_y = (-math.tan(math.radians(uniform(*bounds))) for bounds in (self.shear[:2], self.shear[2:]))
        turn = Transform2D.rotation(-uniform(*self.degrees)) @ Transform2D.scale(uniform(*self.scale))
        return Transform2D.translation(x, y) @ turn @ Transform2D.shear(0, along_y) @ Transform2D.shear(along_x, 0)

    def _transformed(self, img: Any) -> Any:
        op, (height, width) = "RandomAffine", size_of(img)
        warp = _about(self._drawn(height, width), self.center, img)
        if isinstance(img, Tensor):
            return _warped(op, img, warp, (height, width), self.interpolation.value, self.fill)
        sources = warp.about((width / 2, height / 2)).inverse().matrix.ravel().tolist()
        resample, colour = PILLOW_CODES[self.interpolation], fill_for(op, img, self.fill)
        return img.transform(img.size, pillow().Transform.AFFINE, sources, resample, fillcolor=colour)
