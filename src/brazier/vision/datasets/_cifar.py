"""CIFAR-10 and CIFAR-100, whose files are pickles. They are read without importing or calling what they name."""

from __future__ import annotations

import pickle
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from brazier.data._download import fetch, unpack
from brazier.data._files import PathLike, as_path, require_downloaded
from brazier.data._labelled import LabelledDataset, Transform, numbered
from brazier.vision.datasets._images import from_pixels

_ARRAY_PARTS = {
    ("numpy", "ndarray"),
    ("numpy", "dtype"),
    ("numpy.core.multiarray", "_reconstruct"),
    ("numpy._core.multiarray", "_reconstruct"),
}


class _DataUnpickler(pickle.Unpickler):
    """Checkpoints' `unpickle` does not serve here: it builds no arrays, and limits a pickle to a header's size."""

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in _ARRAY_PARTS:
            raise pickle.UnpicklingError(f"it asks to run {module}.{name}")

        # A pickle can set attributes of a class that it is given, so each gets one that nothing else uses.
        class Part:
            def __init__(self, *arguments: Any) -> None:
                pass

            def __setstate__(self, state: Any) -> None:
                self.state = state

        return Part


def _pixels(array: Any) -> Any:
    """(images, rows, columns, channels), from a pickled array that has a row of three colour planes for each image."""
    _, (count, _), _, is_fortran, content = array.state
    flat = np.frombuffer(content.encode("latin1") if isinstance(content, str) else content, np.uint8)
    rows = flat.reshape(count, 3 * 32 * 32, order="F" if is_fortran else "C")
    return rows.reshape(count, 3, 32, 32).transpose(0, 2, 3, 1)


def _read(path: Path, list_key: str, has_images: bool) -> tuple[list[Any], Any]:
    try:
        with path.open("rb") as file:
            content = _DataUnpickler(file, encoding="latin1").load()  # Python 2 wrote bytes and text alike.
        values, images = list(content[list_key]), _pixels(content["data"]) if has_images else None
        if images is not None and len(images) != len(values):
            raise ValueError(f"it has {len(images)} images, but {len(values)} labels")
    except (OSError, pickle.UnpicklingError, EOFError, LookupError, AttributeError, TypeError, ValueError) as error:
        raise OSError(
            f"Cannot read {path} as a CIFAR file: {error}. Delete {path.parent}, and pass `download=True`."
        ) from error
    return values, images


class CIFAR10(LabelledDataset):
    """(32 by 32 RGB image, label of 10), from the files in `root/cifar-10-batches-py`.

    `data` is all the images as a uint8 array of (images, 32, 32, 3), and `targets` is a list of the labels.
    """

    url = "https://www.cs.toronto.edu/~kriz/cifar-10-python.tar.gz"
    tgz_md5 = "c58f30108f718f92721af3b95e74349a"
    base_folder = "cifar-10-batches-py"
    _train_files: Sequence[str] = tuple(f"data_batch_{number}" for number in range(1, 6))
    _test_file, _names_file, _labels_key, _names_key = "test_batch", "batches.meta", "labels", "label_names"

    def __init__(
        self,
        root: PathLike,
        train: bool = True,
        transform: Transform = None,
        target_transform: Transform = None,
        download: bool = False,
    ) -> None:
        super().__init__(transform, target_transform)
        self.root, self.train = as_path(root), train
        if download:
            self.download()
        folder = require_downloaded(self, self.root / self.base_folder)
        names = self._train_files if train else [self._test_file]
        batches = [_read(folder / name, self._labels_key, True) for name in names]
        self.data = np.ascontiguousarray(np.concatenate([images for _, images in batches]))
        self.targets = [label for labels, _ in batches for label in labels]
        self.classes, _ = _read(folder / self._names_file, self._names_key, False)
        self.class_to_idx = numbered(self.classes)

    def download(self) -> None:
        """Fetches and unpacks the archive, unless its folder is there."""
        if not (folder := self.root / self.base_folder).is_dir():
            archive = fetch("vision", self.url, self.root, self.url.rpartition("/")[2], f"md5:{self.tgz_md5}")
            unpack(archive, folder, self.base_folder)

    def _pair(self, number: int) -> tuple[Any, int]:
        return from_pixels(self.data[number]), self.targets[number]

    def __len__(self) -> int:
        return len(self.data)


class CIFAR100(CIFAR10):
    """(32 by 32 RGB image, fine label of 100), from the files in `root/cifar-100-python`."""

    url = "https://www.cs.toronto.edu/~kriz/cifar-100-python.tar.gz"
    tgz_md5 = "eb9058c3a382ffc7106e4002c42a8d85"
    base_folder = "cifar-100-python"
    _train_files = ("train",)
    _test_file, _names_file, _labels_key, _names_key = "test", "meta", "fine_labels", "fine_label_names"
