"""Makes Pillow images from files and arrays."""

from __future__ import annotations

from typing import Any

from brazier._core.extras import from_extra
from brazier.data._files import PathLike
from brazier.vision._pillow import in_mode

EXTENSIONS = (".bmp", ".gif", ".jfif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp")


def open_image(path: PathLike, mode: str | None = "RGB") -> Any:
    """The image in `mode`, or with None in the file's own. It is decoded here, where a fault can name its file."""
    pillow = from_extra("vision", "PIL.Image")
    with open(path, "rb") as file:
        try:
            image = pillow.open(file)
            return image.copy() if mode is None else in_mode(image, mode)
        except (OSError, SyntaxError, ValueError, EOFError, pillow.DecompressionBombError) as error:
            cause = "it is in no known format" if isinstance(error, pillow.UnidentifiedImageError) else error
            raise OSError(f"Cannot read {path} as an image: {cause}. Replace or remove it.") from error


def from_pixels(pixels: Any) -> Any:
    # For a grey image Pillow would keep pointing at the array, which is the data set's.
    return from_extra("vision", "PIL.Image").fromarray(pixels.copy())
