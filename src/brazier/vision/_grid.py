"""Tiles a batch of images into one."""

from __future__ import annotations

from collections.abc import Sequence

from brazier._autodiff.modes import no_grad
from brazier._core.errors import ShapeError
from brazier._tensor.shaping import stack
from brazier._tensor.tensor import Tensor
from brazier.nn import functional as F
from brazier.vision._images import as_float, require_image


def _normalized(images: Tensor, value_range: tuple[float, float] | None, scale_each: bool) -> Tensor:
    dims = (1, 2, 3) if scale_each else (0, 1, 2, 3)
    if value_range is None:
        low, high = images.amin(dims, keepdim=True), images.amax(dims, keepdim=True)
    else:
        low, high = (images.new_full((), bound) for bound in value_range)
    return (images.clamp(low, high) - low) / (high - low).clamp_min(1e-5)


def make_grid(
    tensor: Tensor | Sequence[Tensor],
    nrow: int = 8,
    padding: int = 2,
    normalize: bool = False,
    value_range: tuple[float, float] | None = None,
    scale_each: bool = False,
    pad_value: float = 0.0,
) -> Tensor:
    """Lays out (batch, channels, height, width), or a list of images, with `nrow` in each row. Grey becomes RGB.

    `normalize` maps `value_range` onto 0 to 1. That range is by default the batch's, or with `scale_each` the image's.
    """
    with no_grad():
        images = stack(list(tensor)) if isinstance(tensor, Sequence) else tensor
        require_image("make_grid", images)
        if images.ndim > 4 or not images.numel():
            raise ShapeError(f"make_grid: got {tuple(images.shape)}, but needs (batch, channels, height, width).")
        if nrow < 1 or padding < 0:
            raise ValueError(f"make_grid: needs nrow >= 1 and padding >= 0, not {nrow} and {padding}.")
        if not normalize and (value_range is not None or scale_each):
            raise ValueError("make_grid: value_range and scale_each apply only with `normalize=True`.")
        images = images.reshape(*[1] * (4 - images.ndim), *images.shape)
        images = images.expand(-1, 3, -1, -1) if images.shape[1] == 1 else images
        images = _normalized(as_float(images), value_range, scale_each) if normalize else images
        if (count := len(images)) == 1:
            return images[0].clone()
        columns = min(nrow, count)
        cells = F.pad(images, (padding, 0, padding, 0, 0, 0, 0, -count % columns), value=pad_value)
        sheet = cells.unflatten(0, (-1, columns)).permute(2, 0, 3, 1, 4).flatten(3).flatten(1, 2)
        return F.pad(sheet, (0, padding, 0, padding), value=pad_value)
