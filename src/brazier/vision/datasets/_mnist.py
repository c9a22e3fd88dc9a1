"""The MNIST digits."""

from __future__ import annotations

import gzip
import math
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from brazier._backends.registry import host
from brazier._tensor.base import value_of
from brazier._tensor.creation import tensor
from brazier._tensor.tensor import Tensor
from brazier.data._download import fetch
from brazier.data._files import PathLike, as_path, require_downloaded
from brazier.data._labelled import LabelledDataset, Transform, numbered
from brazier.vision.datasets._images import from_pixels

_DIGITS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
_UNSIGNED_BYTES = 8


def _read_idx(path: Path, rank: int) -> Any:
    """An IDX file has two zero bytes, the element type, the rank, the big-endian sizes, and the elements."""
    content, start = path.read_bytes(), 4 + 4 * rank
    shape = [int.from_bytes(content[offset : offset + 4]) for offset in range(4, start, 4)]
    if content[:4] != bytes([0, 0, _UNSIGNED_BYTES, rank]) or len(content) != start + math.prod(shape):
        raise OSError(f"{path} is truncated or is no IDX file. Delete it, and pass `download=True`.")
    return np.frombuffer(content, np.uint8, offset=start).reshape(shape)


class _HostCopy:
    """A tensor's elements as an array, so that an item costs no kernel.

    Programs edit or replace `data` and `targets` to train on a part, and the copy follows them.
    """

    def __init__(self) -> None:
        self._last: tuple[object, Any] = None, None

    def __reduce__(self) -> tuple[Any, ...]:
        return _HostCopy, ()  # A spawned worker makes its own.

    def of(self, x: Any) -> Any:
        if not isinstance(x, Tensor):
            return x
        if self._last[0] is not (value := value_of(x)):  # Values never change: a write gives the tensor a new one.
            self._last = value, x.cpu().numpy()
        return self._last[1]


class MNIST(LabelledDataset):
    """(28 by 28 grey image, digit), from the files in `root/MNIST/raw`.

    `data` is all the images as a uint8 tensor and `targets` the digits, for training without a loader's cost per item.
    """

    url = "https://ossci-datasets.s3.amazonaws.com/mnist/"
    resources: Sequence[tuple[str, str]] = (
        ("train-images-idx3-ubyte.gz", "f68b3c2dcbeaaa9fbdd348bbdeb94873"),
        ("train-labels-idx1-ubyte.gz", "d53e105ee54ea40749a09fcbcd1e9432"),
        ("t10k-images-idx3-ubyte.gz", "9fb629c4189551a2d022fa330f9573f3"),
        ("t10k-labels-idx1-ubyte.gz", "ec29112dd5afa0611ce80d1b7f02629c"),
    )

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
        self.raw_folder = self.root / type(self).__name__ / "raw"
        self.classes = [f"{digit} - {name}" for digit, name in enumerate(_DIGITS)]
        self.class_to_idx = numbered(self.classes)
        if download:
            self.download()
        part = "train" if train else "t10k"
        images = _read_idx(require_downloaded(self, self.raw_folder / f"{part}-images-idx3-ubyte"), 3)
        labels = _read_idx(require_downloaded(self, self.raw_folder / f"{part}-labels-idx1-ubyte"), 1)
        if len(images) != len(labels):
            raise OSError(f"{self.raw_folder} has {len(images)} {part} images, but {len(labels)} labels.")
        self.data, self.targets = tensor(images, device=host()), tensor(labels.astype(np.int64), device=host())
        self._images, self._labels = _HostCopy(), _HostCopy()

    def download(self) -> None:
        """Fetches the files of both splits that are not there yet."""
        for name, md5 in self.resources:
            if (target := self.raw_folder / name.removesuffix(".gz")).exists():
                continue
            packed = fetch("vision", self.url + name, self.raw_folder, name, f"md5:{md5}")
            with tempfile.TemporaryDirectory(dir=self.raw_folder, prefix=".unpacking-") as scratch:
                partial = Path(scratch, target.name)
                partial.write_bytes(gzip.decompress(packed.read_bytes()))
                partial.replace(target)

    def _pair(self, number: int) -> tuple[Any, int]:
        return from_pixels(self._images.of(self.data)[number]), int(self._labels.of(self.targets)[number])

    def __len__(self) -> int:
        return len(self.data)
