"""Transforms that are made of other functions."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any


class Compose:
    """Applies transforms in order."""

    def __init__(self, transforms: Iterable[Callable[[Any], Any]]) -> None:
        self.transforms = list(transforms)
        for each in self.transforms:
            if isinstance(each, type) or not callable(each):
                raise TypeError(f"Compose: {each!r} is not a transform. Pass objects, such as `ToTensor()`.")

    def __call__(self, img: Any) -> Any:
        for transform in self.transforms:
            img = transform(img)
        return img

    def __repr__(self) -> str:
        return "Compose(\n" + "".join(f"    {each!r}\n" for each in self.transforms) + ")"


class Lambda:
    """A function as a transform."""

    def __init__(self, lambd: Callable[[Any], Any]) -> None:
        if not callable(lambd):
            raise TypeError(f"Lambda: expected a function, not {type(lambd).__name__}.")
        self.lambd = lambd

    def __call__(self, img: Any) -> Any:
        return self.lambd(img)

    def __repr__(self) -> str:
        return "Lambda()"
