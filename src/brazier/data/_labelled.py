"""The base of data sets whose items are an input and its target."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from brazier.data._indexing import position
from brazier.data.dataset import Dataset

Transform = Callable[[Any], Any] | None
JointTransform = Callable[[Any, Any], tuple[Any, Any]] | None


class LabelledDataset(Dataset[tuple[Any, Any]]):
    """`transform` maps the input and `target_transform` the target. `transforms` maps both at once instead."""

    def __init__(self, transform: Transform, target_transform: Transform, transforms: JointTransform = None) -> None:
        if transforms is not None and (transform is not None or target_transform is not None):
            raise ValueError(f"{type(self).__name__}: give `transforms`, or `transform` and `target_transform`.")
        self.transform, self.target_transform, self.transforms = transform, target_transform, transforms

    def _pair(self, number: int) -> tuple[Any, Any]:
        raise NotImplementedError

    def __len__(self) -> int:
        raise NotImplementedError

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        x, target = self._pair(position(self, index))
        if self.transforms is not None:
            return self.transforms(x, target)
        return (
            x if self.transform is None else self.transform(x),
            target if self.target_transform is None else self.target_transform(target),
        )


def numbered(classes: list[str]) -> dict[str, int]:
    return {name: label for label, name in enumerate(classes)}
