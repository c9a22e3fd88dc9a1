"""Data sets of images. An item is a Pillow image and its target, until a transform makes them something else."""

from brazier.vision.datasets._cifar import CIFAR10, CIFAR100
from brazier.vision.datasets._coco import CocoDetection
from brazier.vision.datasets._folders import ImageFolder, ImageList, SegmentationDataset
from brazier.vision.datasets._mnist import MNIST

__all__ = ["CIFAR10", "CIFAR100", "MNIST", "CocoDetection", "ImageFolder", "ImageList", "SegmentationDataset"]
