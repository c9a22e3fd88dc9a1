"""Images: data sets, files, transforms, filters, regions, boxes and layers."""

from brazier.vision import datasets, transforms
from brazier.vision._affine import Transform2D
from brazier.vision._boxes import batched_nms, box_iou, nms
from brazier.vision._color import grayscale_to_rgb, hsv_to_rgb, rgb_to_grayscale, rgb_to_hsv
from brazier.vision._components import ComponentStats, connected_components, connected_components_with_stats
from brazier.vision._deformable import DeformConv2d, deform_conv2d
from brazier.vision._files import ImageReadMode, read_image, save_image
from brazier.vision._filters import box_blur, filter2d, median_blur
from brazier.vision._grid import make_grid
from brazier.vision._morphology import dilate, erode, structuring_element
from brazier.vision._style import GramMatrixLoss
from brazier.vision.transforms import BoxBlur, MedianBlur

__all__ = [
    "BoxBlur",
    "ComponentStats",
    "DeformConv2d",
    "GramMatrixLoss",
    "ImageReadMode",
    "MedianBlur",
    "Transform2D",
    "batched_nms",
    "box_blur",
    "box_iou",
    "connected_components",
    "connected_components_with_stats",
    "datasets",
    "deform_conv2d",
    "dilate",
    "erode",
    "filter2d",
    "grayscale_to_rgb",
    "hsv_to_rgb",
    "make_grid",
    "median_blur",
    "nms",
    "read_image",
    "rgb_to_grayscale",
    "rgb_to_hsv",
    "save_image",
    "structuring_element",
    "transforms",
]
