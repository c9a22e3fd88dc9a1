"""Conversions between colour spaces, for images of (..., channels, height, width)."""

from __future__ import annotations

from brazier._ops.promotion import require_floating
from brazier._tensor.pointwise import where
from brazier._tensor.shaping import stack
from brazier._tensor.tensor import Tensor
from brazier.vision._images import as_float, require_image


def rgb_to_grayscale(img: Tensor, num_output_channels: int = 1) -> Tensor:
    """The luma of BT.601, in 1 or 3 channels. As in torchvision, whole numbers are rounded down."""
    require_image("rgb_to_grayscale", img, (1, 3))
    if num_output_channels not in (1, 3):
        raise ValueError(f"rgb_to_grayscale: num_output_channels must be 1 or 3, not {num_output_channels}.")
    if img.shape[-3] == 3:
        red, green, blue = as_float(img).split(1, -3)
        img = (0.2989 * red + 0.587 * green + 0.114 * blue).to(img.dtype)
    return img.expand(*img.shape[:-3], num_output_channels, -1, -1).clone()


def grayscale_to_rgb(img: Tensor) -> Tensor:
    """Repeats one channel three times. An image that has three keeps them."""
    require_image("grayscale_to_rgb", img, (1, 3))
    return img.expand(*img.shape[:-3], 3, -1, -1).clone()


def rgb_to_hsv(img: Tensor) -> Tensor:
    """Hue, saturation and value. All run from 0 to 1, as the input does. Grey has a hue of 0."""
    require_image("rgb_to_hsv", img, (3,))
    require_floating("rgb_to_hsv", img)
    red, green, blue = as_float(img).unbind(-3)
    value = red.maximum(green).maximum(blue)
    chroma = value - red.minimum(green).minimum(blue)
    # The divisors change, and not the quotients, so that grey and black have finite gradients.
    spread, peak = where(chroma == 0, 1, chroma), where(value == 0, 1, value)
    beyond_red = where(green == value, (blue - red) / spread + 2, (red - green) / spread + 4)
    sixths = where(red == value, (green - blue) / spread, beyond_red)
    return stack([(sixths / 6 + 1) % 1, chroma / peak, value], -3).to(img.dtype)


def hsv_to_rgb(img: Tensor) -> Tensor:
    """Undoes `rgb_to_hsv`. The hue wraps around."""
    require_image("hsv_to_rgb", img, (3,))
    require_floating("hsv_to_rgb", img)
    hue, saturation, value = as_float(img).split(1, -3)
    # A channel is full within a sixth of the circle from its own hue, and fades out over the next sixth.
    distance = ((6 * hue - hue.new_tensor([0, 2, 4]).view(3, 1, 1) + 3) % 6 - 3).abs()
    return (value * (1 - saturation * (distance - 1).clamp(0, 1))).to(img.dtype)
