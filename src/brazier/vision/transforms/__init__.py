"""Prepares and augments images, under torchvision's names.

Pillow transforms its own images, and a tensor is transformed on its device. Random choices come from Brazier's
generator, once for each call: all the images of a batch get the same ones.
"""

from brazier.vision.transforms._blurs import BoxBlur, MedianBlur
from brazier.vision.transforms._chains import Compose, Lambda
from brazier.vision.transforms._colors import ColorJitter, Grayscale, Normalize
from brazier.vision.transforms._conversion import PILToTensor, ToPILImage, ToTensor
from brazier.vision.transforms._crops import CenterCrop, RandomCrop, RandomHorizontalFlip, RandomVerticalFlip
from brazier.vision.transforms._interpolation import InterpolationMode
from brazier.vision.transforms._resizing import RandomResizedCrop, Resize
from brazier.vision.transforms._warps import RandomAffine, RandomRotation

__all__ = [
    "BoxBlur",
    "CenterCrop",
    "ColorJitter",
    "Compose",
    "Grayscale",
    "InterpolationMode",
    "Lambda",
    "MedianBlur",
    "Normalize",
    "PILToTensor",
    "RandomAffine",
    "RandomCrop",
    "RandomHorizontalFlip",
    "RandomResizedCrop",
    "RandomRotation",
    "RandomVerticalFlip",
    "Resize",
    "ToPILImage",
    "ToTensor",
]
