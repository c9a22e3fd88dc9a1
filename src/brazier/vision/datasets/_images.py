"""Makes Pillow images from files and arrays."""

from __future__ import annotations

from typing import Any

from brazier._core.extras import from_extra
from brazier._lookalikes import lookalike_at
from brazier.data._files import PathLike
from brazier.vision._pillow import in_mode

EXTENSIONS = (".bmp", ".gif", ".jfif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp")


def _require_bytes(image: Any) -> None:
    """Pixels of 32 bits have no agreed range, and Pillow would make most such pictures all black or all white."""
    if image.mode in ("F", "I") and image.format != "PPM":
        low, high = image.getextrema()
        if low < 0 or high > 255 or (image.mode == "F" and 0 < high <= 1):
            raise ValueError(f"its 32-bit pixels run from {low:g} to {high:g}, and need scaling to 0 to 255")


def open_image(path: PathLike, mode: str | None = "RGB") -> Any:
    """The image in `mode`, or with None in the file's own. It is decoded here, where a fault can name its file."""
    pillow = from_extra("vision", "PIL.Image")
    with open(path, "rb") as file:
        try:
            image = pillow.open(file)
            if mode is None:
                return image.copy()
            _require_bytes(image)
            return in_mode(image, mode)
        except (OSError, SyntaxError, ValueError, EOFError, pillow.DecompressionBombError) as error:
            fault = "it is in no known format" if isinstance(error, pillow.UnidentifiedImageError) else error
            cause = lookalike_at(path) or f"{fault}. Replace or remove it."
            raise OSError(f"Cannot read {path} as an image: {cause}") from error


def from_pixels(pixels: Any) -> Any:
    # For a grey image Pillow would keep pointing at the array, which is the data set's.
    return from_extra("vision", "PIL.Image").fromarray(pixels.copy())
