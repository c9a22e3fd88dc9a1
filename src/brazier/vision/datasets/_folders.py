"""Data sets of the user's own image files."""

from __future__ import annotations

import operator
import warnings
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np

from brazier.data._files import PathLike, as_path, files_by_class, files_under, has_extension
from brazier.data._labelled import JointTransform, LabelledDataset, Transform, numbered
from brazier.vision.datasets._images import EXTENSIONS, open_image

_is_readable, _is_unreadable = has_extension(EXTENSIONS), has_extension((".avif", ".heic", ".heif"))


def _is_image(path: str) -> bool:
    if _is_unreadable(path):  # The text leaves out the file's name, so that Python shows it once for a folder.
        folder, ending = Path(path).parent, Path(path).suffix
        warnings.warn(f"The {ending} images in {folder} are left out. Convert them to JPEG or PNG.", stacklevel=1)
    return _is_readable(path)


class ImageFolder(LabelledDataset):
    """(RGB image, label) for each image under `root/<class>/`. Labels count the classes in sorted order.

    Hidden files and folders are skipped. Among the rest, `is_valid_file` decides in place of the extension.
    """

    def __init__(
        self,
        root: PathLike,
        transform: Transform = None,
        target_transform: Transform = None,
        loader: Callable[[str], Any] = open_image,
        is_valid_file: Callable[[str], bool] | None = None,
        allow_empty: bool = False,
    ) -> None:
        super().__init__(transform, target_transform)
        self.root, self.loader = as_path(root), loader
        wanted = "files that `is_valid_file` accepts" if is_valid_file else f"images ({', '.join(EXTENSIONS)})"
        accepts = is_valid_file or _is_image
        self.classes, self.samples = files_by_class(self.root, accepts, wanted, allow_empty)
        self.class_to_idx, self.imgs = numbered(self.classes), self.samples
        self.targets = [label for _, label in self.samples]

    def _pair(self, number: int) -> tuple[Any, int]:
        path, label = self.samples[number]
        return self.loader(path), label

    def __len__(self) -> int:
        return len(self.samples)


def _are_several(labels: Any) -> bool:
    return isinstance(labels, list | tuple | set | frozenset)


class ImageList(LabelledDataset):
    """(RGB image, target) for each (path, label) of `items`. Relative paths start at `root`.

    A label is a class's name or number. If any item has a list of labels, every target is a float32 array with a one
    for each class that is present, as `BCEWithLogitsLoss` takes it. `classes` defaults to the names in sorted order.
    """

    def __init__(
        self,
        items: Iterable[tuple[PathLike, Any]],
        transform: Transform = None,
        target_transform: Transform = None,
        loader: Callable[[str], Any] = open_image,
        *,
        classes: Sequence[str] | None = None,
        root: PathLike = ".",
    ) -> None:
        super().__init__(transform, target_transform)
        self.root, self.loader, items = as_path(root), loader, list(items)
        self.is_multilabel = any(_are_several(labels) for _, labels in items)
        listed = [(str(self.root / path), labels if _are_several(labels) else [labels]) for path, labels in items]
        if classes is None:
            found = {label for _, labels in listed for label in labels}
            names = sorted(label for label in found if isinstance(label, str))
            if names and len(names) < len(found):
                raise ValueError("ImageList: the labels mix names and numbers. Use one kind, or pass `classes=`.")
            classes = names or [str(number) for number in range(max(found, default=-1) + 1)]
        self.classes = list(classes)
        self.class_to_idx = numbered(self.classes)
        self.samples = [(path, [self._number(path, label) for label in labels]) for path, labels in listed]

    def _number(self, path: str, label: Any) -> int:
        number = self.class_to_idx.get(label, -1) if isinstance(label, str) else operator.index(label)
        if not 0 <= number < len(self.classes):
            raise ValueError(f"ImageList: the label {label!r} of {path} is none of the classes {self.classes}.")
        return number

    def _pair(self, number: int) -> tuple[Any, Any]:
        path, labels = self.samples[number]
        if not self.is_multilabel:
            return self.loader(path), labels[0]
        target = np.zeros(len(self.classes), np.float32)
        target[labels] = 1
        return self.loader(path), target

    def __len__(self) -> int:
        return len(self.samples)


def _by_name(folder: Path) -> dict[str, str]:
    found: dict[str, str] = {}
    for path in files_under(folder, _is_image):
        name = str(Path(path).relative_to(folder).with_suffix(""))
        if found.setdefault(name, path) != path:
            raise ValueError(f"SegmentationDataset: {found[name]} and {path} have the same name. Remove one.")
    if not found:
        raise FileNotFoundError(f"SegmentationDataset: {folder} has no images ({', '.join(EXTENSIONS)}).")
    return found


class SegmentationDataset(LabelledDataset):
    """(RGB image, mask) for each pair of paths. A mask keeps its file's mode, so a palette's indices stay classes.

    A random crop or flip must move both alike, and so belongs in `transforms(image, mask)`.
    """

    def __init__(
        self,
        pairs: Iterable[tuple[PathLike, PathLike]],
        transform: Transform = None,
        target_transform: Transform = None,
        transforms: JointTransform = None,
    ) -> None:
        super().__init__(transform, target_transform, transforms)
        self.pairs = [(as_path(image), as_path(mask)) for image, mask in pairs]

    @classmethod
    def from_folders(
        cls,
        images: PathLike,
        masks: PathLike,
        transform: Transform = None,
        target_transform: Transform = None,
        transforms: JointTransform = None,
    ) -> Self:
        """Pairs each image with the mask that has its name, whatever their extensions."""
        image_paths, mask_paths = _by_name(as_path(images)), _by_name(as_path(masks))
        for name, path in image_paths.items():
            if name not in mask_paths:
                raise FileNotFoundError(f"SegmentationDataset: {path} has no mask of the same name in {masks}.")
        pairs = [(path, mask_paths[name]) for name, path in image_paths.items()]
        return cls(pairs, transform, target_transform, transforms)

    def _pair(self, number: int) -> tuple[Any, Any]:
        image_path, mask_path = self.pairs[number]
        image, mask = open_image(image_path), open_image(mask_path, None)
        if image.size != mask.size:
            raise ValueError(f"SegmentationDataset: {image_path} is {image.size}, but {mask_path} is {mask.size}.")
        return image, mask

    def __len__(self) -> int:
        return len(self.pairs)
